package gpio

import (
	"testing"

	"tidegate/drivers/drivertest"
)

func (l *fakeLine) leave() (int, error) { return l.offset, nil }

func (f *fake) inherit(descriptor int) (h handle) {
	f.do(func() { h = f.held[descriptor] })
	return h
}

func TestAnOutputHoldsThroughAChangeOfVersionAndAPulseEnds(t *testing.T) {
	for _, c := range []struct{ points, atClose, atStart, reading string }{
		{"out: {line: L0, writable: true}", "", "", "out=true"},
		{"out: {line: L0, writable: true, pulse: 1h}", "low, release", "take low", "out=false"},
	} {
		onSite(t, func(s *site) {
			s.load(c.points)
			_ = s.write(true)
			s.check("take low, high", "out=true")
			s.host.BeginHandOver()
			s.Close()
			s.check(c.atClose, "")

			next := &site{fake: s.fake, t: s.t, host: drivertest.Host(s.t)}
			next.load(c.points)
			next.check(c.atStart, c.reading)
			next.Close()
			next.check("low, release", "")
		})
	}
}
