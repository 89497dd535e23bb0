package rules

import (
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Kind is a kind of node.
type Kind struct {
	Name string
	Doc  string // one sentence, for the JSON Schema
	Role Role
	// Forms holds a zero value of each type that the node's settings may be
	// written as. Structs are tagged as conf.Field describes.
	Forms []any
	// Build reads a node's settings and records their mistakes there. After a
	// mistake it may return nil, since the program will never run.
	Build func(b *Builder, settings conf.Node) Step

	// Orphaned, if set, is called at a start for each record that Kept has stored for a node of this kind
	// which the config no longer has. The record is then deleted. It may return an event, which meets no node.
	Orphaned func(Orphan) *message.Message
	// Upgrade, if set, makes this kind's record from what the first release stored.
	Upgrade func(LegacyCounter) state.Record
}

// Orphan is a record whose node has left the config.
type Orphan struct {
	Node   *Node // only stands in for that node, so that Kept finds the record
	Device *DeviceState
	// Successors are the running nodes of the same kind, by their IDs.
	Successors map[string]*Node
}

// Role says what a node does. It decides whether a message passes the node by after a failure that the config does not deal with.
type Role uint8

// The roles.
const (
	Acts       Role = iota // it has an effect outside the message, so any such failure skips it
	Watches                // it raises alarms or keeps a total, so a failed decision skips it
	Transforms             // it changes the message, or where that goes
	Filters                // it chooses among messages or values, and its choice to drop one stands
	Discards               // it drops every message, so after such a failure the message is buffered instead
)

// Step is what a node does. It must not change once it is built. Its state is in PerDevice, PerNode or Kept.
type Step interface {
	// Run handles one message. A panic fails that message only.
	Run(node *Node, msg *Message) Outcome
}

// Starter is a Step with something to do before any message comes.
type Starter interface {
	// Start is called when the gateway starts, and again at every reload. A node
	// that a reload leaves alone still has its state and its timers then.
	Start(node *Node)
}

// Restorer is a Step that saves messages in a Hold.
type Restorer interface {
	// Restore is called before Start for each message that the node was holding at a crash, in their order.
	Restore(node *Node, r Restored)
}

// StepFunc is a Step that is only a function.
type StepFunc func(node *Node, msg *Message) Outcome

// Run calls the function.
func (a StepFunc) Run(node *Node, msg *Message) Outcome { return a(node, msg) }
