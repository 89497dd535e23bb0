package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"tidegate/edge/command"
	"tidegate/rules"
	"tidegate/test/lab"
)

const interlockConfig = `
devices:
  boiler:
    modbus: {url: %q}
    poll: 10ms
    points: {n: {holding: 0}, temp: {holding: 1, scale: 0.1}, setpoint: {holding: 2, writable: true, max: 90},
      pump: {holding: 3, writable: true}}
rules:
  main:
    - compute: {temp_f: temp * 1.8 + 32}
    - alarm: {type: overheat, when: temp > 85, clear: temp < 80, hold: 30ms, severity: critical}
      next: {active: stop-pump}
  stop-pump:
    - write: {point: pump, value: 0}
  boost:
    - rpc: boost
    - lookup: {now: {point: setpoint}}
    - write: {point: setpoint, expr: now + params.by}
    - reply: {result: now + params.by}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`

func TestAnInterlockHoldsThroughAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	device.Set(1, 215, 60)
	device.Set(3, 1)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	link := lab.Relay(t, broker)
	g := lab.NewGateway(t, interlockConfig, url, link.Address()).Start()
	cloud.AwaitOnline(true)
	cloud.Await("a computed value", func(r lab.Record) bool { return r.Values["temp_f"].String() == "70.7" })

	link.Cut(true)
	cloud.AwaitOnline(false)
	device.Set(1, 900)
	lab.Eventually(t, "the pump to stop", func() bool { return device.Get(3) == 0 })
	polls.AwaitMore(t, 10)
	device.Set(1, 830)
	lab.Must(t, g.Stop())
	device.Set(3, 1)
	g.Start()
	lab.Eventually(t, "the pump to stop again", func() bool { return device.Get(3) == 0 })
	if listed, err := g.CLI("alarms"); err != nil || !strings.Contains(listed, "boiler  overheat  critical") {
		t.Errorf("alarms: %v\n%s", err, listed)
	}

	link.Cut(false)
	cloud.AwaitOnline(true)
	var alarm rules.Alarm
	lab.Must(t, cloud.Call("alarm.ack", map[string]string{"device": "boiler", "type": "overheat"}).Decode(&alarm))
	refused := cloud.Call("alarm.ack", map[string]string{"device": "boiler", "type": "cold"}).Error
	if !alarm.Acknowledged || refused == nil || refused.Code != command.UnknownAlarm {
		t.Errorf("acknowledged %+v, refused %v", alarm, refused)
	}
	device.Set(1, 700)
	cloud.Await("the alarm to clear", func(r lab.Record) bool { return r.Values["state"].Text() == "cleared" })
	polls.AwaitAll(t, "boiler", "n", cloud.Records)
	var states []string
	seen := map[uint64]bool{}
	for _, r := range cloud.Records() {
		if r.Type == rules.AlarmEvent && !seen[r.Seq] {
			states = append(states, r.Values["state"].Text())
			seen[r.Seq] = true
		}
	}
	if got := strings.Join(states, " "); got != "created acknowledged cleared" || device.Writes() != 2 {
		t.Errorf("the alarm was %s, with %d writes", got, device.Writes())
	}
}

func TestAChainAnswersRequestsAndCanBeTraced(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	device.Set(1, 215, 60)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, interlockConfig, url, broker).Start()
	cloud.AwaitOnline(true)
	cloud.Await("a reading", func(r lab.Record) bool { return r.Type == "" })

	for range 2 { // a repeated id runs once
		r := cloud.Send(`{"id":"b1","method":"boost","params":{"device":"boiler","by":5}}`)
		if string(r.Result) != "65" || device.Get(2) != 65 {
			t.Errorf("answered %s with the setpoint at %d", r.JSON(), device.Get(2))
		}
	}
	for request, code := range map[string]command.Code{
		`{"id":"b2","method":"boost","params":{"device":"boiler","by":50}}`: command.InvalidValue,
		`{"id":"b3","method":"boost","params":{"device":"boiler"}}`:         command.Failed,
		`{"id":"b4","method":"boost","params":{"device":"kettle","by":1}}`:  command.UnknownDevice,
		`{"id":"b5","method":"bost"}`:                                       command.UnknownMethod,
	} {
		if r := cloud.Send(request); r.Error == nil || r.Error.Code != code || device.Writes() != 1 {
			t.Errorf("%s got %s after %d writes", request, r.JSON(), device.Writes())
		}
	}
	cloud.Await("the refused write's audit", func(r lab.Record) bool {
		return r.Values["caller"].Text() == "rule:boost.3" && r.Values["result"].Text() == "invalid_value"
	})

	trace := lab.Start(t, g.Command("trace", "boiler"))
	lab.Eventually(t, "a traced reading", func() bool {
		return strings.Contains(trace.Output(), "→ success  temp_f=70.7") &&
			strings.Contains(trace.Output(), "boiler  buffered {")
	})
	lab.Must(t, trace.Stop())
	var status json.RawMessage
	lab.Must(t, g.Call("status", nil, &status))
	if !strings.Contains(string(status), `"boost.3"`) {
		t.Errorf("status lacks the nodes: %s", status)
	}
}
