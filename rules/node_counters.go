package rules

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/counter"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

type deltaSettings struct {
	Point      string        `yaml:"point,required" doc:"The counter."`
	As         string        `yaml:"as" doc:"The name of the result; the point's, with the node's kind after it, if left out."`
	Rollover   message.Value `yaml:"rollover,number" doc:"The value at which the counter is 0 again, such as 65536."`
	Signed     bool          `yaml:"signed" doc:"The value is no counter, and may fall."`
	MaxRate    counter.Rate  `yaml:"max_rate" doc:"The fastest that the counter can really rise, such as 30/h. A faster jump is never booked."`
	ResetAfter time.Duration `yaml:"reset_after" range:"1ms," doc:"Believes a fall once it has lasted this long, even if the counter does not count on."`
}

type rateSettings struct {
	deltaSettings
	Per time.Duration `yaml:"per" range:"1ms," doc:"The unit of time: 1s for a rate and 1h for an integral if left out."`
}

var (
	errFell    = errors.New("the counter fell, and has not yet shown that it was reset")
	errRebased = errors.New("the counter jumped by more than it can have counted, so it has a new baseline")
)

// counterNode is what delta, rate and total have in common.
type counterNode struct {
	Point, As string
	estimated string // the name of the value that marks a result as an estimate
	settings  counter.Settings
	origin    *origin
}

func newCounterNode(d *draft, at conf.Node, s deltaSettings) counterNode {
	n := counterNode{Point: s.Point, As: cmp.Or(s.As, s.Point+"_"+d.kind), settings: counter.Settings{
		Signed: s.Signed, Rollover: s.Rollover, MaxRate: s.MaxRate, ResetAfter: s.ResetAfter, TrustLow: true,
	}}
	if s.Point == "" {
		return n
	}
	if s.Rollover.Good() && (!s.Rollover.IsNumber() || exact.Sign(s.Rollover) <= 0 || s.Signed) {
		at.Get("rollover").Errorf("`rollover` must be a number above 0, and cannot go with `signed`")
	}
	if s.Signed && (s.MaxRate.IsSet() || s.ResetAfter != 0) {
		at.Errorf("`max_rate` and `reset_after` are for a counter, and cannot go with `signed`")
	}
	n.estimated = n.As + "_estimated"
	d.needs(at.Get("point"), s.Point)
	d.makes(at.Get("as"), n.As)
	d.uses = append(d.uses, use{name: n.estimated, makes: true})
	d.describe("%s", n.As)
	return n
}

func (n *counterNode) findOrigins(trace func(string) *origin) { n.origin = trace(n.Point) }

// followed is one device's counter. Only the Counter is stored.
type followed struct {
	counter.Counter
	meaning string  // what the config makes the value stand for
	origin  *origin // from which that was worked out
	timed   bool    // there has been a reading since the start, and at is its time
	at      int64
}

// number returns the node's point as a number. It is Absent if the node has nothing to do, and Bad with an error.
func (n *counterNode) number(w *worker, f *flight, c *followed) (message.Value, error) {
	v := f.Get(n.Point)
	switch {
	case isAbsent(v), c.timed && f.at < c.at:
		return message.Value{}, nil
	case v.Kind() == message.Bool:
		return message.IntValue(v.Int()), nil
	case v.IsNumber():
		return v, nil
	}
	err := fmt.Errorf("`%s` is not a number: %.100s", n.Point, v)
	v = message.BadValue(err.Error())
	w.set(f, n.As, v)
	return v, err
}

// read gives the counter a reading. One that a reload has overtaken may mean something else, and is doubted.
func (n *counterNode) read(w *worker, f *flight, c *followed, v message.Value) counter.Result {
	program := w.running.Load().Program
	if c.origin != n.origin {
		c.origin = n.origin
		c.meaning = n.origin.meaning(program, f.device)
	}
	meaning := c.meaning
	for _, name := range n.origin.factors {
		meaning += " " + f.Get(name).String()
	}
	if !c.Means(meaning) || !c.Last().Good() {
		if f.Setup != 0 && !program.hasSetup(f.Setup) {
			return counter.Result{Verdict: counter.DoubtedRise}
		}
	}
	c.Mean(meaning)
	c.timed = true
	c.at = f.at
	r := c.Read(&n.settings, v, w.stampAt(f.at))
	if r.Verdict == counter.Rebased {
		w.count(f.node, f.Device, errRebased)
	}
	return r
}

// SetupOf is the Setup of the messages of a device, given the digest of its settings.
func SetupOf(settings conf.Digest) uint32 { return binary.BigEndian.Uint32(settings[:]) }

// hasSetup reports whether some device of the program is set up as a message says that its device was.
func (p *Program) hasSetup(setup uint32) bool {
	for i := range p.site.Devices {
		if SetupOf(p.site.Devices[i].Digest) == setup {
			return true
		}
	}
	return false
}

