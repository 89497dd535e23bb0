package rules

import (
	"cmp"
	"time"

	"tidegate/internal/latest"
	"tidegate/internal/message"
)

// SharedAttributes is the type of a message with attributes that the cloud has
// set, in which a Bad value deletes one. Rules see it, and it is never buffered.
const SharedAttributes = "shared_attributes"

const (
	// maxUndeclared bounds the devices that rules can make up.
	maxUndeclared = 10_000
	// maxRemembered bounds the attributes of a device.
	maxRemembered = 4096
	// sweepAbove is the number of devices outside the config from which those that are offline are forgotten.
	sweepAbove = 2000
)

// DeviceState is all that the engine keeps for one device, declared or discovered.
type DeviceState struct {
	name     string
	profile  string
	place    int
	declared bool
	gone     bool // a reload has removed it, or it has been forgotten
	poll     time.Duration
	freeForm bool // its messages may hold any names
	// pointPolls is for the points that are read at another pace than poll.
	pointPolls map[string]time.Duration

	states       map[*Node]any
	kept         map[string]*keptState
	reservations [len(message.Lanes)][]*reservation
	lines        [len(message.Lanes)]line
	gates        map[*Node]*gate
	// outages counts its offline events, so that nodes can tell a break in its readings.
	outages int
	pending int // see Node.AddPending
	// auditQuietUntil is when each node may next audit a write that it has declined.
	auditQuietUntil map[*Node]int64

	// These change as soon as a message comes in, even if it then waits in its line.
	polled      *latest.Values
	polledAt    int64
	lastOffline int64

	attributes
	made *latest.Values // what rules have buffered for it
	// added has the values whose names the config does not show, by name. See Message.NoteAdded.
	added        map[string]addedValue
	addedCheckAt int64
}

// Name is the device's name.
func (d *DeviceState) Name() string { return d.name }

// Gone reports whether the device has left the config. One that comes back is another DeviceState.
func (d *DeviceState) Gone() bool { return d.gone }

// Poll is the time between the readings of a point, which may have a pace of its own, or for "" of the device.
// It is 0 if that is not known.
func (d *DeviceState) Poll(point string) time.Duration { return cmp.Or(d.pointPolls[point], d.poll) }

// Outages counts the times that the device has gone offline in this process. If that
// differs from what a node noted at the last reading, there was a break in between.
func (d *DeviceState) Outages() int { return d.outages }

func (e *Engine) device(name string) *DeviceState {
	d := e.devices[name]
	if d == nil {
		e.sweepDevices(name)
		d = &DeviceState{name: name, states: map[*Node]any{}, lastOffline: -1}
		d.locate(e.running.Load().Program)
		e.host.Store.Load(attributesKey(name), &d.attributes)
		e.devices[name] = d
	}
	return d
}

// sweepDevices forgets the offline devices that the config does not name, once there are many. A
// driver may discover ever new ones. What must last is in the store, and is read again if one returns.
func (e *Engine) sweepDevices(arriving string) {
	p := e.running.Load().Program
	if len(e.devices) < max(e.sweepAt, len(p.places)+sweepAbove) {
		// The store can still outgrow its limit, if each run of the gateway discovers a few new devices.
		if e.now.Mono-e.lookedForAbsent >= absentAfter.Milliseconds() {
			e.worker.dropAbsent(arriving)
		}
		return
	}
	for name, d := range e.devices {
		if _, named := p.places[name]; !named && d.forgettable(e.now.Mono) {
			e.forgetDevice(d)
		}
	}
	e.worker.dropAbsent(arriving)
	e.sweepAt = len(e.devices) + sweepAbove/2
}

func (e *Engine) forgetDevice(d *DeviceState) {
	d.gone = true
	e.forgetValues(d)
	delete(e.devices, d.name)
}

// forgettable reports whether d is idle, and has been offline for a while.
func (d *DeviceState) forgettable(now int64) bool {
	offline := d.outages > 0 && d.lastOffline >= d.polledAt
	return offline && now-d.lastOffline > FreshFor.Milliseconds() && d.idle()
}

// idle reports whether d has no message on its way and nothing pending.
func (d *DeviceState) idle() bool {
	for lane := range d.lines {
		if d.lines[lane].paused+len(d.lines[lane].waiting)+len(d.reservations[lane]) > 0 {
			return false
		}
	}
	return d.pending == 0
}

func (d *DeviceState) locate(p *Program) {
	declared, ok := p.Device(d.name)
	d.place = p.place(d.name)
	d.profile = declared.Profile
	d.declared = ok
	d.freeForm = !ok || declared.More
	d.poll = declared.Poll
	d.pointPolls = declared.PointPolls
}

func isAttributes(m *message.Message) bool {
	return m.Schema.Type == message.Attributes || m.Schema.Type == SharedAttributes
}

// noteIncoming records what a message that has just come in says of its device.
func (e *Engine) noteIncoming(d *DeviceState, m *message.Message) {
	switch m.Schema.Type {
	case message.Telemetry:
		e.notePolled(d, m)
	case message.Offline:
		d.lastOffline = m.Stamp.Mono
	case message.Attributes:
		if changed := e.remember(d, &d.client, m); changed {
			e.saveAttributes(d, m, false)
		}
	case SharedAttributes:
		if changed := e.remember(d, &d.set, m); changed {
			e.saveAttributes(d, m, true)
		}
	}
}

// noteBuffered lets lookups find what rules have made.
func (w *worker) noteBuffered(msg *Message) {
	switch msg.Schema.Type {
	case message.Telemetry:
		w.noteMade(msg.device, msg.Message)
	case message.Attributes:
		w.noteSentAttributes(msg)
	}
}

func isAbsent(v message.Value) bool { return v.Kind() == message.Absent }
