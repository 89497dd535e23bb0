//go:build faults

package faults

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/buffer"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// newOutage is a plant in an outage, on a card. It commits so often that the write-ahead file is folded every 0.3 s,
// and its cap keeps that file at its smallest.
func newOutage(t *testing.T) (*plant, card) {
	c := newCard(t)
	p := newPlant(t, filepath.Join(c.dir, "state"), "buffer: {sync: 15ms, max_size: 1MiB}")
	p.sink.setDown(true)
	return p, c
}

// cutAfter cuts the power of a run, once it has made that many commits or more.
func (p *plant) cutAfter(c card, commits int) {
	first := uint64(len(p.owed)) << runBits
	last := p.written(first + p.buffered())
	for range commits {
		last = p.written(last)
	}
	p.written(last)
	p.Kill()
	c.cut(p.t)
	p.ClearTmpfs()
	p.owed = append(p.owed, last-first)
}

// deliverBacklog lets the backlog go, so that the next runs stay under the cap.
func (p *plant) deliverBacklog() {
	p.drain()
	lab.Eventually(p.t, "what was owed to arrive", func() bool {
		var stats buffer.Stats
		return p.Call("buffer", nil, &stats) == nil && stats.Messages < 10
	})
	p.owed = append(p.owed, p.buffered())
	lab.Must(p.t, p.Stop())
	p.sink.setDown(true)
}

// wantNothingLost drains the plant, and checks too that it reported no loss.
func (p *plant) wantNothingLost() {
	p.drain()
	if p.missing() > 0 {
		p.t.Error("messages were lost")
	}
	for _, r := range p.sink.received() {
		if r.Type == message.Dropped || r.Type == "storage" {
			p.t.Errorf("the gateway reported %s: %v", r.Type, r.Values)
		}
	}
}

func TestPowerCutsAtAnyPointOfARoundLoseNothingThatWasCommitted(t *testing.T) {
	p, c := newOutage(t)
	r := rand.New(rand.NewPCG(3, 1))
	for i := range times(20) {
		p.Start()
		p.cutAfter(c, 10+r.IntN(25))
		if i%3 == 2 {
			p.deliverBacklog()
		}
	}
	p.wantNothingLost()
}

func TestTheCommandsReadAWriteAheadFileOnACardThatWasCut(t *testing.T) {
	p, c := newOutage(t)
	p.Start()
	p.cutAfter(c, 20)
	run(t, "mount", "-o", "remount,ro", c.dir)
	output, err := p.CLI("buffer", "export", "--state-dir", p.StateDir)
	if lines := strings.Count(output, `"seq":`); err != nil || uint64(lines) < p.owed[0] {
		t.Errorf("exported %d messages of %d: %v", lines, p.owed[0], err)
	}
	if output, err := p.CLI("buffer"); err != nil || !strings.Contains(output, "waiting") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestAnEarlierReleaseDeliversWhatAPowerCutLeft(t *testing.T) {
	earlier := os.Getenv("TIDEGATE_EARLIER")
	if earlier == "" {
		t.Skip("TIDEGATE_EARLIER does not name the tidegate of an earlier release")
	}
	p, c := newOutage(t)
	for i := range 4 {
		p.Program = ""
		p.Start()
		p.cutAfter(c, 15+4*i)
		p.Program = earlier
		p.deliverBacklog()
	}
	p.wantNothingLost()
}
