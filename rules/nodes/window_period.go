package nodes

import (
	"slices"

	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

// windowRecord is what a window keeps for one device.
type windowRecord struct {
	seen     clock.Stamp // the last reading, which ties the monotonic times here to a boot
	lastEnd  int64       // of the last period, or 0
	lastDate int64       // the same in Unix milliseconds
	lost     bool        // readings of the next period may be missing
	streams  []stream    // by point
	open     *period
	// The record reaches the card before the summaries that it has sent. So it keeps those until they are there too.
	recent []sentPeriod
	behind bool // a power cut may have taken them

	outages int
}

type sentPeriod struct {
	*period
	at clock.Stamp
}

// stream is the course of one value, from period to period.
type stream struct {
	at     int64 // when it was last counted, or first missed since
	broken bool  // readings have been missed since
}

// period is a summary in the making. It describes itself, so that it can be sent after its node has been edited.
type period struct {
	end       clock.Stamp
	length    int64 // 0 for a date that is not yet known, whose end is then when it was opened
	undated   bool  // it has taken readings since the clock was last known to be in it
	node      string
	points    []windowPoint
	tallies   []tally // by point
	partial   bool
	estimated bool
	reach     int64 // how many milliseconds before the end its earliest delta began
	resumed   bool  // an earlier process opened it
	maybeSent bool  // it is too short for its end to have been written to the card, and the power was cut

	route rules.Route // that the summary takes over from the readings
}

// Fields implements state.Record.
func (r *windowRecord) Fields(c *state.Codec) {
	c.Stamp(&r.seen)
	c.Int64(&r.lastEnd)
	c.Int64(&r.lastDate)
	c.Bool(&r.lost)
	state.List(c, &r.streams, func(s *stream) {
		c.Int64(&s.at)
		c.Bool(&s.broken)
	})
	open := r.open != nil
	c.Bool(&open)
	if open && c.Reading() {
		r.open = &period{resumed: true}
	}
	if open {
		r.open.fields(c)
		r.open.partial = r.open.partial || c.Behind()
		c.Bool(&r.open.maybeSent)
		short := r.open.length != 0 && r.open.length < state.CheckpointPeriod.Milliseconds()
		r.open.maybeSent = r.open.maybeSent || short && c.Behind()
	}
	state.List(c, &r.recent, func(sent *sentPeriod) {
		if c.Reading() {
			sent.period = &period{}
		}
		sent.fields(c)
		c.Stamp(&sent.at)
	})
	c.Bool(&r.behind)
	r.behind = r.behind || c.Behind()
}

// repeatRecent sends the summaries again that a power cut may have taken.
func (r *windowRecord) repeatRecent(node *rules.Node, d *rules.DeviceState) {
	r.behind = false
	for i := range r.recent {
		r.recent[i].at = node.Now()
		msg := r.recent[i].summary(node, d)
		msg.Set("repeat", message.BoolValue(true))
		msg.Early = true
		msg.Repeat = true
		msg.Continue(summarised(node))
	}
}

// forgetSaved forgets the summaries that no power cut can take.
func (r *windowRecord) forgetSaved(node *rules.Node) {
	for len(r.recent) > 0 && !r.behind && isOnCard(node, r.recent[0].at) {
		r.recent = slices.Delete(r.recent, 0, 1)
	}
}

func (p *period) fields(c *state.Codec) {
	c.Stamp(&p.end)
	c.Int64(&p.length)
	c.Bool(&p.undated)
	c.Text(&p.node)
	state.List(c, &p.points, func(point *windowPoint) {
		c.Text(&point.name)
		state.List(c, &point.figures, c.Text)
	})
	state.List(c, &p.tallies, func(t *tally) { t.fields(c) })
	c.Bool(&p.partial)
	c.Bool(&p.estimated)
	c.Int64(&p.reach)
	p.route.Fields(c)
}

// breakStreams notes that readings were missed, for the values that were last counted before a time.
func (r *windowRecord) breakStreams(before int64) {
	for i := range r.streams {
		r.streams[i].broken = r.streams[i].broken || r.streams[i].at < before
	}
}

// followClock moves the record's times to this boot's monotonic clock, and reports whether that can be done.
func (r *windowRecord) followClock(now clock.Stamp) bool {
	mono, known := r.seen.MonoAt(now)
	if !known {
		r.lastEnd = 0
		r.streams = slices.Repeat([]stream{{at: never, broken: true}}, len(r.streams))
		return false
	}
	shift := mono - r.seen.Mono
	r.seen.Mono = mono
	r.seen.Boot = now.Boot
	if r.lastEnd != 0 {
		r.lastEnd += shift
	}
	for i := range r.streams {
		r.streams[i].at += shift
	}
	if r.open != nil {
		r.open.end.Mono += shift
		r.open.end.Boot = now.Boot
	}
	return true
}

// inherit gives the period the faults of a message that it takes values from, which may be another window's summary.
func (p *period) inherit(msg *rules.Message) {
	p.route.Include(msg)
	if msg.NextIn == 0 {
		return
	}
	p.partial = p.partial || msg.Get("partial").Bool()
	if msg.Get("estimated").Bool() {
		p.estimated = true
		p.reach = max(p.reach, p.end.Unix-msg.Get("counted_from").Int())
	}
}

// cutShort ends the period before its time.
func (p *period) cutShort(at clock.Stamp) {
	p.reach -= p.end.Unix - at.Unix
	p.end = at
	p.partial = true
}

// figures returns the values of the summary.
func (p *period) figures() (fields []message.Field) {
	for i, point := range p.points {
		for _, figure := range point.figures {
			fields = append(fields, message.Field{Name: point.name + "_" + figure, Value: p.tallies[i].figure(figure)})
		}
	}
	if p.partial {
		fields = append(fields, message.Field{Name: "partial", Value: message.BoolValue(true)})
	}
	if p.maybeSent {
		fields = append(fields, message.Field{Name: "repeat", Value: message.BoolValue(true)})
	}
	if p.estimated {
		fields = append(fields, message.Field{Name: "estimated", Value: message.BoolValue(true)})
		fields = append(fields, message.IntField("counted_from", p.end.Unix-p.reach))
	}
	return fields
}

// summary makes the period's message at a window.
func (p *period) summary(node *rules.Node, d *rules.DeviceState) *rules.Message {
	m := message.NewEvent(message.Telemetry, d.Name(), message.Normal, p.figures()...)
	m.Stamp = p.end
	m.Summary = true
	return node.NewMessage(d, m, p.route)
}

// endOrphanedPeriod ends a period that was left open by a window which was edited or removed while the
// gateway was stopped. It leaves by the window that is in that one's place. Without one it is an event, since
// the nodes that would have shaped and routed it are not known.
func endOrphanedPeriod(o rules.Orphan) (event *message.Message) {
	r := rules.Kept[windowRecord](o.Node, o.Device)
	p := r.open
	if p == nil {
		return nil
	}
	r.open = nil
	r.lost = true
	p.cutShort(r.seen)
	node := o.Successors[p.node]
	if node == nil {
		event = message.NewEvent("window_abandoned", o.Device.Name(), message.High, p.figures()...)
		event.Stamp = p.end
		return event
	}
	msg := p.summary(node, o.Device)
	msg.Early = true
	msg.Continue(summarised(node))
	return nil
}
