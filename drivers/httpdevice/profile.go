package httpdevice

import (
	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

type pointSettings struct {
	drivers.Point
	payload.Field
	Send     string               `yaml:"send" enum:"telemetry,attribute" doc:"An attribute is sent when it changes."`
	Write    string               `yaml:"write" doc:"Path and query that a write is sent to. It may hold {value} and {id}."`
	Method   string               `yaml:"method" enum:"GET,POST,PUT,PATCH,DELETE" doc:"Of a write; GET if its path holds {value}, and otherwise POST."`
	Command  conf.Code            `yaml:"command" doc:"What a write sends, with {value} replaced; by default the value alone."`
	Commands map[string]conf.Code `yaml:"commands" doc:"What is sent for each value that may be written."`
	Allow    payload.Pattern      `yaml:"allow" doc:"Regular expression for the texts that may be written."`
	Reply    payload.Pattern      `yaml:"reply" doc:"Regular expression that the answer to a write must match."`
	Answer   *payload.Field       `yaml:"answer" doc:"How a value is taken from the answer to a write; {} takes all of it."`
}

// profile is a set of points, which devices share if they write numbers and fields alike. It is immutable.
type profile struct {
	declared   []drivers.Point
	schema     *message.Schema  // nil if an answer names its own values
	readers    []payload.Reader // by slot of the schema
	picker     *payload.Picker
	attributes []string // the points that are sent as such
	commands   map[string]*command
}

type profileKey struct{ dialect payload.Dialect }

func (s *spec) parsePoints(d *drivers.Declaration) {
	s.profile = drivers.Memo(d, profileKey{s.Dialect}, func() *profile { return newProfile(d.Points, s.Dialect) })
	if len(s.commands) == 0 {
		return
	}
	for _, e := range d.Points.Entries() {
		if c := s.commands[e.Name]; c != nil {
			s.checkPath(e.Value.Get("write"), fillPath(c.path, "0"))
		}
	}
}

func newProfile(points conf.Node, dialect payload.Dialect) *profile {
	made := &profile{commands: map[string]*command{}}
	var names []string
	for _, e := range points.Entries() {
		var p pointSettings
		e.Value.Decode(&p)
		p.Declare(e)
		p.Names = p.EnumNames()
		if p.From != "" {
			e.Value.Get("from").Errorf("`from` is not for HTTP devices; a JSON key is given with `json`")
		}
		reader := p.Reader(e.Value, dialect, p.Name, p.Unit)
		p.Kind = reader.Selector.Kind()
		if c := parseCommand(e.Value, &p, reader.Selector, dialect); c != nil {
			made.commands[p.Name] = c
		}
		made.declared = append(made.declared, p.Point)
		if p.Writable && !p.Given() {
			continue // it is only written
		}
		names = append(names, p.Name)
		made.readers = append(made.readers, reader)
		if p.Send == "attribute" {
			made.attributes = append(made.attributes, p.Name)
		}
	}
	if names != nil {
		made.schema = message.NewSchema(message.Telemetry, names...)
		made.picker = payload.NewPicker(made.readers)
	}
	return made
}

// readable is false if all the points are only written. The URL is then never fetched, as that might switch something.
func (p *profile) readable() bool { return p.schema != nil || len(p.declared) == 0 }

func (p *profile) Points() ([]drivers.Point, bool) { return p.declared, len(p.declared) == 0 }
