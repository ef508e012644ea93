# Every key is optional. Without this file and schema.json, the skill is
# instructions only, and can be layered on another.
# Mode step cuts at every step. With a prompt cache that costs more, so compare
# the two with: stateproxy replay --skill DIR FILE
mode: auto
example: {items: {a17: done}, notes: {retry: null}}
immutable: [goal]
wipe: {entries: 3, share: 0.5}

# reducers:
#   - tool: finish_item
#     if: '$result == "ok"'
#     field: items
#     set: '.[$args.id] = "done"'

# guards:
#   - tool: finish_item
#     if: '.items[$args.id] == "done"'
#     reason: '{{$args.id}} is already done.'
