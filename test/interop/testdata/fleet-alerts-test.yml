# For `promtool test rules`. Gateway "sick" goes from a fault to offline, and "well" is away only briefly.
rule_files: [../../../packaging/examples/fleet-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tidegate_hub_fleet_readable', values: 1x70 0x10}
      - {series: 'tidegate_hub_gateway_status{gateway="sick",status="fault"}', values: _x50 1x9 stale}
      - {series: 'tidegate_hub_gateway_status{gateway="sick",status="offline"}', values: _x60 1x10 stale}
      - {series: 'tidegate_hub_gateway_status{gateway="well",status="ok"}', values: 1x64 stale}
      - {series: 'tidegate_hub_gateway_status{gateway="well",status="offline"}', values: _x65 1x5 stale}
      - {series: 'tidegate_hub_gateway_drifted{gateway="sick"}', values: 1x70 stale}
      - {series: 'tidegate_hub_gateway_drifted{gateway="well"}', values: 0x70 stale}
    promql_expr_test:
      - expr: count by (alertname, gateway) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="TidegateGatewayDown",gateway="sick"}', value: 1}
          - {labels: '{alertname="TidegateGatewayDrifted",gateway="sick"}', value: 1}
      - expr: count by (alertname, gateway) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="TidegateFleetUnwatched"}', value: 1}
