max_bytes: 200
reducers:
  - {tool: start_refund, field: order, set: $args.id}
guards:
  - {tool: pay_*, if: $args.amount > 100, reason: Refunds over 100 need a manager.}
