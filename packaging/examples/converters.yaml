# A scale behind a serial-to-Ethernet converter, and two meters behind cellular converters that dial in.
devices:
  scale:
    serial: {port: "tcp://192.0.2.23:4001", match: '(?P<kg>\S+) kg'}
  well:
    modbus:
      url: "rtu+tcp://0.0.0.0:8899"
      timeout: 5s
      dial_in: {id: WELL-01, heartbeat: ping, from: [198.51.100.0/24]}
    poll: 1m
    points:
      level: {holding: 0, scale: 0.01, unit: m}
  tank:
    modbus:
      url: "rtu+tcp://0.0.0.0:8899"
      timeout: 5s
      dial_in: {id: TANK-01, heartbeat: ping, from: [198.51.100.0/24]}
    poll: 1m
    points:
      level: {holding: 0, scale: 0.01, unit: m}
