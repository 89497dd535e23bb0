# For `promtool test rules`. Gateway "sick" has every trouble, and "well" has none.
rule_files: [../../../packaging/examples/status-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="tidegate",instance="sick"}', values: 0x70}
      - {series: 'up{job="tidegate",instance="well"}', values: 1x70}
      - {series: 'tidegate_queue_dropped_total{instance="sick",lane="normal"}', values: 0x70}
      - {series: 'tidegate_queue_dropped_total{instance="well",lane="normal"}', values: 9x70}
      - {series: 'tidegate_buffer_dropped_total{instance="sick"}', values: 0x60 1x9}
      - {series: 'tidegate_buffer_dropped_total{instance="well"}', values: 0x70}
      - {series: 'tidegate_buffer_writable{instance="sick"}', values: 0x70}
      - {series: 'tidegate_buffer_writable{instance="well"}', values: 1x70}
      - {series: 'tidegate_buffer_until_full_seconds{instance="sick"}', values: 7200x70}
      - {series: 'tidegate_buffer_until_full_seconds{instance="well"}', values: 900000x70}
      - {series: 'tidegate_alarm_active{instance="sick",severity="critical"}', values: 1x70}
      - {series: 'tidegate_alarm_active{instance="well",severity="minor"}', values: 1x70}
      - {series: 'tidegate_device_up{instance="sick"}', values: 0x70}
      - {series: 'tidegate_device_up{instance="well"}', values: 1x68 0 0}
      - {series: 'tidegate_device_up{instance="well",device="inverter"}', values: 0x70}
      - {series: 'tidegate_device_asleep{instance="well",device="inverter"}', values: 1x70}
      - {series: 'tidegate_uplink_up{instance="sick"}', values: 0x70}
      - {series: 'tidegate_uplink_up{instance="well"}', values: 1x60 0x9}
      - {series: 'tidegate_buffer_oldest_age_seconds{instance="sick"}', values: 0+60x70}
      - {series: 'tidegate_buffer_oldest_age_seconds{instance="well"}', values: 0x60 0+60x9}
      - {series: 'tidegate_bus_busy_seconds_total{instance="sick"}', values: 0+58x70}
      - {series: 'tidegate_bus_busy_seconds_total{instance="well"}', values: 0+30x70}
      - {series: 'tidegate_rule_failures_total{instance="sick"}', values: 0+1x70}
      - {series: 'tidegate_rule_failures_total{instance="well"}', values: 0x65 1x4}
      - {series: 'tidegate_clock_synced{instance="sick"}', values: 0x70}
      - {series: 'tidegate_clock_synced{instance="well"}', values: 1x70}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{instance="sick"}', value: 11}
