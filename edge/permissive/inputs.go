package permissive

import (
	"time"

	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

// settleTime is how long after a write, in milliseconds, a reading may still show the value from before it.
const settleTime = 1000

// unreadWrite is a write that no reading shows yet. Until one does, the point's latest reading may be
// wrong, and two pumps that each need the other to be off could both be started between two polls.
type unreadWrite struct {
	value     setting
	held      bool // the point is a variable, which shows the value as soon as it has it
	isRelease bool // there is no value, and any later reading shows what has taken its place
	underWay  bool
	ended     int64
}

// shownBy reports whether a sample tells what became of the write.
func (u unreadWrite) shownBy(s latest.Sample) bool {
	if u.underWay {
		return u.held && u.value.readsAs(s.Value)
	}
	if u.isRelease {
		return s.At > u.ended
	}
	return s.At >= u.ended+settleTime || s.At >= u.ended && u.value.readsAs(s.Value)
}

// input returns a point's value, which is Bad if it may not be acted on.
func (g *Gate) input(at formula.Point, maxAge time.Duration) message.Value {
	sample, err := g.env.Read(at.Device, at.Name, maxAge)
	if err != nil {
		return message.BadValue(err.Error())
	}
	if u, found := g.unread[at]; found && !u.shownBy(sample) {
		return message.BadValue("it has not been read since it was written")
	}
	delete(g.unread, at)
	return sample.Value
}

// beginUnread notes a write, unless the point is known to have that value already.
func (g *Gate) beginUnread(a *attempt) {
	a.unreadBefore, a.wasUnread = g.unread[a.Point]
	if a.isRelease || !a.value.readsAs(a.own) {
		g.unread[a.Point] = unreadWrite{value: a.value, held: a.point.Held, underWay: true}
	}
}

func (g *Gate) endUnread(a *attempt, mayHaveEffect bool) {
	switch {
	case !g.unread[a.Point].underWay:
	case mayHaveEffect && !a.point.Held:
		g.unread[a.Point] = unreadWrite{value: a.value, isRelease: a.isRelease, ended: g.env.Now().Mono}
	case a.wasUnread && !a.point.Held:
		g.unread[a.Point] = a.unreadBefore
	default:
		delete(g.unread, a.Point)
	}
}
