package tbsim

import (
	"strconv"
	"strings"
	"time"
)

// meter is a list of token buckets that refill continuously.
type meter []*bucket

type bucket struct {
	capacity, seconds, tokens float64
	at                        time.Time
}

func (l Limits) meters() map[string]meter {
	return map[string]meter{"messages": newMeter(l.Messages), "telemetry": newMeter(l.Telemetry), "points": newMeter(l.Points)}
}

func newMeter(limits string) (m meter) {
	for limit := range strings.SplitSeq(limits, ",") {
		if left, right, ok := strings.Cut(limit, ":"); ok {
			capacity, _ := strconv.ParseFloat(left, 64)
			seconds, _ := strconv.ParseFloat(right, 64)
			m = append(m, &bucket{capacity, seconds, capacity, time.Now()})
		}
	}
	return m
}

func (m meter) take(n int) bool {
	now := time.Now()
	for _, b := range m {
		b.tokens = min(b.capacity, b.tokens+now.Sub(b.at).Seconds()*b.capacity/b.seconds)
		b.at = now
		if b.tokens < float64(n) {
			return false
		}
	}
	for _, b := range m {
		b.tokens -= float64(n)
	}
	return true
}

// takeTokens takes n tokens of a kind for a device.
func (s *Server) takeTokens(name, kind string, n int) bool {
	reported := s.children
	if name == "" {
		reported = s.own
	}
	switch {
	case !s.shared[kind].take(n):
	case !reported[kind].take(n):
		s.fault("over the reported limit on %s, for %q", kind, name)
	default:
		return true
	}
	s.limited++
	return false
}
