package rules

import (
	"testing"

	"tidegate/internal/message"
)

func TestADeadbandRemovesNoAmountThatItDoesNotList(t *testing.T) {
	for _, c := range []struct{ nodes, value, want string }{
		{"{on_change: {}}", "n_delta", "2 2 0 2"},
		{"{deadband: {by: 5}}", "n_delta", "2 2 0 2"},
		{"{deadband: {by: 5, whole: true}}", "n_delta", "2 2 0 2"},
		{"{compute: {cost: n_delta * 3}}, {keep: cost}, {on_change: {}}", "cost", "6 6 0 6"},
		{"{compute: {flowing: n_delta > 0}}, {keep: flowing}, {on_change: {}}", "flowing", "true false true"},
		{"{on_change: {points: [n_delta]}}", "n_delta", "2 0 2"},
	} {
		l := newLife(mustCompile(t, "main: [{delta: {point: n}}, {keep: n_delta}, "+c.nodes+"]", polled("a")))
		for _, n := range []int{100, 102, 104, 104, 104, 106} {
			l.read("a", n, 0)
		}
		if got := l.values(message.Telemetry, c.value); got != c.want {
			t.Errorf("%s let %q through, want %q", c.nodes, got, c.want)
		}
	}
}

func TestADeadbandRemovesNoAmountOfADevice(t *testing.T) {
	site := polled("a")
	site.Devices[0].Amounts = []string{"n"}
	l := newLife(mustCompile(t, "main: [{on_change: {}}]", site))
	l.read("a", 7, 20)
	l.read("a", 7, 20)
	expect(t, l.values(message.Telemetry, "n"), "7 7")
	expect(t, l.values(message.Telemetry, "temp"), "20 null")
}
