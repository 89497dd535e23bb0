package rules

import (
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Route is what a message has gathered about its way: its lane, its uplinks, the calls that it has yet to return
// to, and whether it is restricted. A node that sums messages up keeps one for the summary.
// The zero Route leads to all uplinks, in the normal lane.
type Route struct {
	lane        message.Lane
	uplinks     []string
	callers     []string
	restriction restriction
}

// Route returns the message's route.
func (msg *Message) Route() Route {
	return Route{lane: msg.Lane, uplinks: msg.Uplinks, callers: msg.callers.identities(), restriction: msg.restriction}
}

// Include restricts the route if a further message that goes into the summary is restricted.
func (r *Route) Include(msg *Message) { r.restriction = max(r.restriction, msg.restriction) }

// NewMessage makes a message of the node's own, which takes a route. It is at the node until its Continue is called.
func (node *Node) NewMessage(d *DeviceState, m *message.Message, r Route) *Message {
	m.Lane = r.lane
	m.Uplinks = r.uplinks
	msg := node.worker.newMessage(node, d, m)
	msg.callers = node.worker.findCallers(r.callers)
	msg.restriction = r.restriction
	return msg
}

// Fields lets a route be part of a state.Record.
func (r *Route) Fields(c *state.Codec) {
	state.Byte(c, &r.lane)
	state.List(c, &r.uplinks, c.Text)
	state.List(c, &r.callers, c.Text)
	state.Byte(c, &r.restriction)
}

// caller is the stack of call nodes that a message has yet to return to.
type caller struct {
	node  *Node
	outer *caller
}

// identities lists the calls, the outermost first.
func (c *caller) identities() []string {
	if c == nil {
		return nil
	}
	return append(c.outer.identities(), c.node.identity)
}

// findCallers is the reverse of identities. It leaves out calls that the program does not have.
func (w *worker) findCallers(identities []string) (callers *caller) {
	for _, identity := range identities {
		if node := w.running.Load().find(func(node *Node) bool { return node.identity == identity }); node != nil {
			callers = &caller{node, callers}
		}
	}
	return callers
}
