// Package sunspec turns SunSpec models into a Modbus profile, from a device or from addresses and counts that are given.
//
// Every point of the profile requires its model's header and counts to be as
// they were, so it has no value and takes no write once the layout has changed.
package sunspec

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"tidegate/importers/convert"
	"tidegate/internal/message"
)

// Options say what goes into a profile.
type Options struct {
	Name     string // of the profile
	Writable bool   // keep the models' write access
	All      bool   // keep what the device does not implement
	// NameByAddress adds the address to each use of a name that is used twice.
	// Otherwise the first keeps it, and the others get their model's number.
	NameByAddress bool
}

type profile struct {
	Options
	convert.Profile
	models []*model
}

func (p *profile) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *profile) finish() (*convert.Profile, error) {
	if len(p.models) == 0 {
		return nil, errors.New(strings.Join(append([]string{"no model could be used"}, p.Notes...), "\n  "))
	}
	p.nameApart()
	var names, entries, lines []string
	locked := false
	for _, m := range p.models {
		for _, problem := range m.problems {
			p.note("model %d: %s", m.id, problem)
		}
		lines = append(lines, fmt.Sprint("# Model ", m.id))
		for _, pt := range m.points {
			if pt.leftOut {
				p.LeftOut++
				continue
			}
			p.Points++
			locked = locked || pt.Access == "RW" && !p.Writable
			name := convert.Quote(pt.name)
			entry := name + ": {" + strings.Join(p.keys(m, pt), ", ") + "}"
			names = append(names, name)
			entries = append(entries, entry)
			lines = append(lines, entry)
		}
	}
	if locked {
		p.note(convert.NoneWritable)
	}
	if i, err := convert.CheckPoints(entries...); err != nil {
		return nil, fmt.Errorf("the definition of point %.60s cannot be used: %w", names[i], err)
	}
	p.SetPoints(p.Name, lines)
	return &p.Profile, nil
}

// nameApart counts the points that are left out too, so that no name depends on what a device implements.
func (p *profile) nameApart() {
	uses := map[string]int{}
	for _, m := range p.models {
		for _, pt := range m.points {
			pt.name = convert.Identifier(pt.name)
			uses[pt.name]++
		}
	}
	taken := map[string]bool{}
	instances := map[uint16]int{}
	for _, m := range p.models {
		instances[m.id]++
		for i, pt := range m.points {
			switch {
			case p.NameByAddress && uses[pt.name] > 1:
				pt.name = fmt.Sprintf("%s_%d", pt.name, pt.address)
			case taken[pt.name] && i >= headerSize:
				pt.name = fmt.Sprintf("%s_%d", pt.name, m.id)
			}
			stem := pt.name
			for n := max(2, instances[m.id]); taken[pt.name]; n++ {
				pt.name = fmt.Sprintf("%s_%d", stem, n)
			}
			taken[pt.name] = true
		}
	}
}

// keys returns a point's settings.
func (p *profile) keys(m *model, pt *point) []string {
	keys := []string{fmt.Sprint("holding: ", pt.address)}
	if pt.expected != nil {
		return append(keys, headerKeys(m, pt)...)
	}
	keys = append(keys, formatKeys(pt)...)
	if p.Writable && pt.Access == "RW" && pt.Size <= maxRegisters-2 {
		keys = append(keys, "writable: true")
	}
	switch {
	case pt.Type == "sunssf":
		keys = append(keys, "send: never")
	case isText(pt):
		keys = append(keys, "send: attribute", "poll: 10m")
	case pt.isAccumulator():
		keys = append(keys, "rising: true")
	case pt.Static == "S":
		keys = append(keys, "send: attribute")
	}
	return append(keys, "optional: true", "requires: "+convert.Quote(m.points[0].name))
}

// headerKeys are for the ID, the length and the counts. The ID requires the others, and so stands for them all.
func headerKeys(m *model, pt *point) []string {
	id := m.points[0]
	length := m.points[1]
	send := "attribute"
	requires := convert.Quote(id.name)
	switch pt {
	case length:
		send = "never"
	case id:
		var names []string
		for _, other := range m.points[1:] {
			if other.expected != nil {
				names = append(names, convert.Quote(other.name))
			}
		}
		requires = "[" + strings.Join(names, ", ") + "]"
	}
	valid := fmt.Sprintf("valid: {min: %d, max: %d}", pt.expected.min, pt.expected.max)
	return []string{valid, "send: " + send, "requires: " + requires}
}

func isText(pt *point) bool {
	ours := pt.dataType().ours
	return ours == "string" || ours == "hex"
}

// formatKeys say how a point's registers become its value.
func formatKeys(pt *point) (keys []string) {
	t := pt.dataType()
	if t.ours != "uint16" {
		keys = append(keys, "type: "+t.ours)
	}
	if isText(pt) {
		keys = append(keys, fmt.Sprint("length: ", 2*pt.Size))
	}
	exponent := pt.SF.number
	switch {
	case pt.exponent != nil:
		keys = append(keys, "exponent_from: "+convert.Quote(pt.exponent.name))
	case exponent < 0:
		keys = append(keys, "scale: "+message.DecimalValue(1, -exponent).String())
	case exponent > 0:
		keys = append(keys, "scale: 1"+strings.Repeat("0", exponent))
	}
	if t.noValue != "" {
		keys = append(keys, "no_value: "+t.noValue)
	}
	if names := enumNames(pt); names != nil {
		keys = append(keys, "enum: {"+strings.Join(names, ", ")+"}")
	}
	if unit := strings.TrimSpace(pt.Units); unit != "" {
		keys = append(keys, "unit: "+convert.Quote(unit))
	}
	return keys
}

func enumNames(pt *point) (names []string) {
	if !strings.HasPrefix(pt.Type, "enum") || pt.SF.given {
		return nil
	}
	named := map[int64]bool{}
	for _, s := range pt.Symbols {
		if !named[s.Value] {
			names = append(names, strconv.FormatInt(s.Value, 10)+": "+convert.Quote(s.Name))
		}
		named[s.Value] = true
	}
	return names
}
