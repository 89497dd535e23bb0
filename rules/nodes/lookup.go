package nodes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/latest"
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
}

type lookups []lookup

func buildLookup(b *rules.Builder, at conf.Node) rules.Step {
	require(b, at, "names, each with a `point` or an `attribute`")
	var all lookups
	var names []string
	var derivations []rules.Derivation
	for _, e := range at.Entries() {
		l := lookup{name: e.Name}
		if e.Value.Decode(&l.lookupSettings) && !l.hasOneSource() {
			e.Value.Errorf("give either a `point` or an `attribute`, or else an `alarm`")
		}
		var texts []string
		if l.Alarm != "" {
			b.NamesAlarm(e.Value.Get("alarm"), l.Device, l.Alarm)
			texts = alarmStates
		}
		if !l.Metadata {
			b.Makes(e.Key, e.Name, texts...)
		}
		if l.Point != "" {
			b.LooksUp(e.Value.Get("point"), l.Device, l.Point)
		}
		derivations = append(derivations, rules.Derivation{
			Name:   l.name,
			From:   []string{l.Point},
			How:    l.Attribute + l.Point,
			Device: l.Device,
			Factor: l.Attribute != "",
		})
		all = append(all, l)
		names = append(names, e.Name)
	}
	b.Derives(derivations...)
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
		v, err := l.find(node, msg.DeviceState())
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

func (l *lookup) find(node *rules.Node, d *rules.DeviceState) (message.Value, error) {
	device := d.Name()
	if l.Device != nil {
		device = *l.Device
	}
	if l.Point != "" {
		return node.Latest(device, l.Point, l.MaxAge)
	}
	if l.Alarm != "" {
		return alarmStateOf(node.Alarms(device, l.Alarm)), nil
	}
	d = node.Device(device)
	if d == nil {
		return message.Value{}, latest.ErrNoValue
	}
	v, ok := d.Attribute(l.Attribute, l.Scope)
	if !ok {
		return message.Value{}, fmt.Errorf("there is no attribute `%s`", l.Attribute)
	}
	return v, nil
}
