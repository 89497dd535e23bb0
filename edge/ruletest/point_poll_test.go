package ruletest

import "testing"

// checkPointPolls runs rules on a device that has one point slower than itself, and one faster.
func checkPointPolls(t *testing.T, rules, steps string) {
	t.Helper()
	c := parseConfig(t, `
devices:
  boiler:
    poll: 10s
    modbus: {url: "tcp://192.0.2.1:502"}
    points:
      temp: {input: 0}
      slow: {input: 1, poll: 5m}
      fast: {input: 2, poll: 1s}
      pump: {coil: 0, writable: true, permissive: {when: slow > 0, safe: false}}
      fan:  {coil: 1, writable: true, permissive: {when: fast > 0, safe: false}}
rules:
  main: `+rules)
	if found := report(t, c, "test.yaml", "tests:\n- name: it\n  steps:"+steps); found != "" {
		t.Error(found)
	}
}

func TestAPermissiveJudgesAnInputByItsOwnPoll(t *testing.T) {
	checkPointPolls(t, `[{pass: {}}]`, `
  - values: {slow: 1, fast: 1}
  - {after: 12s, write: {fan: true}}
  - {after: 2s, write: {fan: true}, expect: {failures: [{error: over 13s old}]}}
  - {at: 15m, write: {pump: true}}
  - {at: 16m, write: {pump: true}, expect: {failures: [{error: over 15m10s old}]}}`)
}

func TestALookupJudgesAPointByItsOwnPoll(t *testing.T) {
	checkPointPolls(t, `[{lookup: {a: {point: slow, default: -1}}}, {compute: {b: "$devices.boiler.fast ?? -1"}}]`, `
  - values: {slow: 1, fast: 2}
  - {after: 12s, values: {temp: 0}, expect: {sent: [{a: 1, b: 2}]}}
  - {after: 2s, values: {temp: 0}, expect: {sent: [{a: 1, b: -1}]}}
  - {at: 15m, values: {temp: 0}, expect: {sent: [{a: 1}]}}
  - {at: 16m, values: {temp: 0}, expect: {sent: [{a: -1}]}}`)
}

func TestAnIntervalOfASlowCounterIsMeasured(t *testing.T) {
	checkPointPolls(t, `[{intervals: {point: slow, every: 10m, max_rate: 1000/h}}, {keep: [slow_use, slow_use_quality]}]`, `
  - {at: 7m, values: {slow: 100}}
  - {at: 12m, values: {slow: 110}}
  - {at: 17m, values: {slow: 120}}
  - {at: 22m, values: {slow: 130}, expect: {sent: [{slow_use: 20, slow_use_quality: measured}]}}`)
}

func TestAPresetBetweenTheReadingsOfASlowCounterLosesNoUse(t *testing.T) {
	checkPointPolls(t, `[{total: {point: slow, max_rate: 1000/h}}]`, `
  - values: {slow: 100}
  - {after: 5m, values: {slow: 110}}
  - {after: 1m, set_total: {total: slow_total, value: 0}}
  - {after: 4m, values: {slow: 120}, expect: {sent: [{slow_total: 10}]}}`)
}

func TestARestartBetweenTheReadingsOfASlowPointIsNoBreakInItsIntegral(t *testing.T) {
	checkPointPolls(t, `[{total: {point: slow, of: integral}}]`, `
  - values: {slow: 12}
  - {after: 4m, restart: true}
  - {after: 1m, values: {slow: 12}, expect: {sent: [{slow_total: 1}]}}`)
}

func TestAWindowOfASlowCounterIsNotMarkedForItsPace(t *testing.T) {
	checkPointPolls(t, `[{delta: {point: slow, max_rate: 1000/h}}, {window: {every: 12m, points: {slow_delta: sum}}}]`, `
  - {at: 3m, values: {slow: 100}}
  - {at: 8m, values: {slow: 110}}
  - {at: 13m, values: {slow: 120}}
  - {at: 18m, values: {slow: 130}}
  - {at: 23m, values: {slow: 140}}
  - {at: 25m, expect: {sent: [{slow_delta_sum: 30, partial: null, estimated: null}]}}`)
}
