package http

import (
	"errors"
	"time"

	"tidegate/edge/uplink"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

const (
	// refusalsBelieved is how many messages in a row may be refused before the server itself is in doubt.
	refusalsBelieved = 3
	// refusalsBelievedAfterTest is how many more may be once the server has passed a test.
	refusalsBelievedAfterTest = 100
)

// refusalCheck tells a row of bad messages from a server, or a proxy, that answers 400 to everything.
type refusalCheck struct {
	refusals  int              // how many more are believed
	lastTaken *message.Message // nil until the server has taken one
}

// checkRefusal takes the outcome of a Send that ended with the message last. It marks a refusal that is doubtful.
func (c *conn) checkRefusal(outcome error, last *message.Message, sent uplink.Sent, began time.Time) {
	check := &c.checks[last.Lane]
	if outcome == nil {
		check.refusals = max(check.refusals, refusalsBelieved)
		check.lastTaken = last
		return
	}
	refusal, refused := errors.AsType[*uplink.Refusal](outcome)
	if !refused || !refusal.Permanent || sent.Messages > 1 {
		return
	}
	switch {
	case check.refusals > 0:
		check.refusals--
	case c.takesKnownMessage(check.lastTaken, began):
		check.refusals = refusalsBelievedAfterTest
	default:
		refusal.Doubtful = true
	}
}

// takesKnownMessage reports whether the server takes a message that it has taken before, which may be nil.
func (c *conn) takesKnownMessage(known *message.Message, began time.Time) bool {
	if c.isInflux() {
		// InfluxDB refuses a line for its age, so only a new one is sure to be good.
		known = message.NewEvent("test", "", message.Normal)
		known.Stamp = clock.Now()
	}
	if known == nil {
		return false
	}
	parts, _, _ := c.pack(c.ctx, []*message.Message{known}, int(c.MaxMessageSize))
	return len(parts) > 0 && c.postAll(parts[len(parts)-1:], began) == nil
}
