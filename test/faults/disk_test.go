//go:build faults

package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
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

func run(t testing.TB, program string, args ...string) {
	t.Helper()
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v; this test needs root\n%s", program, err, output)
	}
}

func mountPoint(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return dir
}

// card is ext4 on a loop device. Its file holds only what has been written out, so a copy is the card after a cut.
type card struct{ image, dir string }

func newCard(t *testing.T) card { return newCardOf(t, "32M") }

func newCardOf(t *testing.T, size string) card {
	c := card{newImage(t, size), mountPoint(t)}
	c.mount(t)
	return c
}

// newImage makes a file that holds an empty ext4.
func newImage(t testing.TB, size string) (path string) {
	path = filepath.Join(t.TempDir(), "card.img")
	run(t, "mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", path, size)
	return path
}

func (c card) mount(t *testing.T) { run(t, "mount", "-o", "loop,commit=600", c.image, c.dir) }

func (c card) cut(t *testing.T) {
	run(t, "cp", "--sparse=always", c.image, c.image+".cut")
	// The children of a killed daemon may take a moment to end.
	lab.Eventually(t, "the card to be free", func() bool { return syscall.Unmount(c.dir, 0) == nil })
	lab.Must(t, os.Rename(c.image+".cut", c.image))
	c.mount(t)
}

// written waits until the files hold a normal message past seq, and returns the last.
func (p *plant) written(seq uint64) (last uint64) {
	lab.Eventually(p.t, "a commit", func() bool {
		view, err := buffer.Inspect(p.StateDir)
		lab.Must(p.t, err)
		_, _ = view.Each(false, func(m *message.Message) error {
			if m.Lane == message.Normal {
				last = max(last, m.Seq)
			}
			return nil
		})
		return last > seq
	})
	return last
}

// cutPower returns the plant once it has delivered all that it has, and the worst window of loss.
func cutPower(t *testing.T, cuts int) (_ *plant, window time.Duration) {
	c := newCard(t)
	p := newPlant(t, filepath.Join(c.dir, "state"), "buffer: {sync: 100ms}"+statefulRules)
	var cutAt []time.Time
	acknowledged := false
	for i := range uint64(cuts) {
		p.sink.setDown(i%4 != 3)
		p.Start()
		if acknowledged && p.alarm() != "acknowledged" {
			t.Errorf("after cut %d the alarm is %s", i, p.alarm())
		}
		p.heat(i%3 != 2)
		p.meter.AwaitMore(t, 3)
		if i%4 == 3 {
			p.awaitAgreement()
		}
		p.sink.setDown(true)
		// Commits come one after another, so the start of one shows that the one before has ended.
		last := p.written(i<<runBits + p.buffered())
		p.written(last)
		p.meter.AwaitMore(t, int64(i%10))
		// Just before the cut, the alarm is either acknowledged or on the point of changing.
		acknowledged = i%3 == 0 && p.acknowledge()
		if i%3 != 0 {
			p.heat(i%3 == 2)
			p.meter.AwaitMore(t, 2)
		}
		cutAt = append(cutAt, time.Now())
		p.Kill()
		c.cut(t)
		p.ClearTmpfs()
		p.owed = append(p.owed, last-i<<runBits)
	}
	p.drain()
	return p, p.worstWindow(cutAt)
}

// worstWindow is the longest time from a run's last delivered reading to its cut.
func (p *plant) worstWindow(cutAt []time.Time) (worst time.Duration) {
	last := map[uint64]int64{}
	for _, r := range p.sink.received() {
		if r.Type == "" && r.Device == "meter" {
			run := r.Seq >> runBits
			last[run] = max(last[run], r.TS)
		}
	}
	for run, at := range cutAt {
		if ts, ok := last[uint64(run)]; ok {
			worst = max(worst, at.Sub(time.UnixMilli(ts)))
		}
	}
	return worst.Round(time.Millisecond)
}

func TestPowerCutsLoseNothingThatWasCommitted(t *testing.T) {
	p, window := cutPower(t, times(50))
	p.awaitAgreement()
	if p.missing() > 0 {
		t.Fatal("messages were lost")
	}
	p.wantNoTotalFell()
	t.Logf("with a sync of 100ms, the worst cut took the last %v", window)
}

func TestControlWithoutSyncLosesMessagesInPowerCuts(t *testing.T) {
	dir := t.TempDir()
	run(t, "go", "build", "-C", lab.Root(), "-buildvcs=false", "-ldflags",
		"-X tidegate/buffer.noSync=control", "-o", dir, "./cmd/tidegate")
	t.Setenv("TIDEGATE_BIN", dir)
	if p, _ := cutPower(t, 3); p.missing() == 0 {
		t.Error("nothing was lost, so the power cuts prove nothing")
	}
}

