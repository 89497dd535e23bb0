package trial_test

import (
	"testing"

	"tidegate/edge/config"
	"tidegate/edge/trial"
	"tidegate/internal/message"
	"tidegate/rules"
)

func program(t *testing.T, nodes string) *rules.Program {
	t.Helper()
	c, err := config.Parse("site.yaml", []byte(`
devices: {meter: {modbus: {url: "tcp://192.0.2.1"}, points: {kw: {holding: 0}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://a.example"}}, scada: {mqtt: {url: "mqtt://b.example"}}}
rules: {main: [`+nodes+`]}`), config.Whole)
	if err != nil {
		t.Fatal(err)
	}
	return c.Rules
}

func TestQuietRulesAreToldFromRulesThatDropReadings(t *testing.T) {
	const deadband = `{deadband: {by: 5, heartbeat: 0s}}`
	for _, c := range []struct {
		before, after    string
		blocked, starved bool
	}{
		{"", `{filter: kw < 0}`, true, true},
		{deadband, deadband + `, {filter: kw < 0}`, true, true},
		{"", `{uplinks: [scada]}`, false, true},
		{"", `{script: {filter: "return false"}}`, true, true},
		{"", deadband, false, false},
		{"", `{throttle: 1h}`, false, false},
		{"", `{window: {every: 15m, points: {kw: mean}}}`, false, false},
		{`{filter: kw > 100}`, `{filter: kw > 200}`, false, false},
	} {
		flow := trial.NewFlow(program(t, c.before), program(t, c.after))
		flow.Entered(message.NewEvent(message.Telemetry, "meter", message.Normal, message.IntField("kw", 7)))
		flow.Rehearse()
		blocked := flow.Blocked("meter")
		starved := flow.Starved("cloud", []string{"meter"})
		if blocked != c.blocked || starved != c.starved {
			t.Errorf("from [%s] to [%s]: blocked %v, starved %v", c.before, c.after, blocked, starved)
		}
	}
}

func TestAReadingThatGetsThroughOutweighsARehearsal(t *testing.T) {
	flow := trial.NewFlow(program(t, ""), program(t, `{filter: kw > 10}`))
	flow.Entered(message.NewEvent(message.Telemetry, "meter", message.Normal, message.IntField("kw", 7)))
	flow.Rehearse()
	if !flow.Blocked("meter") || !flow.Silent() {
		t.Fatal("a reading that the filter stops does not count as stopped")
	}
	later := message.NewEvent(message.Telemetry, "meter", message.Normal, message.IntField("kw", 11))
	later.Seq = 42
	flow.Left([]*message.Message{later})
	if flow.Blocked("meter") || flow.Silent() || flow.First("cloud", message.Normal) != 42 {
		t.Error("a reading that passed was not noticed")
	}
}
