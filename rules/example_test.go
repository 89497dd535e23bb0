package rules_test

import (
	"fmt"
	"log/slog"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// buildCount reads `count: NAME`, a node that numbers the messages of each device.
func buildCount(b *rules.Builder, at conf.Node) rules.Step {
	var name string
	at.Decode(&name)
	b.Makes(at, name)
	return rules.StepFunc(func(node *rules.Node, msg *rules.Message) rules.Outcome {
		count := rules.PerDevice[int64](node, msg.DeviceState())
		*count++
		msg.Set(name, message.IntValue(*count))
		return rules.Passed
	})
}

func ExampleKind() {
	kinds := []rules.Kind{{Name: "count", Role: rules.Transforms, Build: buildCount}}
	config := conf.Parse("rules.yaml", []byte("main: [{count: serial}]"))
	program := rules.Compile(config.Root(), rules.Site{}, kinds)

	show := func(batch []*message.Message) {
		for _, m := range batch {
			fmt.Println(m.Device, m.Get("serial"))
		}
	}
	sim := rules.Simulate(program, rules.Host{Emit: show, Log: slog.Default()}, time.Now(), nil)
	defer sim.Close()
	for _, device := range []string{"boiler", "pump", "boiler"} {
		sim.Feed(message.NewEvent(message.Telemetry, device, message.Normal))
	}
	// Output:
	// boiler 1
	// pump 1
	// boiler 2
}
