package modbus

import (
	"context"
	"time"

	"tidegate/drivers"
)

// parseDialIn makes the URL the place where a converter connects to us. Each converter is a bus of its own.
func (s *spec) parseDialIn(d *drivers.Declaration) {
	if s.DialIn == nil || s.URL.address == "" {
		return
	}
	if s.URL.network != "tcp" {
		d.Settings.Get("dial_in").Errorf("`dial_in` needs a URL that starts with tcp://, rtu+tcp:// or ascii+tcp://")
		return
	}
	s.caller = s.DialIn.Caller(d, s.URL.network, s.URL.address)
	s.URL.converter = s.caller.Name()
}

// name is what people call the bus.
func (p place) name() string {
	if p.converter == "" {
		return p.address
	}
	return p.converter + " at " + p.address
}

// awaitConverter takes the place of dialing.
func awaitConverter(ctx context.Context, l *Link, wait time.Duration) (conn, error) {
	socket, err := l.station.Newest(ctx, wait)
	if err != nil {
		return nil, err
	}
	return descriptor{socket}, nil
}

// skipChatter drops a heartbeat or id from the start of b.in. It is called only where
// no frame begins, so the same bytes inside a reply are left alone. With partial, more must come first.
func (b *bus) skipChatter(c *call) (skipped, partial bool) {
	if c.station == nil {
		return false, false
	}
	size, partial := c.station.Chatter(b.in)
	b.in = b.in[size:]
	return size > 0, partial
}

// skipAllChatter is skipChatter for when no reply is awaited.
func (b *bus) skipAllChatter(c *call) {
	for skipped := true; skipped; {
		skipped, _ = b.skipChatter(c)
	}
}

// readyConverter reads what a converter has sent since the last request. We cannot dial it,
// so its connection is given up only if that is out of step or is not delivering.
func (b *bus) readyConverter(c *call) {
	const mostReads = 1000
	for range mostReads {
		arrived, _ := b.fill(conn.ReadWaiting)
		for b.conn != nil && len(b.in) > 0 {
			if body, size := c.cutMBAP(b.in, b.expects); body != nil {
				b.noteForeignFrame(c, body, size)
				b.in = b.in[size:]
			} else if skipped, _ := b.skipChatter(c); !skipped {
				break
			}
		}
		if !arrived {
			break
		}
	}
	if b.conn != nil && (len(b.in) > 0 || b.conn.Undelivered()) {
		b.drop()
	}
}
