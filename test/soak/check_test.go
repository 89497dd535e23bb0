//go:build soak

package soak

import (
	"fmt"
	"slices"
	"testing"

	"tidegate/internal/metrics"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

// checkRecords checks that each device's numbers arrive in order up to its
// count, that no sequence number is missing, and that no value is wrong.
func checkRecords(t *testing.T, uplink string, counts map[string]int64, records func() []lab.Record) {
	lab.Eventually(t, "the last readings over "+uplink, func() bool {
		all := records()
		for device, count := range counts {
			if !slices.ContainsFunc(all, func(r lab.Record) bool { return r.Device == device && r.Values["n"].Int() == count }) {
				return false
			}
		}
		return true
	})
	seen := map[uint64]bool{}
	last := map[string]int64{}
	kinds := map[string]int{}
	var newest uint64
	for _, r := range records() {
		if seen[r.Seq] {
			continue
		}
		seen[r.Seq] = true
		kinds[r.Type]++
		n := r.Values["n"]
		temp := r.Values["temp"]
		check := r.Values["check"]
		switch {
		case r.Type == "dropped":
			t.Errorf("%s: the gateway reports a loss: %v", uplink, r.Values)
		case check.Good() && uint16(check.Int()) != ^uint16(temp.Int()):
			t.Errorf("%s: %s reports values that it never held: %v", uplink, r.Device, r.Values)
		case r.Type == "" && n.Good():
			if n.Int() != last[r.Device]+1 {
				t.Errorf("%s: %s went from %d to %d", uplink, r.Device, last[r.Device], n.Int())
			}
			last[r.Device] = n.Int()
			newest = r.Seq
		}
	}
	for seq := records()[0].Seq; seq < newest-100; seq++ {
		if !seen[seq] {
			t.Fatalf("%s: seq %d is missing", uplink, seq)
		}
	}
	t.Logf("%s: messages by type: %v", uplink, kinds)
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

// checkFlat compares the median of the second fifth of the run, when all has warmed up, with that of the last.
func checkFlat(t *testing.T, samples []metrics.Process) {
	for _, c := range []struct {
		name  string
		of    func(metrics.Process) float64
		slack float64
	}{
		{"RSS in MiB", func(p metrics.Process) float64 { return float64(p.RSS) / (1 << 20) }, 3},
		{"goroutines", func(p metrics.Process) float64 { return float64(p.Goroutines) }, 10},
		{"descriptors", func(p metrics.Process) float64 { return float64(p.OpenFiles) }, 3},
	} {
		var medians []float64
		for fifth := range 5 {
			var values []float64
			for _, p := range samples[fifth*len(samples)/5 : (fifth+1)*len(samples)/5] {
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
