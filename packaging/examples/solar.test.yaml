# Tests of solar.yaml, for `tidegate rules test`.
tests:
  - name: the inverter makes what the house and the battery can take, and a crash changes nothing
    start: 2025-06-01T12:00:00+02:00
    steps:
      - {device: battery, values: {soc: 50, watts: 1000, max_charge: 1500, mode: self_use}}
      - {device: inverter, values: {watts: 4000, limit: 10000}}
      - device: grid
        values: {watts: -1230}
        expect: {writes: [{device: inverter, point: limit, value: 3200}]}
      - {after: 1s, crash: true, values: {watts: 70}}
      - {device: inverter, values: {watts: 3200, limit: 3200}}
      - {device: grid, values: {watts: 70}}
      - {device: battery, values: {soc: 100, watts: 0, max_charge: 0, mode: self_use}}
      - after: 1s
        device: grid
        values: {watts: -1430}
        expect: {writes: [{value: 1700}]}

  - name: the inverter stops when the meter dies, and is told again after a refusal
    start: 2025-06-01T12:00:00+02:00
    steps:
      - {device: grid, errors: {watts: sensor fault}, expect: {failures: [{node: grid.3}]}}
      - {after: 4s, device: battery, values: {soc: 50, watts: 0, max_charge: 0, mode: self_use}}
      - {device: inverter, values: {watts: 4000, limit: 4000}}
      - after: 1s
        writes: refused
        expect:
          alarms: [{device: grid, alarm: stale, state: created}]
          writes: [{point: limit, value: 0}]
          failures: [{node: curtail.1}]
      - after: 1s
        writes: ok
        device: grid
        errors: {watts: sensor fault}
        expect: {writes: [{point: limit, value: 0}], failures: [{node: grid.3}]}

  - name: the battery charges from 23:00 to its target, and never on a clock that is not set
    start: 2025-01-10T22:59:59+01:00
    steps:
      - {device: battery, values: {soc: 30, watts: 0, max_charge: 3000, mode: self_use}}
      - after: 1s
        values: {soc: 30, watts: 0, max_charge: 3000, mode: self_use}
        expect: {writes: [{point: mode, value: charge}]}
      - {after: 100ms, values: {soc: 59, watts: 3000, max_charge: 3000, mode: charge}}
      - after: 1s
        values: {soc: 60, watts: 3000, max_charge: 3000, mode: charge}
        expect: {writes: [{value: self_use}]}
      - {after: 100ms, values: {soc: 56, watts: 0, max_charge: 3000, mode: self_use}}
      - after: 1s
        reboot: true
        clock: unset
        values: {soc: 30, watts: 0, max_charge: 3000, mode: self_use}
        expect: {failures: [{node: night.1, error: the clock is not set}]}
      - after: 1s
        clock: set
        values: {soc: 30, watts: 0, max_charge: 3000, mode: self_use}
        expect: {writes: [{value: charge}]}

  - name: local midnight ends a quarter of an hour and a day
    start: 2025-06-01T23:59:58+02:00
    steps:
      - {device: inverter, values: {watts: 0, wh: 5000, limit: 0}}
      - after: 4s
        values: {watts: 0, wh: 5008, limit: 0}
        expect:
          sent:
            - {$time: "2025-06-01T22:00:00Z", solar_15m: 4, solar_15m_quality: missing}
            - {$time: "2025-06-01T22:00:00Z", solar_day: 4, solar_day_quality: missing}
