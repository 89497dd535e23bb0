package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

type lookupSettings struct {
	Device    *string       `yaml:"device" doc:"Whose value to take; the message's device if left out."`
	Point     string        `yaml:"point" doc:"A point, or a value that rules computed and buffered."`
	Attribute string        `yaml:"attribute" doc:"An attribute."`
	Alarm     string        `yaml:"alarm" doc:"An alarm's type, or * for any. Gives none, shelved, acknowledged or unacknowledged."`
	Scope     string        `yaml:"scope" enum:"shared,client" doc:"Only attributes that the cloud set, or that the device reported."`
	MaxAge    time.Duration `yaml:"max_age" range:"1ms," doc:"An older point is bad; three polls plus 10s if left out."`
	Default   message.Value `yaml:"default" doc:"Stands in for a value that is missing or bad."`
	Optional  bool          `yaml:"optional" doc:"Leaves out such a value instead of failing."`
	Metadata  bool          `yaml:"metadata" doc:"Puts the result in the metadata."`
}

type lookup struct {
	name string
	lookupSettings
	point  rules.LookupFunc // set for a point
	alarms rules.AlarmsFunc // set for an alarm
}

type lookups []lookup

func buildLookup(b *rules.Builder, at conf.Node) rules.Step {
	require(b, at, "names, each with a `point` or an `attribute`")
	var all lookups
	var names []string
	for _, e := range at.Entries() {
		l := lookup{name: e.Name}
		if e.Value.Decode(&l.lookupSettings) && !l.hasOneSource() {
			e.Value.Errorf("give either a `point` or an `attribute`, or else an `alarm`")
		}
		var texts []string
		if l.Alarm != "" {
			l.alarms = b.Alarms(e.Value.Get("alarm"), l.Device, l.Alarm)
			texts = alarmStates
		}
		if !l.Metadata {
			b.Makes(e.Key, e.Name, texts...)
		}
		if l.Point != "" {
			l.point = b.Lookup(e.Value.Get("point"), l.Device, l.Point)
		}
		b.Derivations = append(b.Derivations, rules.Derivation{
			Name:   l.name,
			From:   []string{l.Point},
			How:    l.Attribute + l.Point,
			Device: l.Device,
			Factor: l.Attribute != "",
		})
		all = append(all, l)
		names = append(names, e.Name)
	}
	b.Describe("%s", strings.Join(names, ", "))
	return all
}

func (l *lookup) hasOneSource() bool {
	given := slices.DeleteFunc([]string{l.Point, l.Attribute, l.Alarm}, func(name string) bool { return name == "" })
	return len(given) == 1
}

func (all lookups) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	var first error
	for i := range all {
		l := &all[i]
		v, err := l.find(node, msg)
		switch {
		case err == nil:
		case l.Default.Good():
			v = l.Default
		case l.Optional:
			continue
		default:
			v = message.BadValue(err.Error())
			first = cmp.Or(first, fmt.Errorf("%s: %w", l.name, err))
		}
		if !l.Metadata {
			msg.Set(l.name, v)
		} else if v.Good() {
			msg.SetMetadata(l.name, v.String())
		}
	}
	return rules.Failed(first)
}

func (l *lookup) find(node *rules.Node, msg *rules.Message) (message.Value, error) {
	switch {
	case l.point != nil:
		return l.point(msg, l.MaxAge)
	case l.alarms != nil:
		return alarmStateOf(l.alarms(msg)), nil
	case l.Device != nil:
		return node.Attribute(*l.Device, l.Attribute, l.Scope)
	default:
		return node.Attribute(msg.Device, l.Attribute, l.Scope)
	}
}

// alarmStates are what a lookup gives for an alarm, from the one that asks for least attention.
var alarmStates = []string{"none", "shelved", "acknowledged", "unacknowledged"}

// alarmStateOf is the state of whichever of some active alarms asks for most attention.
func alarmStateOf(alarms []rules.Alarm) message.Value {
	const shelved, acknowledged, unacknowledged = 1, 2, 3
	most := 0
	for _, a := range alarms {
		switch {
		case a.ShelvedUntil != 0:
			most = max(most, shelved)
		case a.Acknowledged:
			most = max(most, acknowledged)
		default:
			most = unacknowledged
		}
	}
	return message.TextValue(alarmStates[most])
}
