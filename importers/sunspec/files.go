package sunspec

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tidegate/importers/convert"
)

// FromFiles makes a profile without a device. Each definition needs the address
// of its ID in bases. repeats give counts as [MODEL.]NAME=COUNT, or as a bare
// COUNT for the models that have only one.
func FromFiles(definitions []*Definition, bases []int, repeats []string, o Options) (*convert.Profile, error) {
	if len(bases) != len(definitions) {
		return nil, errors.New("where a model lies differs between devices. Give the device's URL, " +
			"or pass --base with the wire address of each model's ID register, which `tidegate scan` shows. " +
			"Model 1 is usually at 40002, and the next at 40069 or 40070")
	}
	counts, err := parseRepeats(repeats)
	if err != nil {
		return nil, err
	}
	p := &profile{Options: o}
	for i, d := range definitions {
		if err := p.addFile(d, bases[i], counts); err != nil {
			return nil, fmt.Errorf("model %d: %w", d.ID, err)
		}
	}
	for _, c := range counts {
		if !c.used && c.name != "" {
			return nil, fmt.Errorf("--repeat %.60s is for no count of these models", c.text)
		}
	}
	return p.finish()
}

func (p *profile) addFile(d *Definition, base int, counts []*repeat) error {
	if base < 0 || base > 0xFFFF {
		return errors.New("--base takes wire addresses, from 0 to 65535")
	}
	m, err := layOut(d, base, func(_ *model, g *group, _ *point) (int, bool, error) { return countFor(d, g, counts) })
	if err != nil {
		return err
	}
	for _, other := range p.models {
		if m.address < other.end-other.padding && other.address < m.end-m.padding {
			return fmt.Errorf("at %d it overlaps model %d, which runs from %d to %d; check --base and --repeat",
				m.address, other.id, other.address, other.end-1)
		}
	}
	if g := m.uncounted; g != nil {
		p.note("model %d: left out the group `%.60s` and all after it: pass --repeat %s, as the device has them",
			d.ID, g.Name, repeatUsage(d))
	}
	p.models = append(p.models, m)
	return nil
}

// repeat is one value of --repeat.
type repeat struct {
	text  string
	model string // empty for any
	name  string // empty for a bare count
	count int
	used  bool
}

func parseRepeats(texts []string) (repeats []*repeat, _ error) {
	for _, text := range texts {
		r := &repeat{text: text}
		number := text
		if name, count, named := strings.Cut(text, "="); named {
			r.name = strings.TrimSpace(name)
			number = count
		}
		if model, name, qualified := strings.Cut(r.name, "."); qualified {
			r.model = model
			r.name = name
		}
		count, err := strconv.ParseUint(strings.TrimSpace(number), 10, 16)
		if err != nil {
			return nil, fmt.Errorf("--repeat takes counts such as 4, NPt=4 or 705.NPt=4, not %.60q", text)
		}
		r.count = int(count)
		if slices.ContainsFunc(repeats, func(o *repeat) bool { return o.model == r.model && strings.EqualFold(o.name, r.name) }) {
			return nil, fmt.Errorf("--repeat %.60s gives a count twice; name each, as in NCrv=3,NPt=4 or 160.module=2", text)
		}
		repeats = append(repeats, r)
	}
	return repeats, nil
}

// countFor returns the most particular of the repeats that is for g.
func countFor(d *Definition, g *group, repeats []*repeat) (count int, known bool, _ error) {
	var ofModel, named, bare *repeat
	for _, r := range repeats {
		isNamed := strings.EqualFold(r.name, g.countName()) || strings.EqualFold(r.name, g.Name)
		switch {
		case isNamed && r.model == strconv.Itoa(int(d.ID)):
			ofModel = r
			r.used = true
		case isNamed && r.model == "":
			named = r
			r.used = true
		case r.name == "":
			bare = r
		}
	}
	switch {
	case ofModel != nil:
		return ofModel.count, true, nil
	case named != nil:
		return named.count, true, nil
	case bare == nil || bare.count == 0:
		return 0, false, nil
	case len(d.Group.countNames()) > 1:
		return 0, false, fmt.Errorf("it has several counts, so one number cannot give them; pass --repeat %s", repeatUsage(d))
	}
	return bare.count, true, nil
}

func repeatUsage(d *Definition) string { return strings.Join(d.Group.countNames(), "=N,") + "=N" }
