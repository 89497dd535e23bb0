//go:build faults

package faults

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tidegate/buffer"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// updatedPlant is a plant whose daemon has a process group, so that a power cut ends its children too.
type updatedPlant struct {
	*plant
	owedPolls [][2]int64 // ranges of the meter's polls that must arrive
}

func (p *updatedPlant) supervise() {
	if p.Process == nil || p.Exited() {
		cmd := p.Command("run")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		p.Process = lab.Start(p.t, cmd)
	}
}

// awaitVersion returns the version that runs once no update is under way, and sees it poll.
func (p *updatedPlant) awaitVersion() (version string) {
	lab.Eventually(p.t, "a version that stays", func() bool {
		p.supervise()
		running, u := p.UpdateState()
		version = running
		return running != "" && u.HasEnded()
	})
	p.meter.AwaitMore(p.t, 3)
	return version
}

// newestPoll is the last poll of the meter that the server has or that the buffer's files hold.
func (p *updatedPlant) newestPoll() (newest int64) {
	for _, r := range p.sink.received() {
		if r.Type == "" && r.Device == "meter" {
			newest = max(newest, r.Values["n"].Int())
		}
	}
	view, err := buffer.Inspect(p.StateDir)
	if err != nil {
		return newest
	}
	_, _ = view.Each(false, func(m *message.Message) error {
		if slot, ok := m.Schema.Slot("n"); ok && m.Device == "meter" && slot < len(m.Values) {
			newest = max(newest, m.Values[slot].Int())
		}
		return nil
	})
	return newest
}

func TestUpdatesCutShortAtAnyMomentLeaveAWorkingVersion(t *testing.T) {
	c := newCardOf(t, "256M")
	publisher := lab.NewPublisher(t)
	settings := fmt.Sprintf("buffer: {sync: 100ms, max_size: 16MiB}\nupdate: {keys: [%s], trial: 2s}", publisher.Key)
	p := &updatedPlant{plant: newPlant(t, filepath.Join(c.dir, "state"), settings)}
	p.Program = lab.Packaged(t)
	works := []string{"1.1.0+works", "1.2.0+works"}
	bad := []string{"1.3.0+crash", "1.3.0+hangs", "1.3.0+picky", "tampered"}
	files := map[string]string{"tampered": publisher.Release("1.4.0+works")}
	lab.Must(t, os.Truncate(files["tampered"], 5<<20))
	for _, version := range slices.Concat(bad[:3], works) {
		files[version] = publisher.Release(version)
	}
	// A cut comes a random time after one of these is logged, so that every step is hit however fast the machine is.
	steps := []struct {
		logged string
		within time.Duration
	}{
		{"", 300 * time.Millisecond},
		{"status=checking", 800 * time.Millisecond},
		{"msg=stopping", 300 * time.Millisecond},
		{"on_trial", 1200 * time.Millisecond},
		{"accepted", 50 * time.Millisecond},
	}
	r := rand.New(rand.NewPCG(3, 3))
	counts := map[string]int{}
	running := p.awaitVersion()
	for round := range times(100) {
		offered := works[0]
		if running == offered {
			offered = works[1]
		}
		if r.IntN(3) == 0 {
			offered = bad[r.IntN(len(bad))]
		}
		step := steps[r.IntN(len(steps))]
		powerCut := r.IntN(2) == 0
		p.sink.setDown(r.IntN(2) == 0)

		// A commit that is seen may not be synced yet, but one that has been followed by another is.
		first := p.meter.Load() + 1
		var synced, seen int64
		look := func() {
			if newest := p.newestPoll(); newest > seen {
				synced = seen
				seen = newest
			}
		}
		start := len(p.Output())
		command := lab.Start(t, p.Command("update", files[offered], "--allow-older", "--wait"))
		lab.Eventually(t, "the step "+step.logged, func() bool {
			look()
			output := p.Output()[start:]
			stuck := strings.HasSuffix(offered, "hangs") && strings.Contains(output, "msg=stopping")
			return strings.Contains(output, step.logged) || stuck || command.Exited() || p.Exited()
		})
		time.Sleep(time.Duration(r.Int64N(int64(step.within))))
		look()
		accepted := strings.Contains(p.Output()[start:], offered+" accepted")
		if !p.Exited() {
			_ = syscall.Kill(-p.Pid, syscall.SIGKILL)
		}
		p.Kill()
		command.Kill()
		last := p.newestPoll()
		if powerCut {
			last = synced
			c.cut(t)
			lab.Must(t, os.MkdirAll(filepath.Join(p.Dir, "tidegate-any"), 0o700)) // a clean stop leaves nothing there
			p.ClearTmpfs()
		}
		p.owedPolls = append(p.owedPolls, [2]int64{first, last})

		before := running
		running = p.awaitVersion()
		mayRun := running == before && !accepted || running == offered && strings.HasSuffix(offered, "works")
		if !mayRun {
			t.Fatalf("round %d: %s runs, after %s was offered to %s and cut after %q",
				round, running, offered, before, step.logged)
		}
		counts[fmt.Sprintf("power cut %v, updated %v", powerCut, running != before)]++
	}
	t.Log(counts)
	p.wantOwedPolls()
}

func (p *updatedPlant) wantOwedPolls() {
	p.sink.setDown(false)
	newest := p.meter.Load()
	arrived := map[int64]bool{}
	lab.Eventually(p.t, "the backlog to drain", func() bool {
		for _, r := range p.sink.received() {
			if r.Type == "" && r.Device == "meter" {
				arrived[r.Values["n"].Int()] = true
			}
		}
		return arrived[newest]
	})
	owed := 0
	for round, polls := range p.owedPolls {
		for n := polls[0]; n <= polls[1]; n++ {
			owed++
			if !arrived[n] {
				p.t.Errorf("round %d lost poll %d of %v", round, n, polls)
			}
		}
	}
	if owed == 0 {
		p.t.Error("no poll was owed, so the test shows nothing")
	}
	p.t.Logf("%d polls were owed", owed)
}
