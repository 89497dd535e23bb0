package rules

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Site is what the rest of the config declares, against which rules are checked.
type Site struct {
	Devices []Device
	Uplinks []string
	Zone    *time.Location // Compile puts the system's in place of nil
	// BufferSync is the longest that a buffered message stays off the card.
	BufferSync time.Duration
	// ShortestRenewal is the least `renew` of any write, or 0. Compile sets it.
	ShortestRenewal time.Duration
	// Marks has the Traits.Marks that may come with each value that the rules make. A node
	// that lets a value through must not remove those. Compile sets it.
	Marks map[string][]string
	// Amounts are the values that a server adds up, and those made from them. Leaving
	// one out to send less would make the sum wrong, unless it is 0. Compile sets it.
	Amounts map[string]bool
}

// Device is what rules need to know of a device.
type Device struct {
	Name     string
	Profile  string
	Chain    string    // its root chain, if not main
	ChainAt  conf.Node // where that is named
	Points   []string
	Writable []string
	Amounts  []string            // the points that give what was counted since the last reading
	Enums    map[string][]string // the names that a point reads as, if it has an enum
	More     bool                // its messages may hold values that are not in Points
	Poll     time.Duration       // the time between its readings, if known
	Digest   conf.Digest         // of its settings
	// PointPolls has the time between readings of each point that has its own.
	PointPolls map[string]time.Duration
	// Held, if set, gives the points of a device whose values the gateway itself holds. They never go stale.
	Held HeldValues
	// Writes describes each of Writable. It may be left out.
	Writes []Write
	// Meaning, if set, sums up the settings that say where a point is read and how it is scaled.
	// For a name that is no point, it sums up the device's own. Only Compile calls it.
	Meaning  func(point string) string
	meanings map[string]string // of the points that counters are made from
}

// HeldValues returns a point's value, or Absent if there is no such point.
type HeldValues func(store *state.Store, point string, now clock.Stamp) message.Value

// heldDevices returns the devices that have Held, or nil.
func (s Site) heldDevices() (held map[string]HeldValues) {
	for _, d := range s.Devices {
		if d.Held == nil {
			continue
		}
		if held == nil {
			held = map[string]HeldValues{}
		}
		held[d.Name] = d.Held
	}
	return held
}

// Write describes what becomes of a value that is written to a point.
type Write struct {
	ScaledBy string // the point whose value scales this one, if any
	Call     bool   // each write does something anew, and sets no value
	// Commands is set if the device chooses a point's value among several writers.
	// It names that point, which is this one or the one that this releases.
	Commands string
	// ReadsAs gives what the point then reads, or why the write would be refused.
	// scale is the value of ScaledBy, or Absent if that is not known.
	ReadsAs func(v, scale message.Value) (message.Value, error)
}

// commands returns each Write's Commands that is set, or nil.
func (s Site) commands() (commands map[pointKey]string) {
	for _, d := range s.Devices {
		for i, write := range d.Writes {
			if write.Commands == "" {
				continue
			}
			if commands == nil {
				commands = map[pointKey]string{}
			}
			commands[pointKey{d.Name, d.Writable[i]}] = write.Commands
		}
	}
	return commands
}

// write describes a point. Of one that is not described, it is taken that it reads as it is written.
func (d Device) write(point string) Write {
	if i := slices.Index(d.Writable, point); i >= 0 && i < len(d.Writes) {
		return d.Writes[i]
	}
	return Write{ReadsAs: func(v, _ message.Value) (message.Value, error) { return v, nil }}
}

// longestSilence is the most time between readings of any of some points. With none, it is that between the device's readings.
func (d Device) longestSilence(points []string) time.Duration {
	var periods []time.Duration
	for _, name := range d.Points {
		if points == nil || slices.Contains(points, name) {
			periods = append(periods, cmp.Or(d.PointPolls[name], d.Poll))
		}
	}
	switch {
	case periods == nil:
		return 0
	case points == nil:
		return slices.Min(periods)
	default:
		return slices.Max(periods)
	}
}

// SetupOf is the Setup of the messages of a device, given the digest of its settings.
func SetupOf(settings conf.Digest) uint32 { return binary.BigEndian.Uint32(settings[:]) }
