package nodes

import (
	"slices"
	"time"

	"tidegate/rules"
)

// tolerances returns how many milliseconds of a period may go unread, or be counted with the next, before its
// summary is marked. tight holds where readings are known to have been missed, and loose where they may just be few.
func (n *window) tolerances(poll time.Duration) (tight, loose int64) {
	gap := poll.Milliseconds() * 3 / 2
	return max(gap, n.every/100), max(gap, n.every/10)
}

// poll is the time between the point's values, or between those of the slowest counter that it is made from.
func (p *windowPoint) poll(d *rules.DeviceState) time.Duration {
	if len(p.counters) == 0 {
		return d.Poll(p.name)
	}
	var slowest time.Duration
	for _, counter := range p.counters {
		slowest = max(slowest, d.Poll(counter))
	}
	return slowest
}

// findDeltas has the deltas that the point is made from say which time they stand for.
func (p *windowPoint) findDeltas(origin *rules.Origin) {
	for _, maker := range origin.Makers {
		if delta, ok := maker.(*deltaNode); ok {
			delta.windowed = true
			p.deltas = append(p.deltas, delta.As)
			p.counters = append(p.counters, delta.Point)
		}
	}
}

// spanOf returns the time that the point's value in msg stands for, if it is made from deltas.
func (p *windowPoint) spanOf(msg *rules.Message) (found *rules.Span) {
	for s := msg.Spans; s != nil; s = s.Next {
		if slices.Contains(p.deltas, s.Delta) && (found == nil || !s.Believed || found.Believed && s.From < found.From) {
			found = s
		}
	}
	return found
}

// isDoubted reports whether a value is a good reading of a counter that a delta has not believed.
func isDoubted(msg *rules.Message, name string) bool {
	for s := msg.Spans; s != nil; s = s.Next {
		if s.Point == name && !s.Believed {
			return msg.Get(name).Good()
		}
	}
	return false
}

// markGaps marks the open period if a reading shows that it lacks some of its time, or holds some of another's.
func (n *window) markGaps(msg *rules.Message, r *windowRecord, i int, s *rules.Span, counted bool) {
	p := r.open
	stream := &r.streams[i]
	t := &r.open.tallies[i]
	t.spanned = t.spanned || s != nil
	// A counter's first reading has no delta, and is where its time begins.
	baseline := s != nil && s.Believed && s.From == msg.ReadAt
	if !counted && !baseline {
		// A delta's time ends with its last reading, and a plain value holds until one is missed.
		if !stream.broken && s == nil {
			stream.at = msg.ReadAt
		}
		stream.broken = true
		return
	}
	tight, _ := n.tolerances(n.points[i].poll(msg.DeviceState()))
	start := p.end.Mono - p.length
	switch {
	case p.undated:
		// Its place in the period is not known, but what a delta covers still adds up.
		if s != nil {
			t.covered += msg.ReadAt - s.From
			p.estimated = p.estimated || s.Estimated
		}
		p.partial = p.partial || s == nil && stream.broken
	case s != nil:
		t.covered += msg.ReadAt - s.From
		p.reach = max(p.reach, p.end.Mono-s.From)
		p.partial = p.partial || min(s.Unseen, msg.ReadAt-start) > tight
		p.estimated = p.estimated || s.Estimated || s.Broken && start-s.From > tight
	case stream.broken && !slices.Equal(n.points[i].figures, []string{"last"}):
		p.partial = p.partial || msg.ReadAt-max(stream.at, start) > tight
	}
	stream.at = msg.ReadAt
	stream.broken = false
}

// markCoverage marks a period that has ended, if its readings do not add up to its length.
func (n *window) markCoverage(d *rules.DeviceState, r *windowRecord, p *period) {
	for i, t := range p.tallies {
		if t.count == 0 && !t.spanned {
			continue
		}
		tight, loose := n.tolerances(n.points[i].poll(d))
		if stream := r.streams[i]; stream.broken && p.end.Mono-stream.at > tight {
			p.partial = true
		}
		if t.spanned {
			p.partial = p.partial || p.length-t.covered > loose
			p.estimated = p.estimated || t.covered-p.length > loose
		}
	}
}
