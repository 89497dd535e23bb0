# Tests of pump-station.yaml, for `tidegate rules test`.
tests:
  - name: nothing runs until the mode is set, and the pumps then take turns across a crash
    steps:
      - {device: well, values: {depth: 3}}
      - {device: panel, values: {level: 30, trip1: false, trip2: false, pump1: false, pump2: false}}
      - {device: station, write: {mode: auto}}
      - after: 1s
        device: panel
        values: {level: 30, trip1: false, trip2: false, pump1: false, pump2: false}
        expect: {writes: [{point: pump1, value: true}]}
      - {after: 1s, times: 3, values: {level: 60, trip1: false, trip2: false, pump1: true, pump2: false}}
      - {after: 1s, crash: true, values: {level: 70, trip1: false, trip2: false, pump1: true, pump2: false}}
      - after: 1s
        values: {level: 80, trip1: false, trip2: false, pump1: true, pump2: false}
        expect: {writes: [{point: pump1, value: false}]}
      - {device: well, values: {depth: 3}}
      - after: 1s
        device: panel
        values: {level: 39, trip1: false, trip2: false, pump1: false, pump2: false}
        expect: {writes: [{point: pump2, value: true}]}

  - name: the standby pump takes over from one that trips
    steps:
      - {device: station, write: {mode: auto}}
      - {device: well, values: {depth: 3}}
      - after: 1s
        device: panel
        values: {level: 30, trip1: true, trip2: false, pump1: true, pump2: false}
        expect: {writes: [{point: pump1, value: false}], alarms: [{alarm: pump1-tripped, state: created}]}
      - after: 1s
        values: {level: 30, trip1: true, trip2: false, pump1: false, pump2: false}
        expect: {writes: [{point: pump2, value: true}]}

  - name: the standby pump is tried when the panel refuses to start the duty pump
    steps:
      - {device: station, write: {mode: auto}}
      - {device: well, values: {depth: 3}}
      - device: panel
        writes: refused
        values: {level: 30, trip1: false, trip2: false, pump1: false, pump2: false}
        expect:
          writes: [{point: pump1, value: true}, {point: pump2, value: true}]
          failures: [{node: duty-1.1}, {node: standby-2.1}]

  - name: a dry well stops a pump that a person has started, and nobody can start one
    steps:
      - {device: station, write: {mode: manual}}
      - {device: well, values: {depth: 3}}
      - {device: panel, values: {level: 85, trip1: false, trip2: false, pump1: false, pump2: false}}
      - write: {pump1: true}
      - {after: 1s, values: {level: 85, trip1: false, trip2: false, pump1: true, pump2: false}}
      - after: 1s
        device: well
        values: {depth: 0.9}
        expect: {alarms: [{alarm: well-dry, state: created}], writes: [{point: pump1, value: false}]}
      - {after: 1s, device: panel, values: {level: 85, trip1: false, trip2: false, pump1: false, pump2: false}}
      - write: {pump2: true}
        expect: {failures: [{point: pump2, error: well.depth is 0.9}]}

  - name: a pump stops when the tank's sensor fails
    steps:
      - {device: station, write: {mode: auto}}
      - device: panel
        values: {trip1: false, trip2: false, pump1: true, pump2: false}
        errors: {level: no value}
        expect:
          writes: [{point: pump1, value: false}]
          failures: [{node: control.1}, {node: watch.3}]

  - name: the two levels cannot cross
    steps:
      - device: station
        write: {start_level: 82}
        expect: {failures: [{error: station.stop_level is 80}]}
      - write: {stop_level: 90, start_level: 82}
