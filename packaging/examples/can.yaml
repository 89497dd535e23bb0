# An engine on J1939, and a battery with frames of its own. See docs/can.md.
devices:
  genset:                        # every signal of the file, and its faults as events
    can: {interface: can0, dbc: engine.dbc, source: 0}
  battery:
    poll: 10s
    can: {interface: can1}
    points:
      voltage: {id: 0x356, byte: 0, bits: 16, type: signed, scale: 0.01, unit: V}
      current: {id: 0x356, byte: 2, bits: 16, type: signed, scale: 0.1, unit: A}
      limit:   {id: 0x310, byte: 1, bits: 16, scale: 0.1, unit: A, writable: true, max: 100, frame: "01 00 00 00"}
