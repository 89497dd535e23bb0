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
	fed           route                // where any reading would go after the change

	mu      sync.Mutex
	sampled map[string]bool        // the configured devices that have given a reading
	samples []*message.Message     // those of their readings that have not been rehearsed
	left    map[string]bool        // the devices whose readings have left the rules
	first   map[destination]uint64 // the sequence number of the first reading that went there
}

// destination is a lane of an uplink, or with no name of all uplinks.
type destination struct {
	uplink string
	lane   message.Lane
}

type rehearsal struct{ before, after route }

// NewFlow compares the rules that ran before a change with those that run after it.
func NewFlow(before, after *rules.Program) *Flow {
	return &Flow{
		before:    before,
		after:     after,
		rehearsed: map[string]rehearsal{},
		sampled:   map[string]bool{},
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
	if !ok || !isReading(m) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.sampled[name] {
		f.sampled[name] = true
		f.samples = append(f.samples, &message.Message{Schema: m.Schema, Device: m.Device, Values: m.Values})
	}
}

// Left takes messages that have come out of the rules and been buffered.
func (f *Flow) Left(batch []*message.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range batch {
		if !isReading(m) {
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

// Rehearse works out where the readings that have entered since it was last called
// would go, before the change and after it. The methods below go by that.
func (f *Flow) Rehearse() {
	f.mu.Lock()
	samples := f.samples
	f.samples = nil
	f.mu.Unlock()
	if len(samples) == 0 {
		return
	}
	before := rehearse(f.before, samples)
	after := rehearse(f.after, samples)
	for _, m := range samples {
		name, _ := f.configured(m.Device)
		f.rehearsed[name] = rehearsal{before[m.Device], after[m.Device]}
	}
	for _, r := range after {
		f.fed = f.fed.with(r)
	}
}

// Blocked reports whether the rules stop a device's readings, which they let
// through before. A device that is new is blocked if they stop its readings.
func (f *Flow) Blocked(device string) bool {
	f.mu.Lock()
	left := f.left[device]
	f.mu.Unlock()
	r := f.rehearsed[device]
	_, known := f.before.Device(device)
	return !left && !r.after.leadsAnywhere() && (r.before.leadsAnywhere() || !known)
}

// Starved reports whether the rules sent an uplink the readings of any of the devices, and send it none since.
func (f *Flow) Starved(uplink string, devices []string) bool {
	for _, lane := range message.Lanes {
		if f.First(uplink, lane) != 0 {
			return false
		}
	}
	wasFed := slices.ContainsFunc(devices, func(device string) bool { return f.rehearsed[device].before.has(uplink) })
	return wasFed && !f.fed.has(uplink)
}

// Silent reports whether no reading has left the rules, and none would.
func (f *Flow) Silent() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.first) == 0 && !f.fed.leadsAnywhere()
}
