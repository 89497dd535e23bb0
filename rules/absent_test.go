package rules

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
)

const foundChain = "main: [{total: {point: n, of: value}}, {delta: {point: n}}]"

// visitOnce has devices with new ids each send a reading and go offline, ten in a second.
func (l *life) visitOnce(from, to int) {
	for i := from; i < to; i++ {
		name := fmt.Sprint("a/", i)
		l.pass(100 * time.Millisecond)
		l.Feed(reading(name, 5, 0))
		l.Feed(message.NewEvent(message.Offline, name, message.Normal))
	}
}

func (l *life) devicesDropped() (count int) {
	for _, m := range l.emitted {
		if m.Schema.Type == "state_dropped" {
			count += int(m.Get("count").Int())
		}
	}
	return count
}

func TestIDsThatKeepChangingDoNotFillTheStore(t *testing.T) {
	const visitors = 2 * maxAbsent
	l := newLife(mustCompile(t, foundChain, polled("a")))
	l.read("a", 7, 0)
	l.read("a/quiet", 7, 0)
	l.visitOnce(0, visitors)
	totals := len(l.store.Keys(namedOwner))
	if totals > maxAbsent+2*sweepAbove || len(l.store.Keys(nodeOwner)) != totals {
		t.Errorf("%d totals and %d deltas are stored", totals, len(l.store.Keys(nodeOwner)))
	}
	if want := visitors + 2 - totals; l.devicesDropped() != want {
		t.Errorf("%d devices were reported, of %d that were dropped", l.devicesDropped(), want)
	}
	l.crash()
	for device, want := range map[string]string{"a": "8", "a/quiet": "8", "a/0": "1", "a/15000": "6"} {
		l.read(device, 1, 0)
		expect(t, device+" "+l.last("n_total"), device+" "+want)
	}
}

func TestALargeSiteKeepsItsTotalsWhileItIsHeardAgainAfterARestart(t *testing.T) {
	const devices = maxAbsent + 2*sweepAbove
	l := newLife(mustCompile(t, foundChain, polled("a")))
	for range 2 {
		for i := range devices {
			l.Feed(reading(fmt.Sprint("a/", i), 5, 0))
		}
		l.crash()
	}
	if l.devicesDropped() != 0 {
		t.Errorf("%d devices were dropped", l.devicesDropped())
	}
	l.pass(absentAfter)
	l.visitOnce(devices, devices+1)
	if l.devicesDropped() < devices-maxAbsent {
		t.Errorf("only %d devices were dropped, although none was heard again", l.devicesDropped())
	}
}

func TestTheAlarmsOfDroppedDevicesAreCleared(t *testing.T) {
	const visitors = maxAbsent + 2*sweepAbove
	l := newLife(mustCompile(t, "main: [{stale: {after: 1s}}]", polled("a")))
	l.visitOnce(0, visitors)
	changes := l.values(AlarmEvent, "state")
	raised := strings.Count(changes, "created")
	cleared := strings.Count(changes, "cleared")
	if cleared == 0 || cleared != l.devicesDropped() {
		t.Errorf("%d alarms were cleared for %d dropped devices", cleared, l.devicesDropped())
	}
	l.crash()
	if len(l.Alarms()) != raised-cleared {
		t.Errorf("%d alarms stand, and the cloud has heard of %d", len(l.Alarms()), raised-cleared)
	}
}