// smallDisk returns a tmpfs, and a function that fills it or empties it again.
func smallDisk(t *testing.T) (dir string, fill func(bool)) {
	dir = mountPoint(t)
	run(t, "mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", dir)
	filler := filepath.Join(dir, "filler")
	return dir, func(full bool) {
		if !full {
			lab.Must(t, os.Remove(filler))
		} else if err := os.WriteFile(filler, make([]byte, 5<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk did not fill: %v", err)
		}
	}
}

func (p *plant) awaitStorage(state string, after int) {
	p.t.Helper()
	lab.Eventually(p.t, "the disk to be reported as "+state, func() bool {
		return slices.ContainsFunc(p.sink.received()[after:], func(r lab.Record) bool {
			return r.Type == "storage" && r.Values["state"].Text() == state
		})
	})
}

func TestAFullDiskStopsNothingAndRecovers(t *testing.T) {
	dir, fill := smallDisk(t)
	p := newPlant(t, filepath.Join(dir, "state"), "buffer: {sync: 100ms}")
	p.sink.setDown(true)
	p.Start()
	// The cap of 1 GiB is days away at this rate, and the end of the disk hours at most.
	lab.Eventually(t, "the time until full to follow the disk", func() bool {
		var stats buffer.Stats
		return p.Call("buffer", nil, &stats) == nil && stats.UntilFull > 0 && stats.UntilFull < 3*time.Hour
	})
	fill(true)
	lab.Eventually(t, "the command line to show the full disk", func() bool {
		output, _ := p.CLI("buffer")
		return strings.Contains(output, "no space left") && strings.Contains(output, "unknown: the disk cannot be written")
	})
	p.owed = append(p.owed, p.buffered())
	p.Kill()

	p.drain() // starts on the full disk
	p.awaitStorage("failing", 0)
	fill(false)
	p.awaitStorage("recovered", 0)
	if p.missing() > 0 {
		t.Error("messages were lost")
	}
}

func TestAReadOnlyDiskStopsNothingAndRecovers(t *testing.T) {
	dir, _ := smallDisk(t)
	p := newPlant(t, filepath.Join(dir, "state"), "")
	p.sink.setDown(true)
	p.Start()
	p.meter.AwaitMore(t, 30)
	lab.Must(t, p.Stop())
	run(t, "mount", "-o", "remount,ro", dir)
	output, err := p.CLI("buffer", "export", "--state-dir", p.StateDir)
	if err != nil || strings.Count(output, `"device":"meter"`) < 29 {
		t.Errorf("export from a read-only card: %v\n%s", err, output)
	}
	p.sink.setDown(false)
	lab.Start(t, p.Command("run"))
	p.awaitStorage("failing", 0)
	p.meter.AwaitMore(t, 30)
	last := p.meter.Load()
	lab.Eventually(t, "live readings", func() bool {
		return slices.ContainsFunc(p.sink.received(), func(r lab.Record) bool {
			return r.Device == "meter" && r.Values["n"].Int() >= last
		})
	})
	if output, _ := p.CLI("status"); !strings.Contains(output, "FAULT") || !strings.Contains(output, "read-only file system") {
		t.Errorf("status says: %s", output)
	}
	run(t, "mount", "-o", "remount,rw", dir)
	p.awaitStorage("recovered", 0)
	if records := p.sink.received(); records[0].Epoch == records[len(records)-1].Epoch {
		t.Error("sequence numbers that were not reserved went out under the old epoch")
	}
}

func TestADiskThatStaysFullActsAsTheCap(t *testing.T) {
	dir, fill := smallDisk(t)
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	s := newSink(t, nil, nil)
	g := lab.NewGateway(t, "")
	var points strings.Builder
	for i := range 120 {
		fmt.Fprintf(&points, "r%d: {holding: %[1]d}, ", i)
	}
	g.StateDir = filepath.Join(dir, "state")
	g.Configure("devices: {meter: {modbus: {url: %q}, poll: 1ms, points: {%s}}}\n"+
		"uplinks: {cloud: {mqtt: {url: \"mqtt://%s\"}}}\nbuffer: {sync: 20ms}", url, &points, s.address)
	s.setDown(true)
	g.Start()
	polls.AwaitMore(t, 2000)
	fill(true)
	var stats buffer.Stats
	lab.Eventually(t, "the oldest segment to make way", func() bool {
		return g.Call("buffer", nil, &stats) == nil && stats.Dropped["disk_failed"] > 0
	})
	last := polls.Load()
	s.setDown(false)
	lab.Eventually(t, "the backlog to drain", func() bool {
		return slices.ContainsFunc(s.received(), func(r lab.Record) bool { return r.Values["r0"].Int() >= last })
	})
	var reported int64
	var newest uint64
	seqs := map[uint64]bool{}
	for _, r := range s.received() {
		switch r.Type {
		case "dropped":
			reported += r.Values["count"].Int()
		case "":
			newest = max(newest, r.Seq)
		}
		seqs[r.Seq] = true
	}
	for seq := range newest {
		if !seqs[seq+1] {
			reported--
		}
	}
	if reported != 0 || seqs[100] {
		t.Errorf("the reports are off by %d, or the oldest readings did not go first", reported)
	}
}
