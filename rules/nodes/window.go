package nodes

import (
	"slices"
	"time"

	"tidegate/internal/calendar"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

type windowSettings struct {
	Every  calendar.Period `yaml:"every,required" doc:"A local day, week or month, or a duration, whose periods are aligned to the UTC clock."`
	Points conf.Node       `yaml:"points,required" doc:"For each value, any of min, max, mean, sum, count and last."`
	Keep   bool            `yaml:"keep" doc:"Leaves the values in the readings too."`
}

type window struct {
	every  int64 // in milliseconds; a day if the periods are dates
	dates  calendar.Period
	keep   bool
	points []windowPoint
}

type windowPoint struct {
	name     string
	figures  []string
	numeric  bool     // it has figures that only numbers have
	deltas   []string // the deltas that it is made from
	counters []string // that those are made from
}

func buildWindow(b *rules.Builder, at conf.Node) rules.Step {
	var s windowSettings
	if at.Decode(&s) {
		require(b, s.Points, "`points`")
	}
	b.Relations = []string{rules.Success, "summary"}
	b.Onward = b.Relations
	b.Describe("%v", s.Every)
	n := &window{every: s.Every.Length.Milliseconds(), dates: s.Every, keep: s.Keep}
	if s.Every.IsDate() {
		n.every = (24 * time.Hour).Milliseconds()
	} else if s.Every.Length != 0 && n.every < 10 {
		at.Get("every").Errorf("`every` must be at least 10ms")
	}
	for _, e := range s.Points.Entries() {
		b.Needs(e.Key, e.Name)
		require(b, e.Value, "figures for each point, such as [min, max, mean]")
		p := windowPoint{name: e.Name}
		for _, item := range e.Value.Items() {
			var figure string
			item.Decode(&figure)
			if !slices.Contains(figureNames, figure) {
				item.Unknown("figure", figure, figureNames)
			} else if !slices.Contains(p.figures, figure) {
				p.figures = append(p.figures, figure)
				p.numeric = p.numeric || figure != "count" && figure != "last"
				b.Makes(item, e.Name+"_"+figure)
			}
		}
		for _, figure := range p.figures {
			if figure == "sum" || figure == "count" {
				b.Amounts = append(b.Amounts, e.Name+"_"+figure)
			}
		}
		n.points = append(n.points, p)
	}
	for i := range n.points {
		b.TraceOrigin(n.points[i].name, n.points[i].findDeltas)
	}
	b.Marks = []string{"partial", "estimated", "counted_from", "repeat"}
	return n
}

// record returns what the window keeps for a device, with any break in its readings noted.
func (n *window) record(node *rules.Node, d *rules.DeviceState) *windowRecord {
	r := rules.Kept[windowRecord](node, d)
	if r.streams == nil {
		r.streams = slices.Repeat([]stream{{at: never, broken: true}}, len(n.points))
	}
	if r.outages != d.Outages() {
		r.outages = d.Outages()
		r.breakStreams(forever)
	}
	return r
}

// openPeriods is the devices for which a window has a period open.
type openPeriods map[*rules.DeviceState]bool

// Start takes up the periods that an earlier process left open. At a reload it ends those
// of devices that have left the config, which a device that came back would otherwise find too.
func (n *window) Start(node *rules.Node) {
	open := rules.PerNode[openPeriods](node)
	for d := range *open {
		if !d.Gone() {
			continue
		}
		node.At(node.Now().Mono, func(bool) {
			if p := rules.Kept[windowRecord](node, d).open; p != nil {
				n.close(node, d, node.Now().Mono < p.end.Mono)
			}
		})
	}
	if *open != nil {
		return
	}
	*open = openPeriods{}
	node.EachKept(func(d *rules.DeviceState) { n.resume(node, d) })
}

// resume takes up what an earlier process stored for a device.
func (n *window) resume(node *rules.Node, d *rules.DeviceState) {
	r := n.record(node, d)
	if r.behind {
		node.At(node.Now().Mono, func(bool) { n.record(node, d).repeatRecent(node, d) })
	}
	timed := r.followClock(node.Now())
	tight, _ := n.tolerances(d.Poll(""))
	r.breakStreams(node.Now().Mono - tight)
	if r.open == nil {
		return
	}
	due := r.open.end.Mono + n.lateness()
	if !timed {
		due = node.Now().Mono
	}
	n.closeAt(node, d, due)
}

// lateness is how long past its end a period waits for readings.
func (n *window) lateness() int64 { return min(n.every/10, 1000) }

func (n *window) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	if msg.Repeat {
		return n.passOver(msg)
	}
	r := n.record(node, msg.DeviceState())
	r.forgetSaved(node)
	if n.dates.IsDate() {
		n.followCalendar(node, msg.DeviceState(), r, msg.ReadAt)
	} else if r.open != nil && (msg.ReadAt >= r.open.end.Mono || r.open.end.Boot != node.Now().Boot) {
		n.close(node, msg.DeviceState(), false)
	}
	took := false
	for i := range n.points {
		p := &n.points[i]
		slot, has := msg.Schema.Slot(p.name)
		has = has && !isAbsent(msg.Values[slot])
		s := p.spanOf(msg)
		if !has && s == nil {
			continue
		}
		if r.open == nil {
			n.begin(node, msg, r)
		}
		r.seen = node.Now()
		r.open.inherit(msg)
		r.open.undated = r.open.undated || n.dates.IsDate() && node.Now().Unsynced
		counted := false
		if has && !isDoubted(msg, p.name) {
			counted = r.open.tallies[i].add(msg.Values[slot], p.numeric)
		}
		n.markGaps(msg, r, i, s, counted)
		if has && !n.keep {
			msg.Put(slot, message.Value{})
			took = true
		}
	}
	if took && isEmpty(msg) {
		return rules.Drop("")
	}
	return rules.Passed
}

