package modbus

import (
	"errors"
	"fmt"

	"tidegate/drivers/modbus/wire"
	"tidegate/internal/hint"
)

// The ways in which a request that was sent can go unanswered.
var (
	errSilent  = errors.New("timeout")
	errGarbled = errors.New("bad reply")
	errLost    = errors.New("the link was lost")
)

// unanswered reports whether err may be the fault of one unit or frame, not of the link.
func unanswered(err error) bool { return errors.Is(err, errSilent) || errors.Is(err, errGarbled) }

// refusal returns the exception in err, if it came from the device itself.
func refusal(err error) (wire.Exception, bool) {
	e, ok := errors.AsType[wire.Exception](err)
	return e, ok && e != wire.NoPath && e != wire.NoTarget
}

// readError names the wire address, and what most often causes the exception there.
func readError(err error, s span) error {
	advice := ""
	e, _ := refusal(err)
	switch {
	case e == wire.IllegalFunction && !s.table.Bits():
		advice = fmt.Sprintf("try `%v`", Holding+Input-s.table.plain())
	case e == wire.IllegalAddress && s.start > 30000 && s.start < 50000:
		advice = fmt.Sprintf("if that is the manual's number, use `register: %d`", s.start)
	case e == wire.IllegalAddress:
		advice = "the manual may count from 1"
	}
	return hint.With(fmt.Errorf("%v: %w", s, err), advice)
}

// silenceError says what to try when nothing came back in time.
func (b *bus) silenceError(c *call) error {
	l := c.Link
	advice := "check its power and `unit`"
	switch {
	case c.stale > 0:
		advice = "replies are arriving late, so raise `timeout`"
	case !b.heard.IsZero():
	case l.URL.Serial():
		advice = fmt.Sprintf("check `unit`, the line settings (%v) and that A and B are not swapped, or run `tidegate scan`",
			l.Line)
	case l.URL.framing == mbap:
		advice = fmt.Sprintf("check `unit`; a converter that passes bytes through needs rtu+%s://", l.URL.network)
	default:
		advice = fmt.Sprintf("check `unit` and the converter's line settings; one that speaks Modbus TCP needs %s://",
			l.URL.network)
	}
	return hint.With(fmt.Errorf("%w: no reply from unit %d in %v", errSilent, l.Unit, l.Timeout), advice)
}
