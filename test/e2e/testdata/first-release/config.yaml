devices:
  meter:
    modbus: {url: %q}
    poll: 20ms
    points:
      n: {holding: 0}
      temp: {holding: 1}
      energy: {holding: 2, scale: 0.1, rising: true}
      litres: {holding: 3}
rules:
  main:
    - alarm: {type: hot, when: temp > 80, severity: critical}
    - alarm: {type: warm, when: temp > 50, severity: minor}
    - delta: {point: energy}
    - total: {point: energy}
    - total: {point: litres, of: value}
    - lookup: {mode: {attribute: mode, default: unset}}
  set-mode:
    - rpc: setMode
    - compute: {mode: params.mode}
    - keep: [mode]
    - set: {type: attributes}
    - send: {}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
