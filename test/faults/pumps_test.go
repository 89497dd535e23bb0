//go:build faults

package faults

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"tidegate/test/lab"
)

// The pump station's addresses.
const (
	sensor  = 0
	trip1   = 10
	trip2   = 11
	noValue = 0xFFFF
)

func (s *site) wantRefused(why string, args ...string) {
	s.t.Helper()
	if output, err := s.CLI(args...); err == nil || !strings.Contains(output, why) {
		s.t.Fatalf("%v printed %q, want a refusal with %q", args, output, why)
	}
}

// wantOnlyStops lets the equipment be polled for a while, and fails if anything has been switched on.
func (e *equipment) wantOnlyStops() {
	e.t.Helper()
	before := e.reads.Load()
	lab.Eventually(e.t, "more polls", func() bool { return e.reads.Load() >= before+15 })
	e.mu.Lock()
	defer e.mu.Unlock()
	if slices.ContainsFunc(e.writes, func(write string) bool { return !strings.HasSuffix(write, "=0") }) {
		e.t.Fatalf("the device was written %q", e.writes)
	}
	e.writes = nil
}

func TestThePumpStationMakesNoUnintendedWrite(t *testing.T) {
	t.Parallel()
	s := newSite(t, "pump-station.yaml")
	s.replace("    chain:", "    poll: 50ms\n    chain:")
	well := s.device("192.0.2.10:502")
	panel := s.device("192.0.2.11:502")
	well.Set(sensor, 300)
	panel.Set(sensor, 300)
	s.start()
	s.wantNoWrites()
	s.wantRefused(`station.mode is "stop"`, "write", "panel", "pump1", "true")

	t.Log("a pump runs on through a kill and a power cut")
	s.cli("write", "station", "mode", "auto")
	s.cutPower()
	panel.awaitWrites("coil 0=1")
	s.crash()
	s.wantNoWrites()
	s.cutPower()
	s.wantNoWrites()
	s.wantRefused("panel.pump1 is true", "write", "panel", "pump2", "true")

	t.Log("the standby pump takes over, and stops at the level that was set before a power cut")
	s.cli("write", "station", "stop_level", "70")
	s.cutPower()
	panel.SetBit(trip1, true)
	panel.awaitWrites("coil 0=0", "coil 1=1")
	s.awaitAlarms("panel pump1-tripped")
	panel.Set(sensor, 700)
	panel.awaitWrites("coil 1=0")
	panel.SetBit(trip1, false)
	s.awaitAlarms()

	t.Log("both pumps rest through a kill and a power cut")
	panel.Set(sensor, 300)
	s.wantNoWrites()
	s.crash()
	s.wantNoWrites()
	s.cutPower()
	s.wantNoWrites()
	s.wantRefused("must stay off", "write", "panel", "pump1", "true")

	t.Log("a refused start is tried again")
	panel.SetBit(trip2, true)
	s.awaitAlarms("panel pump2-tripped")
	panel.refusing.Store(true)
	s.replace("min_off: 3m", "min_off: 1ms")
	s.save()
	s.cli("reload")
	panel.awaitRefusal()
	panel.refusing.Store(false)
	panel.awaitWrites("coil 0=1")

	t.Log("a dead sensor in the tank stops the pump")
	panel.Set(sensor, noValue)
	panel.awaitWrites("coil 0=0")
	s.wantNoWrites()
	panel.Set(sensor, 300)
	panel.awaitWrites("coil 0=1")

	t.Log("a dry well stops it, though the panel refuses at first")
	panel.refusing.Store(true)
	well.Set(sensor, 90)
	panel.awaitRefusal()
	panel.refusing.Store(false)
	panel.awaitWrites("coil 0=0")
	s.awaitAlarms("panel pump2-tripped", "well well-dry")
	s.cutPower()
	panel.wantOnlyStops() // the well may be read before the pumps are known to be off
	s.wantNoWrites()
	s.awaitAlarms("panel pump2-tripped", "well well-dry")
	s.wantRefused("well.depth is 0.9", "write", "panel", "pump1", "true")
	well.Set(sensor, 300)
	panel.awaitWrites("coil 0=1")

	t.Log("so does a well that falls silent")
	well.Silence(true)
	panel.awaitWrites("coil 0=0")
	s.awaitAlarms("panel pump2-tripped", "well stale")
	s.wantNoWrites()
	s.wantHoursToRise("hours1")
}

// wantHoursToRise checks that the cloud has seen a pump's hours above 0, and never saw them fall.
func (s *site) wantHoursToRise(name string) {
	records := slices.DeleteFunc(slices.Clone(s.sink.received()), func(r lab.Record) bool { return !r.Values[name].Good() })
	slices.SortStableFunc(records, func(a, b lab.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	hours := 0.0
	for _, r := range records {
		if r.Values[name].Float() < hours {
			s.t.Errorf("%s fell from %v to %v", name, hours, r.Values[name])
		}
		hours = r.Values[name].Float()
	}
	if hours == 0 {
		s.t.Errorf("%s never rose", name)
	}
}
