// Package shape turns buffered messages into the addresses and bodies that a user's templates describe.
//
// A message is shaped as it is sent, from itself alone. So the buffer's promise holds for any
// shape, a mended shape applies to the backlog too, and a message that is sent again comes out the same.
package shape

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Settings is the `shape` section of an uplink.
type Settings struct {
	formSettings
	Each   string    `yaml:"each" enum:"reading,value" doc:"What a body is made from; a reading if left out."`
	Events conf.Node `yaml:"events" doc:"The topic or path, body, batch and types for events; or records, or off."`
}

type formSettings struct {
	Topic  string    `yaml:"topic" doc:"The topic, for mqtt; a template."`
	Path   string    `yaml:"path" doc:"What follows the URL's own path, for http; a template."`
	Body   conf.Node `yaml:"body" doc:"Keys, lists and constants, with templates among them; or one template."`
	As     string    `yaml:"as" enum:"json,text" doc:"Whether a body that is a lone {{ }} is JSON, the default, or bare text."`
	Batch  conf.Node `yaml:"batch" doc:"true to send bodies in arrays, or a wrapper in which {{ $batch }} is that array."`
	Retain bool      `yaml:"retain" doc:"Whether an MQTT broker keeps the latest publication of each topic."`
}

type eventSettings struct {
	formSettings
	Types []string `yaml:"types" doc:"The types of event to send; all if left out."`
}

// Protocol is what an uplink tells of its addresses.
type Protocol struct {
	AddressKey string // topic or path
	// Readings and Events are the addresses for a shape that gives none.
	Readings, Events string
	// EventsByDefault has events sent as records if the shape does not mention them. Otherwise they are left out.
	EventsByDefault bool
	// Check records problems with the text of an address, in which a letter stands for each {{ }}.
	Check func(at conf.Node, address string)
	// Escape makes a value safe as one level of an address, or says why it cannot be.
	Escape func(value string) (string, error)
}

// Shape is a checked `shape` section. It is immutable.
type Shape struct {
	gateway    string
	zone       *time.Location
	protocol   Protocol
	readings   *form
	events     *form    // nil if they are left out
	eventTypes []string // nil for all
}

// form says how readings, or events, are sent.
type form struct {
	address   template
	body      *node
	eachValue bool
	asText    bool
	retain    bool
	batched   bool
	wrapper   *node // around a batch; may be nil
}

// Parse checks s, which has been decoded from n, and records problems there. It returns nil if there is no shape.
func Parse(n conf.Node, s *Settings, protocol Protocol, site *uplink.Site) *Shape {
	if n.Blank() {
		n.Errorf("`shape` has nothing in it; give it a `body`, or leave it out")
	}
	if s == nil {
		return nil
	}
	shape := &Shape{gateway: site.Gateway, zone: cmp.Or(site.Zone, time.Local), protocol: protocol}
	c := compiler{variables: variables, site: site}
	if s.Each == "value" {
		c.variables = slices.Concat(variables, valueVariables)
	}
	shape.readings = c.form(n, s.formSettings, protocol, protocol.Readings)
	shape.readings.eachValue = s.Each == "value"
	shape.parseEvents(s.Events)
	return shape
}

func (s *Shape) parseEvents(n conf.Node) {
	// The fields of an event are not points, so they are not checked against the site.
	c := compiler{variables: variables}
	if n.IsMapping() {
		var settings eventSettings
		n.Decode(&settings)
		s.events = c.form(n, settings.formSettings, s.protocol, s.protocol.Events)
		s.eventTypes = settings.Types
		if len(settings.Types) == 0 && n.Get("types").Present() {
			n.Get("types").Errorf("`types` lists none; leave it out for all, or write `events: off`")
		}
		return
	}
	send := s.protocol.EventsByDefault
	var word string
	if n.Present() && n.Decode(&word) {
		on, isSwitch := conf.ReadBool(word)
		send = on || !isSwitch
		if !isSwitch && !strings.EqualFold(word, "records") {
			n.Errorf("`events` must be off, records, or keys such as `%s` and `body`", s.protocol.AddressKey)
		}
	}
	if send {
		record := &node{kind: loneNode, template: c.template(n, "{{ $record }}")}
		s.events = &form{address: fixedTemplate(s.protocol.Events), body: record, batched: true}
	}
}

// formOf returns nil for a message that is left out.
func (s *Shape) formOf(m *message.Message) *form {
	switch {
	case m.Schema.Type != message.Telemetry:
		if s.eventTypes != nil && !slices.Contains(s.eventTypes, m.Schema.Type) {
			return nil
		}
		return s.events
	case !s.readings.eachValue && s.readings.body.hasNothingFor(m):
		return nil
	default:
		return s.readings
	}
}

func (c compiler) form(n conf.Node, s formSettings, protocol Protocol, defaultAddress string) *form {
	f := &form{address: fixedTemplate(defaultAddress), retain: s.Retain, asText: s.As == "text"}
	address := s.Topic
	foreign := []string{"path"}
	if protocol.AddressKey == "path" {
		address = s.Path
		foreign = []string{"topic", "retain"}
	}
	for _, key := range foreign {
		if n.Get(key).Present() {
			n.Get(key).Errorf("the shape of this uplink has no `%s`; it takes a `%s`", key, protocol.AddressKey)
		}
	}
	if address != "" {
		at := n.Get(protocol.AddressKey)
		f.address = c.template(at, address)
		text := strings.Join(f.address.texts, "x")
		protocol.Check(at, text)
		if strings.ContainsAny(text, "{}") {
			at.Errorf("a single brace would be sent as it stands; write a value as in {{ $device }}")
		}
	}
	if !s.Body.Present() {
		n.Errorf("this shape needs a `body`, such as {id: \"{{ $device }}\", data: \"{{ $values }}\"}")
	}
	f.body = c.node(s.Body)
	f.chooseEncoding(s)
	c.batch(f, s.Batch)
	return f
}

// chooseEncoding makes text of a body that is one template with something around its values.
func (f *form) chooseEncoding(s formSettings) {
	if f.body.kind == textNode && s.As == "" {
		f.asText = true
	}
	if !f.asText {
		return
	}
	if f.body.kind != textNode && f.body.kind != loneNode {
		s.Body.Errorf("with `as: text`, `body` must be one template")
		return
	}
	start := strings.TrimSpace(f.body.template.texts[0])
	if strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[") {
		s.Body.Errorf("write a JSON body as keys and values, not as one text: {id: \"{{ $device }}\", t: \"{{ temp }}\"}")
	}
}

func (c compiler) batch(f *form, n conf.Node) {
	if !n.IsMapping() && !n.IsList() {
		n.Decode(&f.batched)
		return
	}
	c.variables = append(slices.Clone(c.variables), batchVariable)
	f.batched = true
	f.wrapper = c.node(n)
	if lone, all := f.wrapper.countBatches(); lone != 1 || all != 1 {
		n.Errorf("`batch` must have \"{{ $batch }}\" as one of its values, once and on its own")
	}
	if f.asText {
		n.Errorf("bodies of text are batched one to a line, with no wrapper; write `batch: true`")
	}
}
