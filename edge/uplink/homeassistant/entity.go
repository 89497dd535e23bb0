package homeassistant

import (
	"encoding/json"
	"fmt"
	"strings"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/internal/message"
	"tidegate/internal/version"
)

const (
	// maxState is the most characters that Home Assistant takes as a state.
	maxState = 255
	// unbounded stands in for a limit that a point does not have, since Home Assistant's own are 0 and 100.
	unbounded = 1e12
	// finestStep is the least step that Home Assistant allows. The point itself refuses what it cannot hold.
	finestStep = 0.001
)

// config is the payload that announces an entity.
type config struct {
	Name             string         `json:"name"`
	UniqueID         string         `json:"unique_id"`
	StateTopic       string         `json:"state_topic"`
	ValueTemplate    string         `json:"value_template"`
	Availability     []availability `json:"availability"`
	AvailabilityMode string         `json:"availability_mode"`
	Device           deviceInfo     `json:"device"`
	Origin           origin         `json:"origin"`

	Unit        string `json:"unit_of_measurement,omitempty"`
	DeviceClass string `json:"device_class,omitempty"`
	StateClass  string `json:"state_class,omitempty"`
	PayloadOn   string `json:"payload_on,omitempty"`
	PayloadOff  string `json:"payload_off,omitempty"`

	CommandTopic string   `json:"command_topic,omitempty"`
	Options      []string `json:"options,omitempty"`
	Min          *float64 `json:"min,omitempty"`
	Max          *float64 `json:"max,omitempty"`
	Step         float64  `json:"step,omitempty"`
	Mode         string   `json:"mode,omitempty"`
}

type availability struct {
	Topic         string `json:"topic"`
	ValueTemplate string `json:"value_template"`
}

type deviceInfo struct {
	Identifiers []string `json:"identifiers"`
	Name        string   `json:"name"`
	Model       string   `json:"model,omitempty"`
}

type origin struct {
	Name    string `json:"name"`
	Version string `json:"sw_version"`
}

// slug spells a name in letters, digits and `_`, which are safe in a discovery topic and in a template.
// Any other byte becomes `-` and two hex digits, so no two names share a slug, and none holds `--`.
func slug(name string) string {
	var b strings.Builder
	for _, c := range []byte(name) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "-%02x", c)
		}
	}
	return b.String()
}

// control is the point behind a command topic.
type control struct {
	device, point string
	kind          drivers.Kind
}

// value reads what Home Assistant sent. It is not good if the control could not have sent that.
func (c control) value(payload string) message.Value {
	switch c.kind {
	case drivers.Bool:
		if payload == "True" || payload == "False" {
			return message.BoolValue(payload == "True")
		}
	case drivers.Number:
		if v, err := message.ParseNumber(payload); err == nil {
			return v
		}
	default:
		return message.TextValue(payload)
	}
	return message.Value{}
}

// entity returns the topic and payload that announce a point, and its command topic if it is a control.
func (s *Site) entity(d catalog.Device, p catalog.Point) (topic string, payload []byte, commandTopic string) {
	const online = "{{ 'online' if value_json.online else 'offline' }}"
	device := "tidegate--" + slug(s.Gateway) + "--" + slug(d.Name)
	value := "value_json.points.get('" + slug(p.Name) + "')"
	c := config{
		Name:             p.Name,
		UniqueID:         device + "--" + slug(p.Name),
		StateTopic:       s.stateTopic(d.Name),
		ValueTemplate:    "{{ " + value + " }}", // None makes the state unknown
		Availability:     []availability{{s.StatusTopic, online}, {s.stateTopic(d.Name), online}},
		AvailabilityMode: "all",
		Device:           deviceInfo{Identifiers: []string{device}, Name: d.Name, Model: d.Entry.Profile},
		Origin:           origin{Name: "Tidegate", Version: version.Version},
	}
	writable := s.controls(p)
	if writable {
		c.CommandTopic = s.Prefix + slug(d.Name) + "/" + slug(p.Name) + "/set"
	}
	component := "sensor"
	switch {
	case p.Kind == drivers.Bool:
		c.PayloadOn = "True"
		c.PayloadOff = "False"
		component = "binary_sensor"
		if writable {
			component = "switch"
		}
	case p.Kind == drivers.Number && writable:
		component = "number"
		c.Unit, _ = classify(p.Unit) // with a class, Home Assistant would convert what is written
		c.Min = new(limit(p.Min, -unbounded))
		c.Max = new(max(limit(p.Max, unbounded), *c.Min+finestStep)) // Home Assistant refuses equal limits
		c.Step = finestStep
		c.Mode = "box"
	case p.Kind == drivers.Number:
		c.Unit, c.DeviceClass = classify(p.Unit)
		c.StateClass = stateClass(c.DeviceClass)
	case p.Kind == drivers.Enum && writable:
		component = "select"
		c.Options = p.Names
	case writable:
		component = "text"
		c.ValueTemplate = "{{ " + value + " or '' }}"
	}
	payload, _ = json.Marshal(c)
	return discoveryPrefix + "/" + component + "/" + device + "/" + slug(p.Name) + "/config", payload, c.CommandTopic
}

func (s *Site) controls(p catalog.Point) bool { return s.Commands && p.Writable }

func (s *Site) stateTopic(device string) string { return s.Prefix + slug(device) + "/state" }

func limit(v message.Value, otherwise float64) float64 {
	if v.IsNumber() {
		return v.Float()
	}
	return otherwise
}
