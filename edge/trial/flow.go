package trial

import (
	"cmp"
	"slices"
	"sync"

	"tidegate/internal/message"
	"tidegate/rules"
)

// Flow follows readings through the rules during a trial. Entered and Left may
// be called from any goroutine, and the other methods from one.
type Flow struct {
	before, after *rules.Program
	rehearsed     map[string]rehearsal // by device

	mu      sync.Mutex
	samples map[string]*message.Message // a reading of each configured device
	left    map[string]bool             // the devices whose readings have left the rules
	first   map[destination]uint64      // the sequence number of the first reading that went there
}

// destination is a lane of an uplink, or with no name of all uplinks.
type destination struct {
	uplink string
	lane   message.Lane
}

type rehearsal struct{ before, after Route }

// NewFlow compares the rules that ran before a change with those that run after it.
func NewFlow(before, after *rules.Program) *Flow {
	return &Flow{
		before:    before,
		after:     after,
		rehearsed: map[string]rehearsal{},
		samples:   map[string]*message.Message{},
		left:      map[string]bool{},
		first:     map[destination]uint64{},
	}
}

// configured returns the entry of the config that a device belongs to.
func (f *Flow) configured(device string) (string, bool) {
	entry, ok := f.after.Device(device)
	return entry.Name, ok
}

// Entered takes a message on its way to the rules, and does not keep it.
func (f *Flow) Entered(m *message.Message) {
	name, ok := f.configured(m.Device)
	if !ok || !IsReading(m) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.samples[name] == nil {
		f.samples[name] = &message.Message{Schema: m.Schema, Device: m.Device, Values: m.Values}
	}
}

// Left takes messages that have come out of the rules and been buffered.
func (f *Flow) Left(batch []*message.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range batch {
		if !RouteOf(m).Any() {
			continue
		}
		uplinks := m.Uplinks
		if uplinks == nil {
			uplinks = []string{""}
		}
		for _, uplink := range uplinks {
			if to := (destination{uplink, m.Lane}); f.first[to] == 0 {
				f.first[to] = m.Seq
			}
		}
		if name, ok := f.configured(m.Device); ok {
			f.left[name] = true
		}
	}
}

// First returns the sequence number of an early reading that has gone to an uplink in a lane, or 0 if none has.
func (f *Flow) First(uplink string, lane message.Lane) uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.first[destination{uplink, lane}], f.first[destination{"", lane}])
}

// rehearse returns where a device's readings go before and after the change. Both are empty until it has given one.
func (f *Flow) rehearse(device string) rehearsal {
	f.mu.Lock()
	sample := f.samples[device]
	f.mu.Unlock()
	r, done := f.rehearsed[device]
	if !done && sample != nil {
		r = rehearsal{before: Rehearse(f.before, sample), after: Rehearse(f.after, sample)}
		f.rehearsed[device] = r
	}
	return r
}

// Blocked reports whether the rules stop a device's readings, which they let
// through before. A device that is new is blocked if they stop its readings.
func (f *Flow) Blocked(device string) bool {
	f.mu.Lock()
	left := f.left[device]
	f.mu.Unlock()
	if left {
		return false
	}
	r := f.rehearse(device)
	_, known := f.before.Device(device)
	return (r.before.Any() || !known) && !r.after.Any()
}

// Starved reports whether the rules sent an uplink the readings of any of the devices, and send it none since.
func (f *Flow) Starved(uplink string, devices []string) bool {
	for _, lane := range message.Lanes {
		if f.First(uplink, lane) != 0 {
			return false
		}
	}
	fed := false
	for _, device := range devices {
		r := f.rehearse(device)
		if r.after.Has(uplink) {
			return false
		}
		fed = fed || r.before.Has(uplink)
	}
	return fed
}

// Silent reports whether no reading has left the rules, and none of the devices' would.
func (f *Flow) Silent(devices []string) bool {
	f.mu.Lock()
	left := len(f.first) > 0
	f.mu.Unlock()
	return !left && !slices.ContainsFunc(devices, func(device string) bool { return f.rehearse(device).after.Any() })
}