// stampAt is the stamp of a moment on the monotonic clock.
func (w *worker) stampAt(mono int64) clock.Stamp { return shifted(w.now, mono-w.now.Mono) }

// fell fails a reading that is below the counter's track.
func (n *counterNode) fell(w *worker, f *flight) outcome {
	w.set(f, n.As, message.BadValue(errFell.Error()))
	return failed(errFell)
}

type deltaNode struct {
	counterNode
	windowed bool // a window takes a value that is made from it
}

func parseDelta(d *draft, at conf.Node) step {
	var s deltaSettings
	at.Decode(&s)
	return &deltaNode{counterNode: newCounterNode(d, at, s)}
}

// deltaRecord is what a delta knows of one device.
type deltaRecord struct {
	followed
	booked clock.Stamp // the time of the last believed reading; kept only for a window
	behind bool        // a power cut may have lost readings whose deltas were delivered

	unbroken bool // each reading since booked was believed, in this process
	outages  int
}

// Fields implements state.Record.
func (r *deltaRecord) Fields(c *state.Codec) {
	r.Counter.Fields(c)
	c.Stamp(&r.booked)
	c.Bool(&r.behind)
	r.behind = r.behind || c.Behind()
}

// span tells a window which time a delta stands for.
type span struct {
	delta     string // the name of the delta
	point     string // and of its counter
	believed  bool   // the reading is; nothing below holds otherwise
	from      int64  // it covers the time from here to its reading
	unseen    int64  // the milliseconds of that whose use is not known
	broken    bool   // readings in that time were missed or not believed
	estimated bool
	next      *span // of another delta on the same message
}

// forever is a number of milliseconds that is longer than any period.
const forever = 1 << 60

func (n *deltaNode) run(w *worker, f *flight) outcome {
	c := kept[deltaRecord](w, f.node, f.device)
	v, err := n.number(w, f, &c.followed)
	if isAbsent(v) {
		return passed
	}
	r := counter.Result{Verdict: counter.DoubtedFall}
	if err == nil {
		r = n.read(w, f, &c.followed, v)
	}
	estimated := r.Change.Good() && (c.behind || r.Verdict == counter.Rebased || r.Verdict == counter.Returned)
	if n.windowed {
		f.spans = n.span(w, f, c, r, estimated)
	}
	c.unbroken = r.Verdict.Believed()
	c.outages = f.device.outages
	c.behind = c.behind && !r.Verdict.Believed()
	switch {
	case err != nil:
		return failed(err)
	case r.Verdict == counter.DoubtedFall:
		return n.fell(w, f)
	case !isAbsent(r.Change):
		w.set(f, n.As, r.Change)
	}
	if estimated {
		w.set(f, n.estimated, message.BoolValue(true))
	}
	return passed
}

func (n *deltaNode) span(w *worker, f *flight, c *deltaRecord, r counter.Result, estimated bool) *span {
	s := &span{delta: n.As, point: n.Point, believed: r.Verdict.Believed(), next: f.spans}
	if !s.believed {
		return s
	}
	from, known := c.booked.MonoAt(w.now)
	s.from = min(from, f.at)
	s.unseen = r.Unseen
	s.broken = !c.unbroken || c.outages != f.device.outages
	s.estimated = estimated || !known && r.Verdict != counter.Started
	if r.Verdict == counter.Started {
		s.from = f.at
	}
	if r.Verdict == counter.Started || r.Verdict == counter.Rebased {
		s.unseen = forever
	}
	c.booked = w.stampAt(f.at)
	return s
}

type rateNode struct {
	counterNode
	per message.Value // in milliseconds
}

func parseRate(d *draft, at conf.Node) step {
	s := rateSettings{Per: time.Second}
	at.Decode(&s)
	return &rateNode{newCounterNode(d, at, s.deltaSettings), message.IntValue(s.Per.Milliseconds())}
}

// rateRecord is what a rate knows of one device. It has no rate for the first reading after a start.
type rateRecord struct {
	followed
	based bool  // a reading has been believed since the start, and
	since int64 // this is the time of the last
}

func (n *rateNode) run(w *worker, f *flight) outcome {
	c := kept[rateRecord](w, f.node, f.device)
	if c.timed && f.at == c.at {
		return passed
	}
	v, err := n.number(w, f, &c.followed)
	if !v.Good() {
		return failed(err)
	}
	r := n.read(w, f, &c.followed, v)
	switch r.Verdict {
	case counter.DoubtedFall:
		return n.fell(w, f)
	case counter.DoubtedRise:
		return passed
	case counter.Counted, counter.Reset:
		if c.based {
			w.set(f, n.As, exact.Div(exact.Mul(r.Change, n.per), message.IntValue(f.at-c.since)))
		}
	case counter.Started, counter.Rebased, counter.Returned:
	}
	c.based = true
	c.since = f.at
	return passed
}
