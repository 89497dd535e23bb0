package variables

import (
	"slices"
	"time"

	"tidegate/internal/message"
)

// RulePause is the least time between two readings that tell of writes by rules.
const RulePause = time.Second

// Reporter decides when a device of variables sends a reading. The zero Reporter has sent none.
type Reporter struct{ last *message.Message }

// Due reports whether to send m, which is a Reading of s, and if so takes it as sent. That is so when a poll is due, and when
// a value has changed and pause has passed since the last was sent. next is how soon to ask again, if nothing changes.
func (r *Reporter) Due(s *Spec, m *message.Message, pause time.Duration) (due bool, next time.Duration) {
	if r.last != nil {
		period := s.poll
		if !slices.EqualFunc(m.Values, r.last.Values, message.Value.Equal) {
			period = min(period, pause)
		}
		if wait := period - time.Duration(m.Stamp.Mono-r.last.Stamp.Mono)*time.Millisecond; wait > 0 {
			return false, wait
		}
	}
	r.last = &message.Message{Values: m.Values, Stamp: m.Stamp}
	return true, s.poll
}
