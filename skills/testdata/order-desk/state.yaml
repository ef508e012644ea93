mode: step
example: {notes: {wish: a refund for A7}}
immutable: [customer, promises.*]
wipe: {entries: 3, share: 0.5}

reducers:
  - tool: get_order
    field: orders
    set: '.[$args.id] = ($result | fromjson | .status)'

guards:
  - tool: cancel_order
    if: '.orders[$args.id] != "open"'
    reason: 'Order {{$args.id}} is not known to be open. Look it up, or start a refund.'

subskills:
  - name: refund
    enter: {tool: start_refund}
    leave: {tool: pay_refund, if: '$result == "paid"'}
    field: refunds
    set: '.[$sub.order] = $args.amount'
