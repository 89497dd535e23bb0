# A duty pump and a standby pump fill a tank from a well. docs/site-pump-station.md explains it.
devices:
  station:
    variables: {}
    points:
      mode: {enum: [stop, auto, manual], initial: stop, writable: true}
      start_level: {initial: 40, min: 10, max: 85, unit: "%", writable: true, permissive: {when: $value < stop_level}}
      stop_level: {initial: 80, min: 15, max: 90, unit: "%", writable: true, permissive: {when: $value > start_level}}

  well:
    chain: well
    modbus: {url: "tcp://192.0.2.10:502"}
    points:
      depth: {input: 0, scale: 0.01, unit: m, no_value: 0xFFFF}

  panel:
    chain: panel
    modbus: {url: "tcp://192.0.2.11:502"}
    points:
      level: {input: 0, scale: 0.1, unit: "%", no_value: 0xFFFF}
      trip1: {discrete: 10}
      trip2: {discrete: 11}
      pump1:
        coil: 0
        writable: true
        permissive:
          when: $devices.station.mode != "stop" && $devices.well.depth > 1.5 && level < 95 && !trip1 && !pump2
          safe: false
          min_off: 3m
          max_starts_per_hour: 6
      pump2:
        coil: 1
        writable: true
        permissive:
          when: $devices.station.mode != "stop" && $devices.well.depth > 1.5 && level < 95 && !trip2 && !pump1
          safe: false
          min_off: 3m
          max_starts_per_hour: 6

rules:
  well:
    - stale: {after: 10s, points: [depth], severity: major}
      next: {active: stop}
    - alarm: {type: well-dry, when: depth <= 1, clear: depth > 1.5, severity: major}
      next: {active: stop}
    - deadband: {by: 0.1}

  panel:
    - stale: {after: 10s, points: [level], severity: major}
      next: {active: stop}
    - total: {point: pump1, of: integral, as: hours1}
    - total: {point: pump2, of: integral, as: hours2}
    - fork: [control, watch]
    - deadband: {by: 1}

  control:
    - switch:
        halt: $devices.station.mode == "stop" || level >= 95
        tripped: pump1 && trip1 || pump2 && trip2
        manual: $devices.station.mode == "manual"
        full: level >= $devices.station.stop_level
        content: pump1 || pump2 || level >= $devices.station.start_level
        no_water: ($devices.well.depth ?? 0) <= 1.5
        first: hours1 <= hours2
      next: {halt: stop, tripped: stop, full: stop, failure: stop, first: duty-1, other: duty-2}
  duty-1:
    - write: {point: pump1, value: true}
      next: {failure: standby-2}
  duty-2:
    - write: {point: pump2, value: true}
      next: {failure: standby-1}
  standby-1:
    - write: {point: pump1, value: true}
  standby-2:
    - write: {point: pump2, value: true}
  stop:
    - fork: [stop-1, stop-2]
  stop-1:
    - write: {device: panel, point: pump1, value: false}
  stop-2:
    - write: {device: panel, point: pump2, value: false}

  watch:
    - alarm: {type: pump1-tripped, when: trip1}
    - alarm: {type: pump2-tripped, when: trip2}
    - alarm: {type: tank-low, when: level < 8, clear: level > 10, severity: major}
    - alarm:
        type: will-not-stop
        when: >-
          (pump1 || pump2) &&
          ($devices.station.mode == "stop" || ($devices.well.depth ?? 0) <= 1 || (level ?? 100) >= 95)
        hold: 20s
        severity: critical

uplinks:
  cloud:
    mqtt: {url: "mqtts://broker.example"}
