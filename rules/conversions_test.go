//go:build !slim

package rules

import (
	"testing"

	"tidegate/internal/message"
)

func TestAValueThatAScriptFailedToConvertIsNotCounted(t *testing.T) {
	l := newLife(mustCompile(t, `main:
- script: {timeout: 1s, transform: "if (msg.temp) throw 'odd'; msg.n = msg.n / 10; return {msg: msg};"}
- total: {point: n, of: value}`, polled("a")))
	defer func() { l.Close() }()
	l.read("a", 30, 1)
	l.read("a", 50, 0)
	expect(t, l.last("n_total"), "5")
}

func TestWhatAScriptConvertsIsKnownAfterARestart(t *testing.T) {
	l := newLife(mustCompile(t, `main:
- script: {timeout: 1s, transform: "if (msg.temp) throw 'odd'; msg.n = msg.n / 10; return {msg: msg};"}
- alarm: {type: low, when: n < 10}`, polled("a")))
	defer func() { l.Close() }()
	l.read("a", 50, 0)
	l.Close()
	l.crash()
	l.read("a", 50, 1)
	expect(t, l.values(AlarmEvent, "state"), "created")
	if n := l.emitted[len(l.emitted)-1].Get("n"); n.Kind() != message.Bad {
		t.Errorf("n was sent as %v", n)
	}
}
