package modbus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/serialport"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

// A socket is replaced after this many timeouts in a row, and a serial port or one that we cannot dial when it also seems hung.
const maxSilences = 2

// bus owns one serial port or network endpoint, which carries one request at a time.
type bus struct {
	turns
	trace    io.Writer
	dial     func(context.Context, *Link) (conn, error)
	live     atomic.Int32 // devices whose last poll was answered
	dead     atomic.Int32 // devices whose last poll was not
	requests atomic.Int64
	failures atomic.Int64
	guests   guests

	// The rest belongs to whoever has the turn.
	conn     conn
	url      URL // that conn was opened with
	line     serialport.Line
	opened   time.Time
	heard    time.Time // of the last reply
	silences int       // timeouts since the last reply
	outage   struct {
		err     error
		retry   time.Time
		backoff link.Backoff
	}

	lastByte    time.Time // when the wire was last in use
	lastUnit    uint8
	lastGap     time.Duration
	lastUnitGap time.Duration

	out         []byte // the last frame sent
	body        []byte // of that frame
	in          []byte // what has been read and not used, a part of inSpace
	inSpace     [2*wire.MaxASCIIFrame + 2]byte
	transaction uint16
	late        []uint16 // the latest transactions that went unanswered
	ledger
}

func shareBus(host *drivers.Host, url URL) (*bus, func()) {
	return drivers.Share(host, url.place, func() *bus { return &bus{trace: host.Trace, dial: dial} })
}

// Close is called when the last device has gone.
func (b *bus) Close() {
	if b.conn != nil {
		_ = b.conn.Close()
	}
}

// exchange sends r once and returns the data of its reply, which lasts until the next exchange.
func (b *bus) exchange(c *call, r *request) (data []byte, err error) {
	if c.URL.framing == mbap && !c.IgnoreTransaction {
		data, err = b.exchangeMBAP(c, r)
	} else if err = b.catchUp(c, r); err == nil {
		data, err = b.exchangeSerial(c, r)
	}
	if err == nil {
		return data, nil
	}
	if unanswered(err) || errors.Is(err, errLost) {
		b.failures.Add(1)
	}
	if errors.Is(err, errSilent) && !c.anyReply && (!c.probing || b.live.Load() == 0) {
		b.silences++
		silent := min(time.Since(b.heard), time.Since(b.opened))
		dialed := !c.URL.Serial() && c.station == nil
		if b.silences >= maxSilences && (dialed || silent > serialport.HungAfter) {
			b.drop()
		}
	}
	return data, err
}

// connect opens the link if need be, or opens it again for a device with other line settings.
func (b *bus) connect(c *call) error {
	if b.conn != nil && (b.url != c.URL || b.line != c.Line && c.URL.Serial()) {
		_ = b.conn.Close()
		b.conn = nil
	}
	if b.conn != nil {
		return nil
	}
	o := &b.outage
	if o.err != nil && c.rank != command && time.Now().Before(o.retry) {
		return o.err
	}
	opened, err := b.dial(c.ctx, c.Link)
	now := time.Now()
	switch {
	case err == nil:
		b.conn = opened
		b.url = c.URL
		b.line = c.Line
		b.opened = now
		b.lastByte = now
		b.silences = 0
		b.in = nil
		o.err = nil
		return nil
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	case o.err == nil:
		o.backoff = serialport.Backoff()
	}
	// The cause is flattened, so that a dial's timeout is not taken for a command's.
	o.err = hint.Reword(err.Error(), err)
	if c.URL.Serial() {
		o.err = drivers.LinkFault(err)
	}
	o.retry = time.Now().Add(o.backoff.Next())
	return o.err
}

// drop gives up on the link. What comes back may be another adapter.
func (b *bus) drop() {
	if b.conn != nil {
		b.conn.Abort()
		b.conn = nil
		b.echo = echoUnknown
	}
}

// linkLost drops the link after an I/O error, and explains that error.
func (b *bus) linkLost(err error) error {
	b.drop()
	if errors.Is(err, io.EOF) && !b.url.Serial() {
		return hint.With(fmt.Errorf("%w: %s closed the connection", errLost, b.url.name()),
			"it may take only one client, or another framing")
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s: %w", b.url.address, serialport.ErrUnplugged)
	}
	return fmt.Errorf("%w: %w", errLost, err)
}

// pause waits until the devices have had the quiet that they need.
func (b *bus) pause(c *call) error {
	quiet := max(c.frameGap(), c.Gap, b.lastGap)
	if c.Unit != b.lastUnit {
		quiet = max(quiet, c.UnitGap, b.lastUnitGap)
	}
	if quiet+c.Settle > 0 {
		if wait := max(time.Until(b.lastByte.Add(quiet)), time.Until(b.opened.Add(c.Settle))); wait > 0 {
			link.Sleep(c.ctx, wait)
		}
	}
	return c.ctx.Err()
}

// send puts r on the wire, and returns the deadline for its reply.
func (b *bus) send(c *call, r *request) (time.Time, error) {
	b.transaction++
	if c.Quirks != (Quirks{}) {
		r.quirks = &c.Quirks
	}
	b.body = r.appendBody(b.body[:0])
	b.out = c.URL.framing.appendFrame(b.out[:0], b.body, b.transaction)
	b.lastByte = time.Now().Add(time.Duration(len(b.out)) * c.charTime)
	b.lastUnit = c.Unit
	b.lastGap = c.Gap
	b.lastUnitGap = c.UnitGap
	deadline := b.lastByte.Add(c.replyTimeout + c.replyTime(r))
	if err := b.conn.SetDeadline(deadline); err != nil {
		return time.Time{}, b.linkLost(err)
	}
	if err := c.commit(r); err != nil {
		return time.Time{}, err
	}
	b.requests.Add(1)
	b.traceBytes('>', b.out)
	if _, err := b.conn.Write(b.out); err != nil {
		return time.Time{}, b.linkLost(err)
	}
	if r.writes() && c.URL.network == "tcp" {
		c.endWatch = abortIfLate(c.caller, b.conn)
	}
	return deadline, nil
}

// fill adds to b.in with one of the conn's read methods. It reports false if nothing came in time.
func (b *bus) fill(read func(conn, []byte) (int, error)) (bool, error) {
	kept := copy(b.inSpace[:], b.in)
	n, err := read(b.conn, b.inSpace[kept:])
	b.in = b.inSpace[:kept+n]
	if n > 0 {
		b.lastByte = time.Now()
		b.traceBytes('<', b.in[kept:])
		return true, nil
	}
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return false, b.linkLost(err)
}

func (b *bus) traceBytes(direction rune, data []byte) {
	if b.trace == nil {
		return
	}
	format := "%s %c % X"
	if b.url.framing == ascii {
		format = "%s %c %+q"
	}
	drivers.Tracef(b.trace, format, b.url.name(), direction, data)
}
