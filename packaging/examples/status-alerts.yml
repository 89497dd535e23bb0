# Prometheus alert rules for gateways that are scraped as the job "tidegate".
groups:
  - name: tidegate
    rules:
      - alert: TidegateUnreachable
        expr: up{job="tidegate"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Gateway {{ $labels.instance }} cannot be scraped"}

      - alert: TidegateLosingMessages
        expr: sum without (lane) (increase(tidegate_queue_dropped_total[15m])) + increase(tidegate_buffer_dropped_total[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: "Gateway {{ $labels.instance }} has lost messages"}

      - alert: TidegateDiskUnwritable
        expr: tidegate_buffer_writable == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Gateway {{ $labels.instance }} cannot write its buffer"}

      - alert: TidegateBufferFilling
        expr: tidegate_buffer_until_full_seconds < 24 * 3600
        for: 15m
        labels: {severity: critical}
        annotations: {summary: "The buffer of {{ $labels.instance }} will be full in {{ $value | humanizeDuration }}"}

      - alert: TidegateCriticalAlarm
        expr: tidegate_alarm_active{severity="critical"}
        annotations: {summary: "Alarm {{ $labels.type }} is active on {{ $labels.device }} at {{ $labels.instance }}"}

      - alert: TidegateDeviceOffline
        expr: tidegate_device_up == 0 unless tidegate_device_asleep == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Device {{ $labels.device }} at {{ $labels.instance }} is offline"}

      - alert: TidegateUplinkDown
        expr: tidegate_uplink_up == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Uplink {{ $labels.uplink }} of {{ $labels.instance }} is down or refused"}

      - alert: TidegateBacklogOld
        expr: tidegate_buffer_oldest_age_seconds > 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Messages at {{ $labels.instance }} have waited {{ $value | humanizeDuration }}"}

      - alert: TidegateBusSaturated
        expr: rate(tidegate_bus_busy_seconds_total[10m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Bus {{ $labels.bus }} at {{ $labels.instance }} is nearly always busy"}

      - alert: TidegateRuleFailing
        expr: increase(tidegate_rule_failures_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Rule node {{ $labels.node }} at {{ $labels.instance }} keeps failing"}

      - alert: TidegateClockNotSet
        expr: tidegate_clock_synced == 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "The clock of {{ $labels.instance }} is not set"}
