//go:build !slim

package snmp

import (
	"math"
	"time"

	"github.com/gosnmp/gosnmp"

	"tidegate/internal/message"
)

// sysUpTime is the time since the agent started, in ticks. It is 0 again after 497 days.
const (
	sysUpTime = ".1.3.6.1.2.1.1.3.0"
	tick      = 10 * time.Millisecond
)

var (
	notCounter  = message.BadValue("`counter` needs a Counter32 or Counter64; for other numbers use the `delta` or `rate` rule")
	noUptime    = message.BadValue("the agent gives no sysUpTime, so a wrap cannot be told from a restart")
	restarted   = message.BadValue("the agent has restarted since the last poll")
	cleared     = message.BadValue("the counter has been reset since the last poll")
	notCompared = message.BadValue("a `counter` needs an earlier poll to compare with; ask the running gateway after two polls")
	mayWrap     = message.BadValue("the counter may have wrapped more than once; poll more often, or use a 64-bit one")
)

// sample is one reading of a counter.
type sample struct {
	name            string // its OID; empty for no sample
	count           uint64
	uptime          uint32
	asked, answered time.Time
	pace            float64 // counts a second, up to this sample; negative if not known
}

// follow returns the increase or rate since last, and the sample to compare the next with.
func (f *field) follow(last sample, v, uptime gosnmp.SnmpPDU, s *session) (message.Value, sample) {
	raw := valueOf(v)
	ticks, hasUptime := uptime.Value.(uint32)
	switch {
	case !raw.Good():
		return raw, sample{}
	case v.Type != gosnmp.Counter32 && v.Type != gosnmp.Counter64:
		return notCounter, sample{}
	case !hasUptime:
		return noUptime, sample{}
	}
	now := sample{name: v.Name, count: raw.Bits(), uptime: ticks, asked: s.asked, answered: s.answered, pace: -1}
	if last.name == "" {
		return message.Value{}, now
	}
	if !now.ranSince(last) {
		return restarted, now
	}
	if now.name != last.name {
		return cleared, now
	}
	seconds := (time.Duration(now.uptime-last.uptime) * tick).Seconds()
	if seconds == 0 {
		return message.Value{}, last
	}
	increase, problem := now.increaseOver(last, v.Type, seconds)
	if problem.Kind() == message.Bad {
		return problem, now
	}
	now.pace = float64(increase) / seconds
	if f.Counter == "rate" {
		return message.Float64Value(math.Round(now.pace*1000) / 1000), now
	}
	return message.UintValue(increase), now
}

// ranSince reports whether the agent's uptime has grown as our clock has. Merely being
// greater is not enough: an agent that restarts in a long outage has that too.
func (s sample) ranSince(last sample) bool {
	advance := time.Duration(s.uptime-last.uptime) * tick
	least := s.asked.Sub(last.answered)
	most := s.answered.Sub(last.asked)
	slack := time.Second + most/100 // for agents that count whole seconds, and for cheap clocks
	return advance >= least-slack && advance <= most+slack
}

// increaseOver takes a fall for a wrap only if it fits the counter's pace, since counters are also cleared by hand.
func (s sample) increaseOver(last sample, kind gosnmp.Asn1BER, seconds float64) (increase uint64, problem message.Value) {
	const halfRange = 1 << 31
	const smallStep = 1 << 24
	expected := last.pace * seconds
	wrapped := uint64(uint32(s.count - last.count))
	switch {
	case kind == gosnmp.Counter32 && expected > halfRange:
		return 0, mayWrap
	case s.count >= last.count:
		return s.count - last.count, message.Value{}
	case kind == gosnmp.Counter32 && float64(wrapped) < min(halfRange, max(smallStep, 10*expected)):
		return wrapped, message.Value{}
	}
	return 0, cleared
}
