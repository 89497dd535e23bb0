package modbus

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"tidegate/drivers/modbus/wire"
	"tidegate/internal/hint"
)

// spoiledWait is the quiet after which a full-length frame that is not valid is
// taken to have been the reply. It outlasts the batching of a USB adapter.
const spoiledWait = 50 * time.Millisecond

// catchUp makes it safe to send r on a link with no transaction ids. While a
// reply that could pass for r's is owed, it reads something of another size:
// once that is answered, the older reply has either come or never will. The
// same read shows whether there is an echo that could pass for r's confirmation.
func (b *bus) catchUp(c *call, r *request) error {
	for tries := 0; ; tries++ {
		if err := b.readySerial(c); err != nil {
			return err
		}
		mustLearnEcho := tries <= 1 && r.mirrored() && b.echoOf(c) == echoUnknown
		if c.anyReply || !b.owes(r) && !mustLearnEcho {
			return nil
		}
		marker := c.marker(r)
		if _, err := b.exchangeSerial(c, &marker); err != nil {
			if _, answered := errors.AsType[wire.Exception](err); !answered {
				return err
			}
		}
	}
}

func (b *bus) echoOf(c *call) echoState {
	switch {
	case c.URL.framing == mbap:
		return echoAbsent
	case c.Echo != nil && *c.Echo, b.echo == echoPresent:
		return echoPresent
	case c.Echo != nil:
		return echoAbsent
	}
	return b.echo
}

// readySerial connects, and waits until the line is quiet and nothing is left to read.
func (b *bus) readySerial(c *call) error {
	began := time.Now()
	reopened := false
	for {
		if err := b.connect(c); err != nil {
			return err
		}
		if err := b.pause(c); err != nil {
			return err
		}
		arrived, err := b.fill(conn.ReadWaiting)
		switch {
		case err != nil && reopened:
			return err
		case err != nil:
			reopened = true
		case !arrived:
			b.in = nil
			return nil
		case time.Since(began) > c.Timeout+c.Settle+2*max(c.Gap, c.UnitGap)+wire.MaxASCIIFrame*c.charTime:
			b.in = nil
			return hint.With(fmt.Errorf("%w: the line is never quiet", errGarbled),
				"it may have another master, or lack bias resistors")
		default:
			b.findReply(c, nil, new(bool))
		}
	}
}

// exchangeSerial sends r with no transaction id to go by, on a line that is ready.
func (b *bus) exchangeSerial(c *call, r *request) ([]byte, error) {
	deadline, err := b.send(c, r)
	if c.sent || err == nil {
		b.owe(r, b.lastByte, c.Timeout)
	}
	if err != nil {
		return nil, err
	}
	b.stray = b.stray[:0]
	echoed := false
	for {
		arrived, err := b.fill(conn.Read)
		if err != nil {
			return nil, err
		}
		if !arrived {
			break
		}
		if body := b.findReply(c, r, &echoed); body != nil {
			b.heard = b.lastByte
			b.silences = 0
			delete(b.odd, r.unit)
			// A stray byte or two is only the line turning round.
			if b.echo == echoUnknown && !r.writes() && len(b.stray) < 4 && !b.owesUnit(r.unit) {
				b.echo = echoAbsent
			}
			return payload(body)
		}
		until := deadline
		spoiled := !r.writes() && len(b.stray)+len(b.in) >= c.URL.framing.size(r.replySize()) && len(b.in) < 3
		if soon := b.lastByte.Add(spoiledWait + c.frameGap()); spoiled && soon.Before(deadline) {
			until = soon
		}
		if err := b.conn.SetDeadline(until); err != nil {
			return nil, b.linkLost(err)
		}
	}
	return nil, b.explainFailure(c, r)
}

// explainFailure says why nothing that has come is the reply to r.
func (b *bus) explainFailure(c *call, r *request) error {
	got := append(b.stray, b.in...)
	b.in = nil
	if len(got) <= 2 {
		// Where registers have another size, a reply can pass for a late one to the request before.
		if odd := b.odd[r.unit]; odd != nil && c.stale > 0 {
			return odd
		}
		return b.silenceError(c)
	}
	err := diagnose(c.Link, r, got, b.transaction)
	if odd, ok := errors.AsType[*oddReply](err); ok {
		if b.odd == nil {
			b.odd = map[uint8]*oddReply{}
		}
		b.odd[r.unit] = odd
	}
	return err
}

// findReply uses up b.in as far as it can, and returns the body of the reply to r if
// that is there. r is nil between requests.
func (b *bus) findReply(c *call, r *request, echoed *bool) []byte {
	for len(b.in) > 0 {
		body, size := b.cut(c)
		answers := r != nil && body != nil && r.answeredBy(body)
		// Part of a request can have a valid checksum, so the echo is looked for first.
		if r != nil && !*echoed && (!answers || b.echoOf(c) != echoAbsent) {
			if bytes.HasPrefix(b.in, b.out) {
				b.in = b.in[len(b.out):]
				*echoed = true
				if !r.mirrored() {
					b.echo = echoPresent
				}
				continue
			}
			if bytes.HasPrefix(b.out, b.in) {
				return nil
			}
		}
		if size == 0 {
			return nil
		}
		if body == nil {
			skipped, partial := b.skipChatter(c)
			if skipped {
				continue
			}
			if partial {
				return nil
			}
		}
		if body == nil || !b.recordReply(body, answers) {
			b.keepStray(size)
		} else if !answers {
			c.stale++
		}
		b.in = b.in[size:]
		if answers {
			return body
		}
	}
	return nil
}

// keepStray keeps the first bytes of b.in, which make no sense, to explain a failure.
func (b *bus) keepStray(size int) {
	room := max(0, wire.MaxASCIIFrame-len(b.stray))
	b.stray = append(b.stray, b.in[:min(size, room)]...)
}

// cut takes a frame from the start of b.in, as the cut functions do.
func (b *bus) cut(c *call) (body []byte, size int) {
	switch b.url.framing {
	case ascii:
		body, size = wire.CutASCII(b.in)
	case mbap:
		body, size = c.cutMBAP(b.in, func(uint16) bool { return true })
	default:
		if r := b.awaited(b.in); r != nil {
			return r.cutRTU(b.in)
		}
		return nil, 1
	}
	if body == nil {
		return nil, size
	}
	if r := b.awaited(body); r != nil {
		body = r.mend(body)
	}
	return body, size
}
