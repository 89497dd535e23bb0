//go:build soak

package soak

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/internal/metrics"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

// checkData checks the uplinks that carry whole records against what the devices
// gave. The other uplinks and the history must then hold the same values as those.
func (r *run) checkData() {
	s := r.servers
	end := time.Now().UnixMilli()
	counts := r.counters.now()
	r.users.setVariable()
	awaitRecovery(r.t, end, s.cloud.Records)
	hub := s.hub.Consume("tidegate.lab.*")
	checkRecords(r.t, "mqtt", counts, s.cloud.Records)
	checkRecords(r.t, "grpc", counts, hub)
	checkRecords(r.t, "http", counts, s.web.all)
	checkThingsBoard(r.t, counts, s.cloud.Records(), s.tb)
	r.users.checkWrites(s.cloud.Records())

	want := valuesOf(s.cloud.Records()).before(end)
	checkSame(r.t, "grpc", want, func() valueSet { return valuesOf(hub()).before(end) })
	checkSame(r.t, "http", want, func() valueSet { return valuesOf(s.web.all()).before(end) })
	checkSame(r.t, "the shape", want, func() valueSet { return valuesOf(s.customer.all()).before(end) })
	checkSame(r.t, "sparkplug", want, func() valueSet { return s.scadaValues().before(end) })
	checkSame(r.t, "the history", want, func() valueSet { return valuesOf(r.users.history()).before(end) })
}

// awaitRecovery waits until each device that suffered faults has been read since they ended.
func awaitRecovery(t *testing.T, end int64, records func() []lab.Record) {
	for _, device := range append(slices.Collect(maps.Keys(marks)), "boiler", "meter") {
		lab.Eventually(t, "a fresh reading of "+device, func() bool {
			return slices.ContainsFunc(records(), func(r lab.Record) bool {
				return r.TS >= end && r.Device == device && (r.Values["rising"].Good() || r.Values["check"].Good())
			})
		})
	}
}

func awaitCounts(t *testing.T, uplink string, counts map[string]int64, records func() []lab.Record) {
	for device, count := range counts {
		lab.Eventually(t, "the last reading of "+device+" over "+uplink, func() bool {
			return slices.ContainsFunc(records(), func(r lab.Record) bool { return r.Device == device && r.Values["n"].Int() == count })
		})
	}
}

// checkRecords checks that each device's numbers arrive in order up to its
// count, that no sequence number is missing, and that no value is wrong.
func checkRecords(t *testing.T, uplink string, counts map[string]int64, records func() []lab.Record) {
	awaitCounts(t, uplink, counts, records)
	seen := map[lab.Identity]bool{}
	last := map[string]int64{}
	kinds := map[string]int{}
	all := records()
	for _, r := range all {
		if seen[r.Identity()] {
			continue
		}
		seen[r.Identity()] = true
		kinds[r.Type]++
		if r.Type == "dropped" {
			t.Errorf("%s: the gateway reports a loss: %v", uplink, r.Values)
		}
		if r.Type != "" {
			continue
		}
		if isWrong(r) {
			t.Errorf("%s: %s reports values that it never held: %v", uplink, r.Device, r.Values)
		}
		if n := r.Values["n"]; n.Good() {
			if n.Int() != last[r.Device]+1 {
				t.Errorf("%s: %s went from %d to %d", uplink, r.Device, last[r.Device], n.Int())
			}
			last[r.Device] = n.Int()
		}
		if rising := r.Values["rising"]; rising.Good() {
			if int64(rising.Float()) < last[r.Device] {
				t.Errorf("%s: %s fell from %d to %v at seq %d", uplink, r.Device, last[r.Device], rising, r.Seq)
			}
			last[r.Device] = int64(rising.Float())
		}
	}
	checkSequence(t, uplink, all)
	t.Logf("%s: %d messages, by type %v; the last numbers were %v", uplink, len(seen), kinds, last)
}

// checkSequence checks that no number is missing between two readings of a start. Alarms
// have another epoch and share the numbers. The newest messages may still be on their way.
func checkSequence(t *testing.T, uplink string, records []lab.Record) {
	const underWay = 100
	numbers := map[uint64]bool{}
	readings := map[string][]uint64{}
	var newest uint64
	for _, r := range records {
		numbers[r.Seq] = true
		if r.Values["n"].Good() {
			readings[r.Epoch] = append(readings[r.Epoch], r.Seq)
			newest = max(newest, r.Seq)
		}
	}
	for epoch, seqs := range readings {
		last := min(slices.Max(seqs), newest-underWay)
		for seq := slices.Min(seqs); seq <= last; seq++ {
			if !numbers[seq] {
				t.Fatalf("%s: seq %d of epoch %s is missing", uplink, seq, epoch)
			}
		}
	}
	if len(readings) != 2 {
		t.Errorf("%s: the readings have %d epochs, and only the update should have started a new one", uplink, len(readings))
	}
}

