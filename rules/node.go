package rules

import (
	"log/slog"
	"slices"
	"sync/atomic"

	"tidegate/internal/clock"
)

// Node is a node at work. It outlasts reloads that leave its settings alone, and is
// then given the new links, so that a message that was waiting goes on by the new rules.
//
// Its methods are for steps and their timers. Only Retry and Peers may be called from the work given to Go.
type Node struct {
	*compiledNode
	worker  *worker
	then    *Node
	links   map[string][]*Node
	retired bool // a reload has changed or removed it
	held    int  // the bytes of the messages that wait in it
	slots   heldSlots
	own     any // see PerNode

	messages    atomic.Int64
	failures    atomic.Int64
	dropped     atomic.Int64
	waiting     atomic.Int64
	nanoseconds atomic.Int64
	lastError   atomic.Pointer[string]
	taken       relationCounts
	quietUntil  atomic.Int64 // no failure is logged before this
}

// ID names the node in status and logs.
func (node *Node) ID() string { return node.id }

// Links reports whether the config leads a relation of the node anywhere.
func (node *Node) Links(relation string) bool { return node.links[relation] != nil }

// LeadsToAction reports whether a later node is one that a Restricted message passes by.
func (node *Node) LeadsToAction() bool { return node.leadsToAction }

// Site is what the running config declares. It must not be changed.
func (node *Node) Site() Site { return node.worker.running.Load().site }

// Log is the gateway's log.
func (node *Node) Log() *slog.Logger { return node.worker.host.Log }

// CountFailure shows an error in the node's status and log, without failing a message.
func (node *Node) CountFailure(device string, err error) { node.worker.countFailure(node, device, err) }

// Now is when the running piece of work began. Nodes use no other clock, so that they can be simulated.
func (node *Node) Now() clock.Stamp { return node.worker.now }

// At calls fire once, at a time on the monotonic clock. If the gateway stops first, or a reload changes or removes
// the node, fire is called then, with early set. It must then let go of what it holds, and set no other timer.
func (node *Node) At(due int64, fire func(early bool)) { node.worker.at(due, node, fire) }

// Device returns a device by its name. "" stands for that of messages that have none, so Kept can hold what belongs to no one device.
func (node *Node) Device(name string) *DeviceState { return node.worker.device(name) }

// Devices lists the declared devices whose every reading comes to the node or, for a source, those that its `for` names.
func (node *Node) Devices() (devices []*DeviceState) {
	places := node.certain
	if node.isSource {
		places = node.selected
	}
	declared := node.Site().Devices
	for place := range places.all() {
		if place < len(declared) {
			devices = append(devices, node.Device(declared[place].Name))
		}
	}
	return devices
}

// MaySee reports whether messages of d can still come to the node. A timer that was set before a reload asks this.
func (node *Node) MaySee(d *DeviceState) bool {
	return !d.gone && !node.retired && node.applied.has(d.place)
}

// sees reports whether the node applies to a message.
func (node *Node) sees(msg *Message) bool {
	if node.selection != nil && !node.selects(msg.device) {
		return false
	}
	return msg.Directed && node.types == nil || node.takes(msg.Schema.Type)
}

func (node *Node) selects(d *DeviceState) bool {
	// The places of a retired node are those of another program.
	if node.retired {
		return slices.Contains(node.selection, d.name) || slices.Contains(node.selection, d.profile)
	}
	return node.selected.has(d.place)
}
