//go:build soak

// Package soak runs every driver, uplink and service and many rules for a long time,
// under random device faults, link cuts, commands and reloads, and through an update.
package soak

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/internal/message"
	"tidegate/internal/metrics"
	"tidegate/test/lab"
)

var (
	length = flag.Duration("length", 30*time.Minute, "how long to soak")
	seed   = flag.Uint64("seed", 1, "chooses the faults")
	cgroup = flag.String("cgroup", "", "directory of a cgroup, with a memory limit, to run the daemon in")
)

const (
	memoryCap  = 64 << 20
	newVersion = "1.1.0+works"
)

// run is a gateway and all that is around it.
type run struct {
	parts
	g        *lab.Gateway
	counters *counters
	servers  *servers
	users    *users
	release  string
	random   *rand.Rand

	steps, reloads int
	peakRSS        int64
}

func TestSoak(t *testing.T) {
	r := startRun(t)

	// The update comes early, since it gives the process fresh memory, which would hide a leak.
	start := time.Now()
	r.disturb(start.Add(*length / 10))
	r.update()
	var fifths [5][]metrics.Process
	for i := range fifths {
		r.disturb(start.Add(*length / 5 * time.Duration(i+1)))
		r.settle()
		fifths[i] = r.sample()
	}

	r.counters.stop()
	r.checkData()
	checkFlat(t, fifths)
	r.notePeak()
	if r.peakRSS > memoryCap {
		t.Errorf("the resident set reached %d MiB", r.peakRSS>>20)
	}
	if version, _ := r.g.UpdateState(); version != newVersion {
		t.Errorf("version %s is running", version)
	}
	checkCgroup(t)
	t.Logf("%v, %d faults and commands, %d reloads, peak RSS %.1f MiB", *length, r.steps, r.reloads, float64(r.peakRSS)/(1<<20))
	lab.Must(t, r.g.Stop())
}

func startRun(t *testing.T) *run {
	r := &run{parts: parts{t: t}, random: rand.New(rand.NewPCG(*seed, 0))}
	publisher := lab.NewPublisher(t)
	r.release = publisher.Release(newVersion)
	r.set("$UPDATE_KEY", publisher.Key)
	r.g = lab.NewGateway(t, "")
	r.g.Program = lab.Packaged(t)
	r.g.Cgroup = *cgroup
	r.addEquipment()
	r.counters = r.addCounters()
	r.servers = r.addServers()
	r.users = r.addUsers(r.g)
	r.g.Configure("%s", fill(r.settings, 0))
	r.g.Start()
	r.counters.start(r.g)
	return r
}

// disturb takes random steps until a time.
func (r *run) disturb(end time.Time) {
	actions := []func(){r.reload, r.switchPump, r.makeNoise, r.users.browse, r.users.setVariable, r.users.readMeter}
	for ; time.Now().Before(end); r.steps++ {
		if r.random.IntN(3) == 0 {
			actions[r.random.IntN(len(actions))]()
		} else {
			// A fault begins one time in four that it is picked, and otherwise ends.
			r.faults[r.random.IntN(len(r.faults))](r.random.IntN(4) == 0)
		}
		time.Sleep(time.Duration(r.random.IntN(500)) * time.Millisecond)
	}
}

// settle ends every fault, and waits until all that can work does. Reconnecting slows down after many cuts.
func (r *run) settle() {
	r.heal()
	began := time.Now()
	for waiting := r.unsettled(); len(waiting) > 0; waiting = r.unsettled() {
		if time.Since(began) > 5*lab.Patience {
			r.t.Fatalf("these have not recovered: %v", waiting)
		}
		time.Sleep(200 * time.Millisecond)
	}
	r.t.Logf("all had recovered after %v", time.Since(began).Round(time.Second))
}

func (r *run) unsettled() (names []string) {
	const underWay = 500 // messages, which is a few seconds' worth
	s := r.g.Snapshot()
	for _, d := range s.Devices {
		if d.State != "online" && !slices.Contains([]string{"door", "chip", "genset"}, d.Name) {
			names = append(names, d.Name)
		}
	}
	for _, u := range s.Uplinks {
		if u.State != status.Connected || u.Backlog > underWay {
			names = append(names, u.Name)
		}
	}
	return names
}

// sample returns what the daemon holds over two seconds. That is comparable only
// once it has settled, since each fault takes connections and goroutines away.
func (r *run) sample() (samples []metrics.Process) {
	for range 11 {
		samples = append(samples, r.g.Resources())
		time.Sleep(200 * time.Millisecond)
	}
	r.t.Logf("the daemon holds %+v", samples[0])
	return samples
}

func (r *run) reload() {
	r.reloads++
	r.g.Configure("%s", fill(r.settings, r.reloads))
	lab.Must(r.t, r.g.Call("reload", nil, nil))
}

// switchPump may fail, since the boiler may be silent.
func (r *run) switchPump() {
	on := message.BoolValue(r.random.IntN(2) == 0)
	_ = r.g.Call("write", command.WriteParams{Device: "boiler", Point: "pump", Value: on}, nil)
}

func (r *run) makeNoise() {
	_, err := r.counters.scale.WriteString(noise)
	lab.Must(r.t, err)
}

// update installs a new version while one uplink has a backlog. The devices that
// speak by themselves pause for it, since no process listens to them for a moment.
func (r *run) update() {
	r.heal()
	r.servers.cutCloud(true)
	r.counters.stop()
	awaitCounts(r.t, "http", r.counters.now(), r.servers.web.all)
	lab.Eventually(r.t, "a backlog", func() bool {
		return slices.ContainsFunc(r.g.Snapshot().Uplinks, func(u status.Uplink) bool {
			return u.Name == "cloud" && u.State != status.Connected && u.Backlog > 0
		})
	})
	install := lab.Start(r.t, r.g.Command("update", r.release))
	lab.Eventually(r.t, "the trial to begin", func() bool {
		r.notePeak()
		return install.Exited()
	})
	lab.Must(r.t, install.Wait())
	r.counters.start(r.g)
	lab.Eventually(r.t, "the update to be accepted", func() bool {
		version, u := r.g.UpdateState()
		return version == newVersion && u.State == "accepted"
	})
	r.servers.cutCloud(false)
}

// notePeak is needed because the kernel's figure starts afresh with each program that a process runs.
func (r *run) notePeak() { r.peakRSS = max(r.peakRSS, r.g.PeakRSS()) }
