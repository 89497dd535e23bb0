package ruletest

import (
	"strings"
	"testing"
)

func TestThePumpStationFailsSafe(t *testing.T) {
	const examples = "../../packaging/examples/"
	config := readFile(t, examples+"pump-station.yaml")
	checkRecipe(t, config, readFile(t, examples+"pump-station.test.yaml"))
	if !strings.HasSuffix(config, yamlBlocks(t, "../../docs/site-pump-station.md")[0]) {
		t.Error("the manual shows another config")
	}
	if nodes := len(parseConfig(t, config).Rules.Graph().Nodes); nodes > 25 {
		t.Errorf("it has %d nodes", nodes)
	}
}

const controlDevices = `
devices:
  station:
    variables: {}
    points:
      run:   {initial: false, writable: true, lapse_after: 1h}
      limit: {initial: 50, writable: true}
  tank:
    modbus: {url: "tcp://192.0.2.1:502"}
    points:
      level: {input: 0}
      pump:  {coil: 0, writable: true, permissive: {when: level > 10, safe: false, max_age: 24h, min_on: 1m}}
rules:
`

func checkControl(t *testing.T, rules, steps string) {
	t.Helper()
	c := parseConfig(t, controlDevices+rules)
	if found := report(t, c, "test.yaml", "tests:\n- name: it\n  steps:"+steps); found != "" {
		t.Error(found)
	}
}

func TestARuleThatAsksAtEachReadingGetsThroughAtTheFirstThatPermitsIt(t *testing.T) {
	checkControl(t, `  main: [{write: {point: pump, value: true}, for: tank}]`, `
  - device: tank
    after: 100ms
    times: 50
    values: {level: 5, pump: false}
    expect: {failures: [{count: 50, error: tank.level is 5}]}
  - {after: 100ms, values: {level: 11, pump: false}, expect: {writes: [{value: true}]}}
  - {after: 1s, times: 5, values: {level: 11, pump: true}}`)
}

const followsRun = `  main: [{write: {device: tank, point: pump, expr: run}, for: station}]`

func TestARuleThatAsksOnceGetsThroughOnceItIsPermitted(t *testing.T) {
	checkControl(t, followsRun, `
  - {device: tank, values: {level: 5, pump: false}, expect: {writes: [{value: false}]}}
  - {after: 1s, device: station, write: {run: true}, expect: {failures: [{count: 1}]}}
  - {after: 5m, device: tank, values: {level: 11, pump: false}}
  - {after: 1s, expect: {writes: [{value: true}]}}
  - {after: 1s, values: {level: 11, pump: true}}
  - {device: station, write: {run: false}, expect: {failures: [{error: min_on}]}}
  - {after: 58s}
  - {after: 2s, expect: {writes: [{value: false}]}}
  - {after: 10m}`)
}

func TestARefusedWriteIsGivenUpWhenTheRuleHasChangedItsMind(t *testing.T) {
	checkControl(t, `  main: [{filter: run, for: station}, {write: {device: tank, point: pump, value: true}, for: station}]`, `
  - {device: tank, values: {level: 5, pump: false}}
  - {after: 1s, device: station, write: {run: true}, expect: {failures: [{count: 1}]}}
  - {after: 1s, write: {run: false}}
  - {after: 1s, device: tank, values: {level: 11, pump: false}}
  - {after: 10m}`)
}

func TestWaitOutlastsLaterReadingsButNotTheAlarmThatAsked(t *testing.T) {
	const rules = `
  main: [{alarm: {type: low, when: level < 20}, for: tank, next: {created: start}}]
  start: [{write: {point: pump, value: true, wait: 1m}}]`
	const refused = `
  - {device: tank, values: {level: 5, pump: false}, expect: {alarms: [{state: created}], failures: [{node: start.1}]}}
  - {after: 1s, times: 20, values: {level: 5, pump: false}}`
	checkControl(t, rules, refused+`
  - {after: 1s, times: 3, values: {level: 11}, expect: {writes: [{value: true}]}}`)
	checkControl(t, rules, refused+`
  - {after: 1s, times: 3, values: {level: 30}, expect: {alarms: [{state: cleared}]}}`)
	checkControl(t, rules, refused+`
  - {after: 1m, times: 3, values: {level: 11}}`)
}

func TestAVariableLapsesAcrossACrashAndIsNeverStale(t *testing.T) {
	checkControl(t, `
  main:
    - {stale: {after: 1m}, for: station}
    - {lookup: {run: {device: station, point: run, max_age: 1s}}, for: tank}`, `
  - {device: station, write: {run: true}, expect: {sent: [{run: false}, {run: true, limit: 50}]}}
  - {after: 10m, expect: {sent: []}}
  - {device: tank, values: {level: 1}, expect: {sent: [{run: true}]}}
  - {at: 50m, crash: true}
  - {at: 59m59s, expect: {sent: []}}
  - {at: 1h, expect: {sent: [{$device: station, run: false}]}}`)
}
