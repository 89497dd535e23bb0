package modbus

import (
	"errors"
	"slices"
	"time"

	"tidegate/drivers/modbus/wire"
)

// maxLate is how many unanswered transactions are remembered.
const maxLate = 64

// exchangeMBAP passes over late replies by their transaction id. It drops the
// connection whenever it may have lost its place in the stream.
func (b *bus) exchangeMBAP(c *call, r *request) ([]byte, error) {
	if err := b.readyMBAP(c, r); err != nil {
		return nil, err
	}
	if _, err := b.send(c, r); err != nil {
		return nil, err
	}
	b.stray = b.stray[:0]
	body, err := b.awaitMBAP(c, r)
	if err != nil {
		b.late = append(b.late[max(0, len(b.late)+1-maxLate):], b.transaction)
		return nil, err
	}
	b.heard = b.lastByte
	b.silences = 0
	return payload(body)
}

// awaitMBAP returns the body of the reply to r.
func (b *bus) awaitMBAP(c *call, r *request) ([]byte, error) {
	arrived, err := b.fill(conn.Read)
	for arrived {
		for len(b.in) > 0 {
			body, size := c.cutMBAP(b.in, b.expects)
			if size == 0 {
				break
			}
			if body == nil {
				skipped, partial := b.skipChatter(c)
				if skipped {
					continue
				}
				if partial {
					break
				}
			}
			switch {
			case body == nil && c.skipsStrayBytes():
				b.keepStray(size)
			case body != nil && wire.Transaction(b.in) != b.transaction:
				b.noteForeignFrame(c, body, size)
			case body != nil && r.answeredBy(r.mend(body)):
				b.in = b.in[size:]
				return r.mend(body), nil
			default:
				return nil, b.dropAndDiagnose(c, r)
			}
			b.in = b.in[size:]
		}
		arrived, err = b.fill(conn.Read)
	}
	b.skipAllChatter(c)
	switch {
	case len(b.in) > 0:
		b.drop()
		return nil, diagnose(c.Link, r, append(b.stray, b.in...), b.transaction)
	case err != nil:
		return nil, err
	case len(b.stray) > 0:
		b.drop()
		return nil, diagnose(c.Link, r, b.stray, b.transaction)
	}
	return nil, b.silenceError(c)
}

// expects reports whether a reply with the transaction id may come.
func (b *bus) expects(transaction uint16) bool {
	return transaction == b.transaction || slices.Contains(b.late, transaction)
}

// noteForeignFrame notes a frame of another transaction. One that answers none of the
// last few requests is kept, to explain a timeout.
func (b *bus) noteForeignFrame(c *call, body []byte, size int) {
	if !b.expects(wire.Transaction(b.in)) {
		b.stray = append(b.stray[:0], b.in[:size]...)
		return
	}
	c.stale++
	b.noteDelay(body, 2*c.Timeout) // it came during the next request
}

// dropAndDiagnose drops the connection for what is in b.in, once the rest of it has come to show what is wrong.
func (b *bus) dropAndDiagnose(c *call, r *request) error {
	if b.conn.SetDeadline(time.Now().Add(spoiledWait)) == nil {
		for len(b.in) < wire.MaxASCIIFrame {
			if arrived, _ := b.fill(conn.Read); !arrived {
				break
			}
		}
	}
	b.drop()
	return diagnose(c.Link, r, b.in, b.transaction)
}

// readyMBAP connects. A write cannot be sent twice, so it first makes sure that
// the other end has not hung up, and that nothing waits in front of it.
func (b *bus) readyMBAP(c *call, r *request) error {
	if b.conn != nil && r.writes() && c.station != nil {
		b.readyConverter(c)
	} else if b.conn != nil && r.writes() {
		if _, err := b.fill(conn.ReadWaiting); !errors.Is(err, errLost) && (len(b.in) > 0 || b.silences > 0) {
			b.drop()
		}
	}
	if err := b.connect(c); err != nil {
		return err
	}
	return b.pause(c)
}
