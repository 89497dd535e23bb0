# Local control for two boilers, which goes on while the cloud is away.
# Try changes with `tidegate rules test`, and watch them with `tidegate trace`.
profiles:
  boiler:
    points:
      temp:     {input: 0, type: int16, scale: 0.1, unit: °C}
      gas:      {input: 2, type: uint32, unit: L}
      setpoint: {holding: 0, type: int16, scale: 0.1, writable: true, min: 30, max: 80}
      burner:   {coil: 0, writable: true}

devices:
  boiler-1: {profile: boiler, modbus: {url: "tcp://192.0.2.10:502"}}
  boiler-2: {profile: boiler, modbus: {url: "tcp://192.0.2.11:502"}}

rules:
  main:
    # Alarms come first, so that they see every reading.
    # A boiler whose temperature is not known is stopped, like one that is too hot.
    - stale: {after: 1m, points: [temp]}
      next: {active: stop-burner}
    - alarm: {type: overheat, when: temp > 85, clear: temp < 80, hold: 5s, severity: critical}
      next: {active: stop-burner}
    - rate: {point: gas, per: 1h, rollover: 4294967296}
    - window: {every: 15m, points: {gas: last, gas_rate: [mean, max]}}
    - deadband: {by: 0.5, heartbeat: 15m}

  stop-burner:
    - write: {point: burner, value: false, retries: 3}
      next: {failure: runaway}
    - clear_alarm: {type: burner-will-not-stop}

  runaway:
    - raise_alarm: {type: burner-will-not-stop, severity: critical}

  # Answers {"id":"a1","method":"boost","params":{"device":"boiler-1","by":5},"expires":1800000010000}.
  boost:
    - rpc: boost
    - lookup: {current: {point: setpoint}}
    - write: {point: setpoint, expr: current + params.by}
    - reply: {result: current + params.by}
