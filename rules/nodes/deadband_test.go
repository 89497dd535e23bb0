package nodes

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// observedDeadband lets a test reach the node that runs it.
type observedDeadband struct {
	*deadband
	node *rules.Node
}

func (o *observedDeadband) Start(node *rules.Node) {
	o.node = node
	o.deadband.Start(node)
}

func keyed(device string, from, keys int) *message.Message {
	fields := make([]message.Field, keys)
	for i := range fields {
		fields[i] = message.IntField(fmt.Sprint("key", from+i), 1)
	}
	return message.NewEvent(message.Telemetry, device, message.Normal, fields...)
}

func TestOnChangeHasOneBoundForAllItsDevices(t *testing.T) {
	observed := &observedDeadband{}
	build := func(b *rules.Builder, at conf.Node) rules.Step {
		observed.deadband = buildOnChange(b, at).(*deadband)
		return observed
	}
	doc := conf.Parse("rules.yaml", []byte("main: [{on_change: {}}]"))
	program := rules.Compile(doc.Root(), rules.Site{}, []rules.Kind{{Name: "on_change", Role: rules.Filters, Build: build}})
	if err := doc.Err(); err != nil {
		t.Fatal(err)
	}
	passed := 0
	host := rules.Host{Log: slog.New(slog.DiscardHandler), Emit: func(batch []*message.Message) { passed += len(batch) }}
	sim := rules.Simulate(program, host, time.Now(), nil)
	defer sim.Close()

	const messages, keys, devices = 1500, 100, 300
	for i := range messages {
		sim.Feed(keyed(fmt.Sprint(i%devices), i*keys, keys))
		sim.Feed(keyed("steady", 0, 2))
	}
	remembered := 0
	for i := range devices {
		for _, s := range rules.PerDevice[[2]watched](observed.node, observed.node.Device(fmt.Sprint(i))) {
			remembered += len(s.samples) + len(s.others)
		}
	}
	if remembered == 0 || remembered*nameBytes > maxWatchedBytes {
		t.Errorf("it remembers %d values", remembered)
	}
	if passed != messages+1 {
		t.Errorf("it passed %d messages, want %d", passed, messages+1)
	}
}
