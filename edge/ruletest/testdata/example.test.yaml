# Tests of packaging/examples/rules.yaml. boiler-2 is never heard from.
tests:
  - name: a hot boiler is stopped, and again after a crash
    steps:
      - {device: boiler-1, after: 1s, times: 5, values: {temp: 90, burner: true}}
      - {after: 1s, values: {temp: 90, burner: true}, expect: {alarms: [{alarm: overheat}], writes: [{point: burner, value: false}]}}
      - {after: 1s, crash: true, values: {temp: 82, burner: true}, expect: {writes: [{point: burner, value: false}]}}
  - name: a boiler with a dead sensor is stopped, as is a silent one, and a refusal raises an alarm
    steps:
      - {device: boiler-1, at: 59s, values: {burner: true, gas: 5}, errors: {temp: fault}, expect: {failures: [{node: main.2}]}}
      - at: 1m
        writes: refused
        expect:
          writes: [{device: boiler-1, value: false}, {device: boiler-2, value: false}]
          alarms: [{alarm: stale}, {alarm: stale}, {alarm: burner-will-not-stop}, {alarm: burner-will-not-stop}]
          failures: [{node: stop-burner.1, count: 2}]
