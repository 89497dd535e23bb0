package mqtt

import (
	"cmp"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

type pointSettings struct {
	drivers.Point
	payload.Field
	Topic    topic                `yaml:"topic" doc:"Topic of this point, in place of the device's."`
	Send     string               `yaml:"send" enum:"telemetry,attribute" doc:"An attribute is sent when it changes."`
	Publish  topic                `yaml:"publish" doc:"Topic that a write is published to. A level may be {device} or {id}."`
	Command  conf.Code            `yaml:"command" doc:"Payload of a write, with {value} replaced; by default the value alone."`
	Commands map[string]conf.Code `yaml:"commands" doc:"The payload for each value that may be written."`
	Allow    payload.Pattern      `yaml:"allow" doc:"Regular expression for the texts that may be written."`
	Retain   bool                 `yaml:"retain" doc:"Has the broker retain a write, and repeat it whenever the device connects."`
	Response topic                `yaml:"response" doc:"Topic on which the device replies to a write, with the {id} that publish has."`
	Answer   *payload.Field       `yaml:"answer" doc:"How that reply is read; by default all of it is the answer."`
}

// profileKey is all that a profile depends on besides its points.
type profileKey struct {
	dialect         payload.Dialect
	hasTopic        bool // the device has one
	topicNamesPoint bool // that has a {point} level
}

// profile is a set of points, which devices share if they have the same key. It is immutable.
type profile struct {
	declared   []drivers.Point
	schema     *message.Schema  // nil if messages name their own values
	readers    []payload.Reader // by slot of the schema
	origins    []origin         // likewise
	picker     *payload.Picker  // of all the readers
	responses  []topic          // on which writes are answered
	commands   map[string]*command
	attributes []string // the points that are sent as such
}

// origin says on which topic a point comes.
type origin struct {
	own   topic  // nil for the device's
	level string // stands for {point} in that; empty if it has none
}

func (o origin) on(devices topic) topic {
	from := o.own
	if from == nil {
		from = devices
	}
	if o.level == "" {
		return from
	}
	return from.with(pointLevel, o.level)
}

func newProfile(points conf.Node, key profileKey) *profile {
	made := &profile{commands: map[string]*command{}}
	var names []string
	for _, e := range points.Entries() {
		var p pointSettings
		e.Value.Decode(&p)
		p.Declare(e)
		p.Names = p.EnumNames()
		if made.addPoint(e.Value, &p, key) {
			names = append(names, p.Name)
		}
		made.declared = append(made.declared, p.Point)
	}
	if names != nil {
		made.schema = message.NewSchema(message.Telemetry, names...)
		made.picker = payload.NewPicker(made.readers)
	}
	return made
}

// addPoint reports whether the point can be read. One that is written is read only if it says from where.
func (f *profile) addPoint(n conf.Node, p *pointSettings, key profileKey) (readable bool) {
	from := origin{own: p.Topic}
	readable = !p.Writable || p.Given() || p.Topic != nil
	if p.Topic.has(pointLevel) || p.Topic == nil && key.topicNamesPoint {
		from.level = cmp.Or(p.From, p.Name)
		p.From = ""
		readable = true
	}
	r := p.Reader(n, key.dialect, p.Name, p.Unit)
	p.Kind = r.Selector.Kind()
	f.addCommand(n, p, r.Selector, key.dialect)
	switch {
	case p.From != "":
		n.Get("from").Errorf("`from` names the {point} level of a topic, and this one has none; a JSON key is given with `json`")
	case readable && p.Topic == nil && !key.hasTopic:
		n.Errorf("the point needs a `topic`, or its device does")
	case readable:
		f.origins = append(f.origins, from)
		f.readers = append(f.readers, r)
		if p.Send == "attribute" {
			f.attributes = append(f.attributes, p.Name)
		}
		return true
	}
	return false
}

func (f *profile) pickerOf(slots []int) *payload.Picker {
	if len(slots) == len(f.readers) {
		return f.picker
	}
	readers := make([]payload.Reader, len(slots))
	for i, slot := range slots {
		readers[i] = f.readers[slot]
	}
	return payload.NewPicker(readers)
}
