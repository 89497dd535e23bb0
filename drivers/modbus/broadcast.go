package modbus

import (
	"fmt"
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
)

const whyBroadcast = "a write to unit 0 reaches every unit on a serial line; give the device's own `unit`, " +
	"or set `broadcast: true` if that is what you want"

// refuseBroadcast returns an error if the settings show that a write would be a broadcast that nobody asked for.
func (l *Link) refuseBroadcast() error {
	serialLine := l.URL.framing != mbap || l.Baud != 0
	if l.Unit == wire.BroadcastUnit && !l.Broadcast && serialLine {
		return fmt.Errorf("%w: %s", drivers.ErrNotWritable, whyBroadcast)
	}
	return nil
}

// ruleOutBroadcast lets a write to unit 0 go only after a read has given data, which a broadcast never does.
func (c *call) ruleOutBroadcast(written span) error {
	if c.Unit != wire.BroadcastUnit {
		return nil
	}
	c.exclusive = true
	var err error
	for _, s := range append(slices.Clone(c.markers), written) {
		_, err = c.read(s)
		if err == nil {
			return nil
		}
		if _, refused := refusal(err); !refused {
			break
		}
	}
	if c.caller.Err() != nil {
		return c.caller.Err()
	}
	return fmt.Errorf("nothing was written, because unit 0 gave no data (%w), so it may be a converter, and %s",
		err, whyBroadcast)
}

// broadcast sends requests that no unit answers, and leaves the units `timeout` to carry out each.
func (c *call) broadcast(requests []request) error {
	for _, r := range requests {
		err := c.bus.sendUnanswered(c, &r)
		c.endWrite(false)
		switch {
		case err != nil && c.sent:
			return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
		case err != nil:
			return err
		}
		c.dropDeadline()
	}
	return fmt.Errorf("%w: it was sent as a broadcast, which no unit confirms", drivers.ErrOutcomeUnknown)
}

func (b *bus) sendUnanswered(c *call, r *request) error {
	if err := b.readySerial(c); err != nil {
		return err
	}
	deadline, err := b.send(c, r)
	for err == nil && time.Now().Before(deadline) {
		_, err = b.fill(conn.Read)
		b.findReply(c, nil, new(bool))
	}
	return err
}
