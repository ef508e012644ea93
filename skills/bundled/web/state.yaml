mode: step
keep: 1
# The schema holds everything that a later step needs.
recall: false
index: false
example: {accounts: {shop_7: AC-12}, skus: {lamp: SKU-34}}
wipe: {entries: 1, share: 0.1}
