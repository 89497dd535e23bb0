package sparkplug

import (
	"fmt"
	"hash/crc64"
	"net/url"
	"sync"

	"tidegate/edge/command"
	"tidegate/internal/inert"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

// aliasBits fill five bytes of a varint.
const aliasBits = 35

// deviceID is a device's name as one level of a topic.
func deviceID(name string) string { return inert.Percent(name, reserved+"%") }

type pointName struct{ device, point string }

// aliases numbers the metrics of one node. An alias comes from the metric's name, and not from its place,
// so that a host's command still means the same point after a reload or a restart that the host has yet to see.
type aliases struct {
	mu    sync.Mutex
	names map[uint64]pointName
}

func (a *aliases) assign(name pointName) uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	alias := crc64.Checksum([]byte(name.device+"\x00"+name.point), crc64.MakeTable(crc64.ECMA)) % (1 << aliasBits)
	for {
		holder, taken := a.names[alias]
		if alias != 0 && (!taken || holder == name) {
			a.names[alias] = name
			return alias
		}
		alias++
	}
}

func (a *aliases) release(alias uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.names, alias)
}

func (a *aliases) find(alias uint64) (pointName, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	name, found := a.names[alias]
	return name, found
}

// orders returns none for a command that cannot be read.
func (c *conn) orders(m mqttconn.Incoming) []order {
	orders, err := decodeOrders(m.Payload)
	if m.TooLarge {
		orders = nil
		err = errMalformed
	}
	if err != nil {
		c.warn("a command was not run", "topic", m.Topic, "reason", err)
	}
	return orders
}

func (c *conn) nodeCommand(m mqttconn.Incoming) {
	for _, o := range c.orders(m) {
		if o.name == rebirthMetric && !m.Retained && o.value().Equal(message.BoolValue(true)) {
			c.gate.askRebirth()
		}
	}
}

// deviceCommand submits a write for each metric. Sparkplug has no answers: the audit event tells how each one went.
func (c *conn) deviceCommand(id string, m mqttconn.Incoming) {
	device, err := url.PathUnescape(id)
	if err != nil || device == "" || deviceID(device) != id {
		c.warn("a command was not run", "topic", m.Topic, "reason", "no device has that id")
		return
	}
	for _, o := range c.orders(m) {
		params := command.WriteParams{Device: device, Point: c.pointOf(device, o), Value: o.value()}
		request, _ := command.NewRequest("write", params)
		request.Device = device
		request.Retained = m.Retained
		request.Sent = m.Sent
		c.env.Submit(request, func(command.Response) {})
	}
}

// pointOf gives a name that no point has, for the command path to refuse, if the alias is not that of the device's point.
func (c *conn) pointOf(device string, o order) string {
	if o.alias == 0 {
		return o.name
	}
	name, found := c.node.aliases.find(o.alias)
	if !found || name.device != device || o.name != "" && o.name != name.point {
		return fmt.Sprintf("(alias %d)", o.alias)
	}
	return name.point
}
