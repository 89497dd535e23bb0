# Solar panels and a battery that export nothing, charge at night and meter their energy. docs/site-solar.md explains it.
gateway:
  timezone: Europe/Berlin

devices:
  settings:
    variables: {}
    points:
      night_target: {initial: 60, min: 0, max: 90, unit: "%", writable: true}

  grid:
    chain: grid
    poll: 1s
    modbus: {url: "tcp://192.0.2.10:502"}
    points:
      watts:     {input: 0, type: int16, no_value: 0x8000, unit: W}    # above 0 is import
      import_wh: {input: 2, type: uint32, unit: Wh}
      export_wh: {input: 4, type: uint32, unit: Wh}

  inverter:
    chain: inverter
    poll: 1s
    modbus: {url: "tcp://192.0.2.11:502"}
    points:
      watts: {input: 0, no_value: 0xFFFF, unit: W}
      wh:    {input: 2, type: uint32, unit: Wh}
      limit: {holding: 10, writable: true, min: 0, max: 10000, unit: W}

  battery:
    chain: battery
    poll: 1s
    modbus: {url: "tcp://192.0.2.12:502"}
    points:
      soc:        {input: 0, no_value: 0xFFFF, unit: "%"}
      watts:      {input: 1, type: int16, unit: W}                     # above 0 is charging
      max_charge: {input: 2, unit: W}                                  # what it can take at present
      mode:
        holding: 10
        enum: {0: self_use, 1: charge}
        writable: true
        permissive: {when: soc < 95, safe: self_use}

rules:
  grid:
    - stale: {after: 5s, points: [watts], severity: major}
      next: {active: curtail}
    - fork: [zero-export]
    - alarm: {type: exporting, when: watts < -100, clear: watts >= 0, hold: 30s}
    - intervals: {point: import_wh, every: 15m, as: import_15m, max_rate: 50000/h}
      next: {summary: buffer}
    - intervals: {point: import_wh, every: day, as: import_day, max_rate: 50000/h}
      next: {summary: buffer}
    - intervals: {point: export_wh, every: 15m, as: export_15m, max_rate: 50000/h}
      next: {summary: buffer}
    - intervals: {point: export_wh, every: day, as: export_day, max_rate: 50000/h}
      next: {summary: buffer}
    - throttle: 1m

  inverter:
    - stale: {after: 5s, points: [watts]}
      next: {active: curtail}
    - intervals: {point: wh, every: 15m, as: solar_15m, max_rate: 15000/h}
      next: {summary: buffer}
    - intervals: {point: wh, every: day, as: solar_day, max_rate: 15000/h}
      next: {summary: buffer}
    - throttle: 1m

  zero-export:
    - lookup: {battery_alarm: {device: battery, alarm: stale}}
    - filter: >-
        good(watts) && good($devices.inverter.watts) &&
        (battery_alarm != "none" || good($devices.battery.watts) && good($devices.battery.max_charge))
    - compute:
        spare: 'battery_alarm == "none" ? $devices.battery.max_charge - $devices.battery.watts : 0'
        limit: clamp(floor(($devices.inverter.watts + watts + spare) / 100) * 100, 0, 10000)
    - write: {device: inverter, point: limit, expr: limit, renew: 20s}
  curtail:
    - write: {device: inverter, point: limit, value: 0, renew: 20s}

  battery:
    - stale: {after: 5s, points: [soc, watts, max_charge], severity: major}
      next: {active: self-use}
    - fork: [night]
    - alarm: {type: charging-by-day, when: 'mode == "charge" && !during("23:00-06:00")', hold: 1m}
    - throttle: 1m
  night:
    - switch:
        day: '!during("23:00-06:00")'
        full: soc >= $devices.settings.night_target
        low: soc < $devices.settings.night_target - 5
      next: {day: self-use, full: self-use, failure: self-use, low: charge}
  charge:
    - write: {point: mode, value: charge}
  self-use:
    - write: {point: mode, value: self_use}

uplinks:
  cloud:
    mqtt: {url: "mqtts://broker.example"}
