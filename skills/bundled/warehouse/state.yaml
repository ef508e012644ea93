mode: step
keep: 1
# Room for all 500 shelves.
max_bytes: 14000
# The schema holds everything that a later step needs.
recall: false
index: false
initial: {shelves: {}}
example: {shelves: {shelf_7: null, shelf_9: item_42}}
# One exchange empties at most two shelves: one by action, one by drift.
wipe: {entries: 2, share: 0.5}
