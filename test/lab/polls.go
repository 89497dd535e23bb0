package lab

import (
	"slices"
	"sync/atomic"
	"testing"

	"tidegate/sim/modbussim"
)

// Polls numbers the reads of a simulated device from 1, so that a lost reading shows as a gap.
type Polls struct{ atomic.Int64 }

// CountPolls makes the register at address hold the number of each read. Call it before the first.
func CountPolls(device *modbussim.Device, address uint16) *Polls {
	p := &Polls{}
	device.OnRead = func() { device.Set(address, uint16(p.Add(1))) }
	return p
}

// AwaitMore waits for n more reads.
func (p *Polls) AwaitMore(t testing.TB, n int64) {
	t.Helper()
	want := p.Load() + n
	Eventually(t, "more polls", func() bool { return p.Load() >= want })
}

// AwaitAll waits for the latest read to be delivered. It then checks that each
// one before it has been too, first deliveries in order, under an identity of its own.
func (p *Polls) AwaitAll(t testing.TB, device, point string, records func() []Record) {
	t.Helper()
	last := p.Load()
	Eventually(t, "the latest poll to arrive", func() bool {
		return slices.ContainsFunc(records(), func(r Record) bool { return r.Device == device && r.Values[point].Int() >= last })
	})
	seen := map[uint64]int64{}
	want := int64(1)
	for _, r := range records() {
		if r.Device != device || r.Type != "" {
			continue
		}
		n := r.Values[point].Int()
		if earlier, repeat := seen[r.Seq]; repeat {
			if earlier != n {
				t.Fatalf("seq %d was used for polls %d and %d", r.Seq, earlier, n)
			}
			continue
		}
		if n != want {
			t.Fatalf("poll %d of %s arrived where %d was due", n, device, want)
		}
		seen[r.Seq] = n
		want++
	}
}
