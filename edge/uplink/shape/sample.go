package shape

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

const (
	sampleMillis = 1_700_000_000_000
	// samplePoints is how many points a sample has, beside those that the shape names.
	samplePoints = 3
	sampleParts  = 3
)

// Sample shows what is sent for a made-up reading and a made-up alarm, and says what is left out.
func (s *Shape) Sample(devices []*catalog.Entry) (lines []string) {
	named := slices.Clone(s.readings.body.points)
	for _, x := range s.readings.address.expressions {
		named = append(named, x.Names...)
	}
	var chosen *catalog.Entry
	var leftOut []string
	for _, d := range devices {
		if slices.ContainsFunc(named, func(name string) bool { return declares(d, name) }) {
			chosen = cmp.Or(chosen, d)
		} else if len(d.Points) > 0 {
			leftOut = append(leftOut, d.Name)
		}
	}
	if chosen == nil {
		chosen = cmp.Or(append(slices.Clip(devices), &catalog.Entry{Name: "device"})...)
	}
	undeclared := slices.DeleteFunc(slices.Clone(named), func(name string) bool {
		return slices.ContainsFunc(devices, func(d *catalog.Entry) bool { return declares(d, name) })
	})

	packer := s.newPacker(func(string) *catalog.Entry { return chosen })
	lines = packer.show("a reading", SampleReading(chosen, named, undeclared))
	body := s.readings.body
	if len(leftOut) > 0 && len(undeclared) == 0 && len(body.points) > 0 && !body.general && !s.readings.eachValue {
		lines = append(lines, fmt.Sprintf("left out, for having none of those points: %.200s", strings.Join(leftOut, ", ")))
	}
	if s.events == nil {
		return append(lines, "alarms and other events are left out")
	}
	alarm := message.NewEvent(message.AlarmEvent, chosen.Name, message.High,
		message.TextField("alarm", "overheat"), message.TextField("state", "created"), message.TextField("severity", "critical"))
	return append(lines, packer.show("an alarm", stamped(alarm))...)
}

func declares(d *catalog.Entry, name string) bool {
	return slices.ContainsFunc(d.Points, func(p drivers.Point) bool { return p.Name == name })
}

func (p *Packer) show(what string, m *message.Message) (lines []string) {
	parts, _, err := p.Pack([]*message.Message{m}, 1<<20)
	if err != nil {
		return []string{fmt.Sprintf("%s with made-up values is set aside, as %v", what, err)}
	}
	if len(parts) == 0 {
		return []string{what + " is left out"}
	}
	for _, part := range parts[:min(len(parts), sampleParts)] {
		line := strings.TrimSpace(fmt.Sprintf("%s %.1000s", part.Address, secret.Hide(string(part.Body))))
		lines = append(lines, what+": "+line)
	}
	return lines
}

// SampleReading makes up a reading of a device: its first points, those of them that are named, and the undeclared ones.
func SampleReading(d *catalog.Entry, named, undeclared []string) *message.Message {
	var fields []message.Field
	for i, p := range d.Points {
		if i < samplePoints || slices.Contains(named, p.Name) {
			fields = append(fields, message.Field{Name: p.Name, Value: sampleValue(p)})
		}
	}
	if len(fields)+len(undeclared) == 0 {
		undeclared = []string{"value"}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(undeclared))) {
		fields = append(fields, message.Field{Name: name, Value: sampleValue(drivers.Point{})})
	}
	return stamped(message.NewEvent(message.Telemetry, d.Name, message.Normal, fields...))
}

func stamped(m *message.Message) *message.Message {
	m.Stamp = clock.Stamp{Unix: sampleMillis}
	m.Epoch = 0x9f3c2a71
	m.Seq = 41
	return m
}

func sampleValue(p drivers.Point) message.Value {
	switch {
	case len(p.Names) > 0:
		return message.TextValue(p.Names[0])
	case p.Kind == drivers.KindOf(message.Bool):
		return message.BoolValue(true)
	case p.Kind == drivers.KindOf(message.Text):
		return message.TextValue("text")
	default:
		return message.IntValue(21)
	}
}
