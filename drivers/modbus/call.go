package modbus

import (
	"context"
	"errors"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/internal/link"
)

// A unit that answers "busy" is asked again this often, after a pause that doubles.
const (
	busyRetries = 3
	busyPause   = 50 * time.Millisecond
)

// call is one poll or command, from when it asks for the bus until it leaves it.
type call struct {
	*Link
	ticket
	bus      *bus
	charTime time.Duration // 0 if the line's speed is not known
	markers  []span        // what is known to be readable, for catchUp

	ctx          context.Context // for a poll, no longer cancelled once it is on the wire
	caller       context.Context
	replyTimeout time.Duration // the timeout of the next request
	retries      int
	probing      bool   // the unit is believed to be dead
	anyReply     bool   // it is part of a scan, for which silence is usual and a late reply will do
	exclusive    bool   // it is on its way to a write, so nobody is let in between its requests
	sent         bool   // a write has gone out
	stale        int    // late replies seen
	endWatch     func() // set while a write is being watched by abortIfLate
}

func newCall(b *bus, l *Link, t ticket, markers []span) *call {
	return &call{Link: l, ticket: t, bus: b, charTime: l.charTime(), markers: markers}
}

// begin waits for the bus. If it succeeds, end must follow.
func (c *call) begin(ctx context.Context) error {
	c.ctx = ctx
	c.caller = ctx
	c.replyTimeout = c.Timeout
	c.retries = c.Link.retries()
	c.probing = false
	c.exclusive = false
	c.sent = false
	c.stale = 0
	return c.bus.take(ctx, &c.ticket)
}

func (c *call) end() { c.bus.leave() }

// commit is the last check before r goes on the wire.
func (c *call) commit(r *request) error {
	err := c.ctx.Err()
	if r.writes() {
		err = drivers.Expired(c.caller)
	}
	if err != nil {
		return err
	}
	c.sent = c.sent || r.writes()
	if c.rank != command {
		c.ctx = context.Background()
	}
	return nil
}

// read fetches a span, with retries. The data lasts until the next request.
func (c *call) read(s span) ([]byte, error) {
	r := readRequest(c.Unit, s)
	retries := 0
	busy := 0
	redialled := false
	for {
		reused := c.bus.conn != nil
		data, err := c.bus.exchange(c, &r)
		if err == nil {
			return data, nil
		}
		if c.feed != nil && errors.Is(err, errGarbled) {
			c.feed.Reject(err)
		}
		code, _ := refusal(err)
		switch {
		case c.caller.Err() != nil:
		case (code == wire.DeviceBusy || code == wire.Acknowledged) && busy < busyRetries:
			c.pauseBeforeRetry(busyPause << busy)
			busy++
			continue
		case reused && c.bus.conn == nil && !redialled && !errors.Is(err, errSilent):
			redialled = true // many devices hang up on an idle connection
			continue
		case unanswered(err) && retries < c.retries:
			retries++
			c.pauseBeforeRetry(0)
			if c.caller.Err() == nil {
				continue
			}
		}
		return nil, err
	}
}

// pauseBeforeRetry pauses, and lets others use the bus meanwhile.
func (c *call) pauseBeforeRetry(pause time.Duration) {
	switch {
	case c.exclusive:
		c.bus.keepTurn()
		link.Sleep(c.caller, pause)
	case pause == 0:
		c.bus.yield()
	default:
		c.end()
		link.Sleep(c.caller, pause)
		_ = c.bus.take(context.Background(), &c.ticket)
	}
}

// marker returns a read whose reply cannot pass for r's. It keeps to declared
// points if they come in more than one size, since some devices ignore other reads.
func (c *call) marker(r *request) request {
	for _, s := range c.markers {
		if m := readRequest(c.Unit, s); !m.confusable(r) {
			return m
		}
	}
	s := span{table: Table(r.function), start: int(r.address), count: 1}
	switch {
	case r.function == wire.WriteCoil || r.function == wire.WriteCoils:
		s.table = Coil
	case r.writes():
		s.table = Holding
	case s.table.Bits() && r.count <= 8:
		s.count = 9
	case r.count == 1:
		s.count = 2
	}
	s.table = s.table.withWidth(r.width())
	return readRequest(c.Unit, s)
}

// frameGap is the silence between frames, which only a serial line has.
func (c *call) frameGap() time.Duration {
	if !c.URL.Serial() {
		return 0
	}
	return wire.FrameGap(c.charTime)
}

// replyTime is how long the reply to r takes on the wire.
func (c *call) replyTime(r *request) time.Duration {
	return time.Duration(c.URL.framing.size(r.replySize())) * c.charTime
}
