# Prometheus alert rules for a fleet, from the /metrics of tidegate-hub.
groups:
  - name: tidegate-fleet
    rules:
      - alert: TidegateFleetUnwatched
        expr: absent(tidegate_hub_fleet_readable == 1)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No hub can say how the fleet is doing"}

      # One rule for both, so that a gateway which goes back and forth between them is not missed.
      - alert: TidegateGatewayDown
        expr: max by (gateway) (tidegate_hub_gateway_status{status=~"offline|fault"})
        for: 15m
        labels: {severity: critical}
        annotations: {summary: "Gateway {{ $labels.gateway }} is offline or has a fault"}

      - alert: TidegateGatewayDrifted
        expr: max by (gateway) (tidegate_hub_gateway_drifted) == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "Gateway {{ $labels.gateway }} has been changed by hand"}
