# Cases for `promtool test rules`. RELEASE stands for the labels of the release's targets.
rule_files: [rules.yaml]
tests:
  - name: a healthy release beside a broken one
    interval: 1m
    input_series:
      - {series: 'up{RELEASE}', values: 1x200}
      - {series: 'stateproxy_requests_total{RELEASE,route="r"}', values: 0+100x200}
      - {series: 'stateproxy_request_errors_total{RELEASE,route="r"}', values: 0+4x200}
      - {series: 'stateproxy_request_errors_total{namespace="other",route="r"}', values: 0+100x200}
      - {series: 'gen_ai_client_operation_duration_seconds_count{RELEASE,route="r",call="fold"}', values: 0+6x200}
      - {series: 'gen_ai_client_operation_duration_seconds_count{RELEASE,route="r",call="fold",error_type="429"}', values: 0+4x200}
      - {series: 'stateproxy_patches_total{RELEASE,route="r",outcome="applied"}', values: 0+8x200}
      - {series: 'stateproxy_patches_total{RELEASE,route="r",outcome="rejected"}', values: 0+2x200}
      - {series: 'stateproxy_cost_units_total{RELEASE,route="r",assume="no_cache"}', values: 0+105x200}
      - {series: 'stateproxy_passthrough_cost_units_total{RELEASE,route="r",assume="no_cache"}', values: 0+100x200}
      - {series: 'stateproxy_store_errors_total{RELEASE}', values: 0x170 3x30}
    promql_expr_test:
      - {expr: 'ALERTS', eval_time: 3h, exp_samples: []}
  - name: everything is wrong
    interval: 1m
    input_series:
      - {series: 'up{RELEASE}', values: 0x200}
      - {series: 'stateproxy_requests_total{RELEASE,route="r"}', values: 0+100x200}
      - {series: 'stateproxy_request_errors_total{RELEASE,route="r"}', values: 0+6x200}
      - {series: 'gen_ai_client_operation_duration_seconds_count{RELEASE,route="r",call="fold",error_type="429"}', values: 0+4x200}
      - {series: 'stateproxy_patches_total{RELEASE,route="r",outcome="missing"}', values: 0+2x200}
      - {series: 'stateproxy_cost_units_total{RELEASE,route="r",assume="no_cache"}', values: 0+115x200}
      - {series: 'stateproxy_passthrough_cost_units_total{RELEASE,route="r",assume="no_cache"}', values: 0+100x200}
      - {series: 'stateproxy_store_errors_total{RELEASE}', values: 0+1x200}
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 3h
        exp_samples:
          - {labels: '{alertname="StateproxyDown"}', value: 1}
          - {labels: '{alertname="StateproxyRequestsFailing"}', value: 1}
          - {labels: '{alertname="StateproxyFoldsFailing"}', value: 1}
          - {labels: '{alertname="StateproxyPatchesUnusable"}', value: 1}
          - {labels: '{alertname="StateproxyCostsMore"}', value: 1}
          - {labels: '{alertname="StateproxyStoreFailing"}', value: 1}
