mode: step
keep: 1
# The schema holds everything that a later step needs.
recall: false
index: false
example: {stored: {source_2: 5}}
# No source is ever forgotten.
wipe: {entries: 1, share: 0.1}