// passOver treats a message that has been counted before as Run does, but does not count it.
func (n *window) passOver(msg *rules.Message) rules.Outcome {
	if n.keep {
		return rules.Passed
	}
	for i := range n.points {
		if slot, has := msg.Schema.Slot(n.points[i].name); has {
			msg.Put(slot, message.Value{})
		}
	}
	if isEmpty(msg) {
		return rules.Drop("")
	}
	return rules.Passed
}

// begin opens the period that msg falls in. Its end is fixed on the monotonic
// clock, so a step of the wall clock shifts only the periods after it.
func (n *window) begin(node *rules.Node, msg *rules.Message, r *windowRecord) {
	end := msg.Stamp.Shifted(msg.ReadAt - msg.Stamp.Mono)
	end = end.Shifted(n.every - (end.Unix%n.every+n.every)%n.every)
	end.Boot = node.Now().Boot
	// A reading that comes too late for its period counts in the next. The two clocks may round apart by a little.
	if late := r.lastEnd + 2 - end.Mono; r.lastEnd != 0 && late >= 0 {
		end = end.Shifted((late/n.every + 1) * n.every)
	}
	r.open = &period{
		end:     end,
		length:  n.every,
		partial: r.lost,
		node:    node.ID(),
		points:  n.points,
		tallies: make([]tally, len(n.points)),
		route:   msg.Route(),
	}
	r.lost = false
	if n.dates.IsDate() {
		r.open.end = node.Now()
		r.open.length = 0
		if !node.Now().Unsynced {
			n.date(node, r, r.open, r.open.end)
		}
	}
	// The wait past the end is for readings that are as late as this one, or a little more.
	n.closeAt(node, msg.DeviceState(), node.Now().Mono+min(end.Mono-msg.ReadAt, 2*n.every)+n.lateness())
}

// closeAt sets the timer that ends the open period.
func (n *window) closeAt(node *rules.Node, d *rules.DeviceState, due int64) {
	p := rules.Kept[windowRecord](node, d).open
	(*rules.PerNode[openPeriods](node))[d] = true
	node.AddPending(d, 1)
	if n.dates.IsDate() {
		n.watchCalendar(node, d, p)
		return
	}
	node.At(due, func(early bool) {
		cut := early && node.Now().Mono < p.end.Mono
		// A stop leaves the period for the next start to go on with.
		resumes := cut && node.WillResume()
		if rules.Kept[windowRecord](node, d).open == p && !resumes {
			n.close(node, d, cut)
		}
	})
}

// close sends the summary of the open period. cut says that it has not run to its end.
func (n *window) close(node *rules.Node, d *rules.DeviceState, cut bool) {
	r := n.record(node, d)
	p := r.open
	r.open = nil
	delete(*rules.PerNode[openPeriods](node), d)
	node.AddPending(d, -1)
	// Without this, a power cut could make the period come out a second time.
	if n.every >= state.CheckpointPeriod.Milliseconds() {
		node.MakeDurable()
		r.recent = append(r.recent, sentPeriod{period: p, at: node.Now()})
	}
	switch {
	case cut:
		p.cutShort(node.Now())
		r.lost = true
	case p.end.Boot != node.Now().Boot:
		p.partial = true
	default:
		r.lastEnd = p.end.Mono
		r.lastDate = p.end.Unix
		n.markCoverage(d, r, p)
	}
	msg := p.summary(node, d)
	overdue := p.resumed && node.Now().Mono-p.end.Mono > rules.FreshFor.Milliseconds()
	msg.Early = cut || p.end.Boot != node.Now().Boot || overdue
	msg.NextIn = max(n.every, p.length)
	msg.Continue(summarised(node))
}

// summarised is how a summary leaves its node.
func summarised(node *rules.Node) rules.Outcome {
	if !node.Links("summary") {
		return rules.Passed
	}
	return rules.Leave("summary")
}
