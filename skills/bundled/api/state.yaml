mode: step
keep: 1
# The schema holds everything that a later step needs.
recall: false
index: false
example: {cursor: cur_5, unpaid: {inv_7: null, inv_9: 120}}
wipe: {entries: 1, share: 0.5}
