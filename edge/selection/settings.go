package selection

import (
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/pattern"
	"tidegate/rules"
)

// Settings are the keys by which any uplink takes less than everything. Embed them.
type Settings struct {
	Only      Only          `yaml:"only" doc:"The devices, points and types of message that the uplink takes; all if left out."`
	Thin      time.Duration `yaml:"thin" range:"100ms,24h" doc:"Least time between a device's readings, unless a state has changed."`
	LiveFirst bool          `yaml:"live_first" doc:"Sends new readings ahead of a backlog."`
}

// Only holds patterns, such as meter-*. A list that is left out takes everything.
type Only struct {
	Devices []string `yaml:"devices" doc:"Names of devices, or patterns such as meter-*."`
	Points  []string `yaml:"points" doc:"Names of points, or patterns such as kw*."`
	Types   []string `yaml:"types" doc:"Types of message, such as telemetry, attributes and alarm."`

	declared func(device string) bool
}

// Among returns o for a site, whose declared devices are not to be taken for those that an entry discovers.
func (o Only) Among(declared func(device string) bool) Only {
	o.declared = declared
	return o
}

func (s *Settings) takesAll() bool {
	return s.Only.TakesAll() && s.Thin == 0 && !s.LiveFirst
}

// TakesAll reports whether nothing is left out.
func (o *Only) TakesAll() bool { return o.Devices == nil && o.Points == nil && o.Types == nil }

// Check records a problem at n, the `only` section, for each pattern that cannot match.
// It returns the points that are named in full, with their places, to be checked against what the devices and rules give.
func (o *Only) Check(n conf.Node, devices []rules.Device) (named map[string]conf.Node) {
	for _, key := range []string{"devices", "points", "types"} {
		if list := n.Get(key); list.IsList() && len(list.Items()) == 0 {
			list.Errorf("an empty `%s` would take nothing; leave the key out to take everything", key)
		}
	}
	var names []string
	for _, d := range devices {
		names = append(names, d.Name)
	}
	for i, given := range o.Devices {
		// Any part before a slash may be the entry of a device that has yet to be discovered.
		fitsSome := func(part string) bool {
			return slices.ContainsFunc(names, func(name string) bool { return pattern.Fits(part, name) })
		}
		if !pattern.AnyLevel(given, fitsSome) {
			n.Get("devices").Items()[i].Unknown("device", given, names)
		}
	}
	for i, given := range o.Types {
		if IsMisspeltType(given) {
			n.Get("types").Items()[i].Unknown("type", given, CommonTypes)
		}
	}
	named = map[string]conf.Node{}
	for i, given := range o.Points {
		if !strings.ContainsAny(given, "*?") {
			named[given] = n.Get("points").Items()[i]
		}
	}
	return named
}

// CommonTypes are the types of message that most sites have.
var CommonTypes = []string{message.Telemetry, message.Attributes, message.AlarmEvent, message.Online, message.Offline, "audit"}

// IsMisspeltType finds a common type that is misspelt. Any other may be one that a rule makes.
func IsMisspeltType(given string) bool {
	near := func(common string) bool { return levenshtein.ComputeDistance(strings.ToLower(given), common) <= 1 }
	return !slices.Contains(CommonTypes, given) && slices.ContainsFunc(CommonTypes, near)
}

// TakesDevice includes the devices that an entry which it takes has discovered.
func (o *Only) TakesDevice(name string) bool { return pattern.TakesDevice(o.Devices, name, o.declared) }

// TakesAlarmsOf reports whether a device's alarms are taken. Those that belong to no device always are.
func (o *Only) TakesAlarmsOf(device string) bool {
	return device == "" || o.TakesDevice(device) && o.TakesType(message.AlarmEvent)
}

// TakesPoint reports whether readings keep the point.
func (o *Only) TakesPoint(name string) bool { return pattern.Takes(o.Points, name) }

// TakesType reports whether devices' messages of that type are taken.
func (o *Only) TakesType(messageType string) bool {
	return o.Types == nil || slices.Contains(o.Types, messageType)
}
