mode: step
keep: 1
max_bytes: 14000
recall: false
index: false
initial: {shelves: {}}
reducers:
  # Results, errors and alerts all say "shelf_1 holds item_2" or "shelf_1 is
  # empty", so one rule serves tool calls and text alike.
  - field: shelves
    set: |
      reduce ($result | scan("(shelf_\\d+) (?:(?:now )?holds (item_\\d+)|is (?:now )?empty)")) as [$shelf, $item]
        (.; .[$shelf] = $item)
