package rules

import (
	"errors"
	"strings"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

type onChangeSettings struct {
	Points    conf.Node     `yaml:"points" doc:"The values to watch; all if left out. A deadband also takes a band for each."`
	Heartbeat time.Duration `yaml:"heartbeat" doc:"Lets a value through after this long unchanged; 0s is never."`
	Whole     bool          `yaml:"whole" doc:"Passes the whole message if any watched value has moved, and otherwise drops it."`
}

type deadbandSettings struct {
	onChangeSettings
	By *band `yaml:"by" doc:"The least change that is let through: an amount, or a share such as 2%."`
}

// band is the least change that counts. The zero band lets any change through.
type band struct {
	amount message.Value
	share  bool // amount is a fraction of the last value
}

func (b *band) UnmarshalText(text []byte) (err error) {
	number, share := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	b.amount, err = message.ParseNumber(strings.TrimSpace(number))
	if err != nil || exact.Sign(b.amount) < 0 {
		return errors.New("expected an amount such as 0.5, or a share such as 2%")
	}
	b.share = share
	if share {
		b.amount = exact.Div(b.amount, message.IntValue(100))
	}
	return nil
}

// crossed reports whether v is far enough from last.
func (b band) crossed(last, v message.Value) bool {
	switch {
	case v == last:
		return false
	case !v.IsNumber() || !last.IsNumber():
		return !v.Equal(last)
	}
	least := b.amount
	if b.share {
		least = exact.Mul(least, exact.Abs(last))
	}
	return exact.Apart(v, last, least)
}

type deadband struct {
	all       *band // for every value, if points is nil
	points    map[string]*band
	heartbeat time.Duration
	whole     bool
}

const defaultHeartbeat = 10 * time.Minute

func parseOnChange(d *draft, at conf.Node) step {
	s := deadbandSettings{onChangeSettings{Heartbeat: defaultHeartbeat}, &band{}}
	at.Decode(&s.onChangeSettings)
	return newDeadband(d, at, s)
}

func parseDeadband(d *draft, at conf.Node) step {
	s := deadbandSettings{onChangeSettings: onChangeSettings{Heartbeat: defaultHeartbeat}}
	if at.Decode(&s) && s.By == nil && !s.Points.IsMapping() {
		at.Errorf("a deadband needs `by`, or a band for each of its `points`")
	}
	return newDeadband(d, at, s)
}

func newDeadband(d *draft, at conf.Node, s deadbandSettings) step {
	d.relations = []string{success, "unchanged"}
	d.thins = true
	n := &deadband{all: s.By, heartbeat: s.Heartbeat, whole: s.Whole}
	if !at.IsMapping() || !s.Points.Present() {
		return n
	}
	n.points = map[string]*band{}
	if !s.Points.IsMapping() {
		for _, name := range d.points(s.Points) {
			n.points[name] = s.By
		}
		return n
	}
	for _, e := range s.Points.Entries() {
		n.points[e.Name] = &band{}
		e.Value.Decode(n.points[e.Name])
		d.needs(e.Key, e.Name)
	}
	return n
}

func (n *deadband) bands(schema *message.Schema) []*band {
	bands := make([]*band, len(schema.Names))
	for slot, name := range schema.Names {
		bands[slot] = n.all
		if n.points != nil {
			bands[slot] = n.points[name]
		}
	}
	return bands
}

func (n *deadband) start(w *worker, in *instance) {
	ownOf[watchList](in).setLimit(w.running.Load().Program)
}

func (n *deadband) run(w *worker, f *flight) outcome {
	s := thinningState[watched](f)
	out := n.thin(w, f, s)
	if s.bytes != s.counted {
		ownOf[watchList](f.node).count(s)
	}
	return out
}

func (n *deadband) thin(w *worker, f *flight, s *watched) outcome {
	bands := plan(w, f, func() []*band { return n.bands(f.Schema) })
	last := s.of(f)
	now := f.received
	quiet := w.slots[:0]
	var moved, unwatched int
	for slot, v := range f.Values {
		switch {
		case isAbsent(v):
		case bands[slot] == nil:
			unwatched++
		case bands[slot].crossed(last[slot].value, v) || n.heartbeat > 0 && elapsed(last[slot].at, now, n.heartbeat):
			s.put(slot, v, now)
			moved++
		default:
			quiet = append(quiet, slot)
		}
	}
	w.slots = quiet
	if moved == 0 && len(quiet) > 0 && (n.whole || unwatched == 0) {
		return outcome{relation: "unchanged", otherwise: drop}
	}
	for _, slot := range quiet {
		if n.whole {
			s.put(slot, f.Values[slot], now)
		} else {
			f.put(slot, message.Value{})
		}
	}
	return passed
}

type throttle time.Duration

// throttled is when a message last passed, or the zero Stamp.
type throttled struct{ at clock.Stamp }

// Fields implements state.Record.
func (t *throttled) Fields(c *state.Codec) { c.Stamp(&t.at) }

func parseThrottle(d *draft, at conf.Node) step {
	d.relations = []string{success, "throttled"}
	d.thins = true
	return throttle(d.period(at))
}

func (n throttle) run(w *worker, f *flight) outcome {
	var s *throttled
	// A restart must not let an action through a second time. Sending one more reading is cheaper than storing the time.
	if f.node.leadsToAction && !f.thinnedApart() {
		s = kept[throttled](w, f.node, f.device)
	} else {
		s = stateOf[throttled](f.node, f.device)
	}
	if last, known := s.at.MonoAt(w.now); known && !elapsed(last, f.received, time.Duration(n)) {
		return outcome{relation: "throttled", otherwise: drop}
	}
	s.at = w.stampAt(f.received)
	return passed
}
