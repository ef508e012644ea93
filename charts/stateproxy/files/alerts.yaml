# A Prometheus rule file. The chart narrows the job selector to its own release.
groups:
  - name: stateproxy
    rules:
      - alert: StateproxyDown
        expr: absent(up{job=~".*stateproxy.*"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of stateproxy answers.
          description: Agents that use it may be unable to reach their model. Check its pods, or point the agents at the provider.
      - alert: StateproxyRequestsFailing
        expr: |
          sum by (route) (rate(stateproxy_request_errors_total{job=~".*stateproxy.*"}[10m]))
            / sum by (route) (rate(stateproxy_requests_total{job=~".*stateproxy.*"}[10m])) > 0.05
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests fail on route {{ $labels.route }}.
          description: The console's overview lists the failures by cause. `stateproxy pause` makes every request pass through.
      - alert: StateproxyFoldsFailing
        # A route whose folds fail tries them ever more rarely, so the window is long.
        expr: |
          sum by (route) (rate(gen_ai_client_operation_duration_seconds_count{job=~".*stateproxy.*", call="fold", error_type!=""}[1h]))
            / sum by (route) (rate(gen_ai_client_operation_duration_seconds_count{job=~".*stateproxy.*", call="fold"}[1h])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most folds fail on route {{ $labels.route }}.
          description: Nothing is lost, but prompts grow and nothing is saved. Run `stateproxy doctor` on the route.
      - alert: StateproxyPatchesUnusable
        expr: |
          sum by (route) (rate(stateproxy_patches_total{job=~".*stateproxy.*", outcome!="applied"}[1h]))
            / sum by (route) (rate(stateproxy_patches_total{job=~".*stateproxy.*"}[1h])) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of state patches are missing or rejected on route {{ $labels.route }}.
          description: The model or the skill does not suit the proxy. A session's page gives the reason for each rejection.
      - alert: StateproxyCostsMore
        # Assuming no cache is the kinder figure, and equals the other wherever caching is reported.
        expr: |
          sum by (route) (rate(stateproxy_cost_units_total{job=~".*stateproxy.*", assume="no_cache"}[6h]))
            / sum by (route) (rate(stateproxy_passthrough_cost_units_total{job=~".*stateproxy.*", assume="no_cache"}[6h])) > 1.1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Route {{ $labels.route }} costs over 10% more than pass-through.
          description: Its sessions may be too short to gain. See `stateproxy report --since today`, and try other settings with `stateproxy replay`.
      - alert: StateproxyStoreFailing
        expr: sum(rate(stateproxy_store_errors_total{job=~".*stateproxy.*"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The store of stateproxy fails reads or writes.
          description: Agents are still served, from each replica's memory. The proxy's log gives the cause.
