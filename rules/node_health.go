package rules

import (
	"slices"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

type staleSettings struct {
	After    time.Duration `yaml:"after,required" range:"1ms," doc:"How long a device may go without a good value."`
	Points   conf.Node     `yaml:"points" doc:"Values that must each be good; any one will do if left out."`
	Type     string        `yaml:"type" doc:"Names the alarm; stale if left out."`
	Severity string        `yaml:"severity" enum:"critical,major,minor,warning,indeterminate" doc:"The alarm's severity; warning if left out."`
}

type staleNode struct {
	after               int64
	points              []string
	alarmType, severity string
}

func parseStale(d *draft, at conf.Node) step {
	s := staleSettings{Type: "stale", Severity: "warning"}
	if !at.Decode(&s) {
		return nil
	}
	d.relations = []string{success, created, cleared, standing}
	d.patient = true
	d.keeps(at, s.Type)
	d.describe("after %v", s.After)
	return &staleNode{s.After.Milliseconds(), d.points(s.Points), s.Type, s.Severity}
}

type staleState struct {
	began     int64   // when the watch began, which counts as good until a value is
	good      []int64 // when each point was last good; one entry if no points are named
	watching  bool    // a timer is set
	reminding bool    // a timer is set that follows `active`
}

const never = -1 << 62

func (n *staleNode) state(w *worker, in *instance, d *device) *staleState {
	s := stateOf[staleState](in, d)
	if s.good == nil {
		s.began, s.good = w.now.Mono, slices.Repeat([]int64{never}, max(1, len(n.points)))
	}
	return s
}

// start watches the devices that are sure to come this way, since one that is dead never does.
func (n *staleNode) start(w *worker, in *instance) {
	devices := w.running.Load().site.Devices
	renewal := w.running.Load().shortestRenewal()
	for place := range in.certain.all() {
		if place >= len(devices) {
			continue
		}
		d := w.device(devices[place].Name)
		s := n.state(w, in, d)
		n.watch(w, in, d, s)
		// A command that lapses cannot wait a whole period for an alarm that stands already.
		if _, active := w.alarms.get(d.name, n.alarmType); active && renewal > 0 {
			w.at(w.now.Mono+min(renewal, time.Second).Milliseconds(), in, func(w *worker, early bool) {
				if !early && in.watches(d) {
					n.remind(w, in, d, s)
				}
			})
		}
	}
}

func (n *staleNode) watch(w *worker, in *instance, d *device, s *staleState) {
	if s.watching {
		return
	}
	s.watching = true
	due := func() int64 { return max(s.began, slices.Min(s.good)) + n.after }
	w.at(due(), in, func(w *worker, early bool) {
		s.watching = false
		if early || !in.watches(d) {
			return
		}
		if due() > w.now.Mono {
			n.watch(w, in, d, s)
			return
		}
		if _, active := w.alarms.get(d.name, n.alarmType); !active {
			n.raise(w, w.silence(in, d), s)
		}
		n.remind(w, in, d, s)
	})
}

func (in *instance) watches(d *device) bool { return !d.gone && !in.retired && in.applied.has(d.place) }

// silence stands for the reading that has not come.
func (w *worker) silence(in *instance, d *device) *flight {
	return w.originate(in, d, &message.Message{Schema: message.NewSchema(message.Telemetry), Device: d.name, Stamp: w.now})
}

// remind follows `active` now and after each period while the alarm stands, so
// that a fail-safe write is made again even if no reading comes.
func (n *staleNode) remind(w *worker, in *instance, d *device, s *staleState) {
	a, active := w.alarms.get(d.name, n.alarmType)
	if !active || in.links[standing] == nil {
		return
	}
	n.followActive(w, w.silence(in, d), a)
	if s.reminding {
		return
	}
	s.reminding = true
	w.at(w.now.Mono+n.after, in, func(w *worker, early bool) {
		s.reminding = false
		if !early && in.watches(d) {
			n.remind(w, in, d, s)
		}
	})
}

// followActive sends a side copy along `active`. The next is sure to come within a period.
func (n *staleNode) followActive(w *worker, f *flight, a Alarm) {
	repeats := f.repeats
	f.repeats = n.after
	w.follow(f, a, standing)
	f.repeats = repeats
}

func (n *staleNode) raise(w *worker, f *flight, s *staleState) {
	a := Alarm{Device: f.Device, Type: n.alarmType, Severity: n.severity, Since: w.now.Unix}
	var late []string
	for i, name := range n.points {
		if s.good[i]+n.after <= w.now.Mono {
			late = append(late, name)
		}
	}
	if late != nil {
		a.Details = message.Marshal(map[string][]string{"points": late})
	}
	w.alter(f, a, created)
}

func (n *staleNode) run(w *worker, f *flight) outcome {
	s := n.state(w, f.node, f.device)
	for i := range s.good {
		if n.points == nil && slices.ContainsFunc(f.Values, message.Value.Good) || n.points != nil && f.Get(n.points[i]).Good() {
			s.good[i] = max(s.good[i], f.born)
		}
	}
	a, active := w.alarms.get(f.Device, n.alarmType)
	if active && slices.Min(s.good)+n.after > w.now.Mono {
		a.Details = message.Value{}
		active = false
		w.alter(f, a, cleared)
	}
	if active && f.stale(w.now.Mono) == nil {
		n.followActive(w, f, a)
	}
	// After a restart, a device that start does not know has an alarm and no timer.
	if !active || !s.reminding && f.node.links[standing] != nil {
		n.watch(w, f.node, f.device, s)
	}
	return passed
}
