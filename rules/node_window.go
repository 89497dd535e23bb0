package rules

import (
	"slices"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

type windowSettings struct {
	Every  time.Duration `yaml:"every,required" range:"10ms," doc:"The period; periods are aligned to the UTC clock."`
	Points conf.Node     `yaml:"points,required" doc:"For each value, any of min, max, mean, sum, count and last."`
	Keep   bool          `yaml:"keep" doc:"Leaves the values in the readings too."`
}

type window struct {
	every  int64
	keep   bool
	points []windowPoint
}

type windowPoint struct {
	name    string
	figures []string
	numeric bool     // it has figures that only numbers have
	deltas  []string // the deltas that it is made from
}

func parseWindow(d *draft, at conf.Node) step {
	var s windowSettings
	if at.Decode(&s) {
		d.required(s.Points, "`points`")
	}
	d.relations = []string{success, "summary"}
	d.onward = d.relations
	d.describe("%v", s.Every)
	n := &window{every: s.Every.Milliseconds(), keep: s.Keep}
	for _, e := range s.Points.Entries() {
		d.needs(e.Key, e.Name)
		d.required(e.Value, "figures for each point, such as [min, max, mean]")
		p := windowPoint{name: e.Name}
		for _, item := range e.Value.Items() {
			var figure string
			item.Decode(&figure)
			if !slices.Contains(figureNames, figure) {
				item.Unknown("figure", figure, figureNames)
			} else if !slices.Contains(p.figures, figure) {
				p.figures = append(p.figures, figure)
				p.numeric = p.numeric || figure != "count" && figure != "last"
				d.makes(item, e.Name+"_"+figure)
			}
		}
		n.points = append(n.points, p)
	}
	for _, mark := range []string{"partial", "estimated", "counted_from"} {
		d.uses = append(d.uses, use{name: mark, makes: true})
	}
	return n
}

func (n *window) findOrigins(trace func(string) *origin) {
	for i := range n.points {
		p := &n.points[i]
		for _, delta := range trace(p.name).deltas {
			delta.windowed = true
			p.deltas = append(p.deltas, delta.As)
		}
	}
}

// tolerances returns how many milliseconds of a period may go unread, or be counted with the next, before its
// summary is marked. tight holds where readings are known to have been missed, and loose where they may just be few.
func (n *window) tolerances(w *worker, d *device) (tight, loose int64) {
	var poll int64
	if devices := w.running.Load().site.Devices; d.place < len(devices) {
		poll = devices[d.place].Poll.Milliseconds()
	}
	return max(poll*3/2, n.every/100), max(poll*3/2, n.every/10)
}

// record returns what the window keeps for a device, with any break in its readings noted.
func (n *window) record(w *worker, in *instance, d *device) *windowRecord {
	r := kept[windowRecord](w, in, d)
	if r.streams == nil {
		r.streams = slices.Repeat([]stream{{at: never, broken: true}}, len(n.points))
	}
	if r.outages != d.outages {
		r.outages = d.outages
		r.breakStreams(forever)
	}
	return r
}

// openPeriods is the devices for which a window has a period open.
type openPeriods map[*device]bool

// start takes up the periods that an earlier process left open. At a reload it ends those
// of devices that have left the config, which a device that came back would otherwise find too.
func (n *window) start(w *worker, in *instance) {
	open := ownOf[openPeriods](in)
	for d := range *open {
		if !d.gone {
			continue
		}
		w.at(w.now.Mono, in, func(w *worker, _ bool) {
			if p := kept[windowRecord](w, in, d).open; p != nil {
				n.close(w, in, d, w.now.Mono < p.end.Mono)
			}
		})
	}
	if *open != nil {
		return
	}
	*open = openPeriods{}
	for _, d := range w.keptDevices(in) {
		n.resume(w, in, d)
		w.carryChanges(nil, len(w.spawned))
	}
}

func (n *window) resume(w *worker, in *instance, d *device) {
	r := n.record(w, in, d)
	timed := r.followClock(w.now)
	tight, _ := n.tolerances(w, d)
	r.breakStreams(w.now.Mono - tight)
	if r.open == nil {
		return
	}
	due := r.open.end.Mono + n.lateness()
	if !timed {
		due = w.now.Mono
	}
	n.closeAt(w, in, d, due)
}

// lateness is how long past its end a period waits for readings.
func (n *window) lateness() int64 { return min(n.every/10, 1000) }

func (n *window) run(w *worker, f *flight) outcome {
	r := n.record(w, f.node, f.device)
	if r.open != nil && (f.at >= r.open.end.Mono || r.open.end.Boot != w.now.Boot) {
		n.close(w, f.node, f.device, false)
	}
	took := false
	for i := range n.points {
		p := &n.points[i]
		slot, has := f.Schema.Slot(p.name)
		has = has && !isAbsent(f.Values[slot])
		s := p.spanOf(f)
		if !has && s == nil {
			continue
		}
		if r.open == nil {
			n.begin(w, f, r)
		}
		r.seen = w.now
		r.open.inherit(f)
		counted := has && !f.doubts(p.name) && r.open.tallies[i].add(f.Values[slot], p.numeric)
		n.follow(w, f, r, i, s, counted)
		if has && !n.keep {
			f.put(slot, message.Value{})
			took = true
		}
	}
	if took && f.empty() {
		return outcome{otherwise: drop}
	}
	return passed
}

// spanOf returns the time that the point's value in f stands for, if it is made from deltas.
func (p *windowPoint) spanOf(f *flight) (found *span) {
	for s := f.spans; s != nil; s = s.next {
		if slices.Contains(p.deltas, s.delta) && (found == nil || !s.believed || found.believed && s.from < found.from) {
			found = s
		}
	}
	return found
}

// doubts reports whether a value is a good reading of a counter that a delta has not believed.
func (f *flight) doubts(name string) bool {
	for s := f.spans; s != nil; s = s.next {
		if s.point == name && !s.believed {
			return f.Get(name).Good()
		}
	}
	return false
}

// follow marks the open period if a reading shows that it lacks some of its time, or holds some of another's.
func (n *window) follow(w *worker, f *flight, r *windowRecord, i int, s *span, counted bool) {
	p := r.open
	stream := &r.streams[i]
	t := &r.open.tallies[i]
	t.spanned = t.spanned || s != nil
	// A counter's first reading has no delta, and is where its time begins.
	baseline := s != nil && s.believed && s.from == f.at
	if !counted && !baseline {
		// A delta's time ends with its last reading, and a plain value holds until one is missed.
		if !stream.broken && s == nil {
			stream.at = f.at
		}
		stream.broken = true
		return
	}
	tight, _ := n.tolerances(w, f.device)
	start := p.end.Mono - n.every
	switch {
	case s != nil:
		t.covered += f.at - s.from
		p.reach = max(p.reach, p.end.Mono-s.from)
		p.partial = p.partial || min(s.unseen, f.at-start) > tight
		p.estimated = p.estimated || s.estimated || s.broken && start-s.from > tight
	case stream.broken && !slices.Equal(n.points[i].figures, []string{"last"}):
		p.partial = p.partial || f.at-max(stream.at, start) > tight
	}
	stream.at = f.at
	stream.broken = false
}

// begin opens the period that f falls in. Its end is fixed on the monotonic
// clock, so a step of the wall clock shifts only the periods after it.
func (n *window) begin(w *worker, f *flight, r *windowRecord) {
	end := shifted(f.Stamp, f.at-f.Stamp.Mono)
	end = shifted(end, n.every-(end.Unix%n.every+n.every)%n.every)
	end.Boot = w.now.Boot
	// A reading that comes too late for its period counts in the next. The two clocks may round apart by a little.
	if late := r.lastEnd + 2 - end.Mono; r.lastEnd != 0 && late >= 0 {
		end = shifted(end, (late/n.every+1)*n.every)
	}
	r.open = &period{
		end: end, partial: r.lost, node: f.node.id, points: n.points, tallies: make([]tally, len(n.points)),
		lane: f.Lane, uplinks: f.Uplinks, callers: f.callers.identities(),
	}
	r.lost = false
	// The wait past the end is for readings that are as late as this one, or a little more.
	n.closeAt(w, f.node, f.device, w.now.Mono+min(end.Mono-f.at, 2*n.every)+n.lateness())
}

func (n *window) closeAt(w *worker, in *instance, d *device, due int64) {
	p := kept[windowRecord](w, in, d).open
	(*ownOf[openPeriods](in))[d] = true
	d.periods++
	in.waiting.Add(1)
	w.at(due, in, func(w *worker, early bool) {
		cut := early && w.now.Mono < p.end.Mono
		// A stop leaves the period for the next start to go on with.
		if kept[windowRecord](w, in, d).open == p && !(cut && w.closed && w.host.Store != nil) {
			n.close(w, in, d, cut)
		}
	})
}

// close sends the summary of the open period. cut says that it has not run to its end.
func (n *window) close(w *worker, in *instance, d *device, cut bool) {
	r := n.record(w, in, d)
	p := r.open
	r.open = nil
	delete(*ownOf[openPeriods](in), d)
	d.periods--
	in.waiting.Add(-1)
	// Without this, a power cut could make the period come out a second time.
	if n.every >= state.CheckpointPeriod.Milliseconds() {
		w.makeDurable()
	}
	switch {
	case cut:
		p.cutShort(w.now)
		r.lost = true
	case p.end.Boot != w.now.Boot:
		p.partial = true
	default:
		r.lastEnd = p.end.Mono
		n.judge(w, d, r, p)
	}
	f := p.summary(w, in, d)
	f.early = cut || p.end.Boot != w.now.Boot || p.resumed && w.now.Mono-p.end.Mono > freshFor.Milliseconds()
	f.repeats = n.every
	w.spawn(f, summarised(in))
}

// judge marks a period that has ended, if its readings do not add up to its length.
func (n *window) judge(w *worker, d *device, r *windowRecord, p *period) {
	tight, loose := n.tolerances(w, d)
	for i, t := range p.tallies {
		if t.count == 0 && !t.spanned {
			continue
		}
		if stream := r.streams[i]; stream.broken && p.end.Mono-stream.at > tight {
			p.partial = true
		}
		if t.spanned {
			p.partial = p.partial || n.every-t.covered > loose
			p.estimated = p.estimated || t.covered-n.every > loose
		}
	}
}

// summarised is how a summary leaves its node.
func summarised(in *instance) outcome {
	if in.links["summary"] == nil {
		return passed
	}
	return outcome{relation: "summary"}
}