func isWrong(r lab.Record) bool {
	if mark := r.Values["mark"]; mark.Good() {
		return mark.Float() != marks[r.Device]
	}
	check := r.Values["check"]
	return check.Good() && uint16(check.Int()) != ^uint16(r.Values["temp"].Int())
}

// value is a good number in a reading.
type value struct {
	device, point string
	ts            int64
	number        float64
}

// valueSet holds the values of the points that say whether a reading is right.
type valueSet map[value]bool

func (s valueSet) add(v value) {
	if slices.Contains([]string{"n", "temp", "check", "rising", "mark"}, v.point) {
		s[v] = true
	}
}

func (s valueSet) before(end int64) valueSet {
	maps.DeleteFunc(s, func(v value, _ bool) bool { return v.ts >= end })
	return s
}

func (s valueSet) without(other valueSet) (left []value) {
	for v := range s {
		if !other[v] {
			left = append(left, v)
		}
	}
	return left
}

func valuesOf(records []lab.Record) valueSet {
	values := valueSet{}
	for _, r := range records {
		for point, v := range r.Values {
			if r.Type == "" && v.Good() {
				values.add(value{r.Device, point, r.TS, v.Float()})
			}
		}
	}
	return values
}

// checkSame waits until a place has all the values that are wanted, and checks that it has no others.
func checkSame(t *testing.T, place string, want valueSet, values func() valueSet) {
	got := values()
	t.Logf("%s: %d values", place, len(got))
	for deadline := time.Now().Add(lab.Patience); len(want.without(got)) > 0 && time.Now().Before(deadline); got = values() {
		time.Sleep(time.Second)
	}
	if missing := want.without(got); len(missing) > 0 {
		t.Errorf("%s lacks %d of %d values, such as %+v", place, len(missing), len(want), missing[:min(5, len(missing))])
	}
	if extra := got.without(want); len(extra) > 0 {
		t.Errorf("%s has %d values that were never read, such as %+v", place, len(extra), extra[:min(5, len(extra))])
	}
}

// checkCgroup checks that the kernel has killed nothing for want of memory, not even a script's process, which is started again.
func checkCgroup(t *testing.T) {
	if *cgroup == "" {
		return
	}
	events, err := os.ReadFile(filepath.Join(*cgroup, "memory.events"))
	if os.IsNotExist(err) {
		events, err = os.ReadFile(filepath.Join(*cgroup, "memory.oom_control")) // version 1 of cgroups
	}
	lab.Must(t, err)
	if !strings.Contains(string(events), "\noom_kill 0\n") {
		t.Errorf("the cgroup ran out of memory:\n%s", events)
	}
}

// checkThingsBoard checks that the server holds a value for each millisecond
// that has a reading, which is as much as it can keep.
func checkThingsBoard(t *testing.T, counts map[string]int64, records []lab.Record, tb *tbsim.Server) {
	for device, count := range counts {
		var series map[int64]any
		lab.Eventually(t, "the last readings at ThingsBoard", func() bool {
			d := tb.Device(device)
			n, _ := d.Latest("n").(int64)
			series = d.Series["n"]
			return n >= count
		})
		for _, r := range records {
			if n := r.Values["n"]; r.Device == device && n.Good() && n.Int() <= count && series[r.TS] == nil {
				t.Fatalf("ThingsBoard lacks reading %v of %s", n, device)
			}
		}
	}
	if faults := tb.Faults(); len(faults) > 0 {
		t.Errorf("ThingsBoard saw %d faults, the first: %s", len(faults), faults[0])
	}
}

// checkFlat compares the median after the second fifth of the run, when all has warmed up, with that after the last.
// The slack covers how much the counts wander in a healthy run. A leak at each reload or fault adds hundreds.
func checkFlat(t *testing.T, fifths [5][]metrics.Process) {
	for _, c := range []struct {
		name  string
		of    func(metrics.Process) float64
		slack float64
	}{
		{"RSS in MiB", func(p metrics.Process) float64 { return float64(p.RSS) / (1 << 20) }, 3},
		{"goroutines", func(p metrics.Process) float64 { return float64(p.Goroutines) }, 20},
		{"descriptors", func(p metrics.Process) float64 { return float64(p.OpenFiles) }, 10},
	} {
		var medians []float64
		for _, samples := range fifths {
			var values []float64
			for _, p := range samples {
				values = append(values, c.of(p))
			}
			slices.Sort(values)
			medians = append(medians, values[len(values)/2])
		}
		line := fmt.Sprintf("%s, by fifths of the run: %.1f", c.name, medians)
		t.Log(line)
		if medians[4] > medians[1]+c.slack {
			t.Errorf("%s grows", c.name)
		}
	}
}
