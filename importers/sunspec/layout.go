package sunspec

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	// headerSize is the registers of a model's ID and length, which that length does not count.
	headerSize   = 2
	maxRegisters = 125 // in one read
	maxPoints    = 20_000
)

// point is a point at its place in a device.
type point struct {
	*pointDefinition
	name     string
	address  int
	exponent *point
	expected *bounds // of the header and the counts, on which the other addresses depend
	leftOut  bool
}

type bounds struct{ min, max int }

func (p *point) isAccumulator() bool { return strings.HasPrefix(p.Type, "acc") }

// model is a definition laid out from an address on.
type model struct {
	id      uint16
	address int
	points  []*point // from the ID and the length on, without padding
	end     int      // the address after its last register
	padding int      // registers of it at the end
	// uncounted is the group at which the layout stops for lack of its count, if any.
	uncounted *group
	problems  []string // why points were left out
}

func (m *model) length() int { return m.end - m.address - headerSize }

// counter gives the count of a group that varies. holder is the point that has it, or nil.
type counter func(m *model, g *group, holder *point) (count int, known bool, _ error)

// scope is the points that a group can name: its own, and then those around it.
type scope struct {
	own   map[string]*point
	outer *scope
}

func (s *scope) find(name string) *point {
	for ; s != nil; s = s.outer {
		if p := s.own[name]; p != nil {
			return p
		}
	}
	return nil
}

type layout struct {
	*model
	count  counter
	groups int // laid out so far
}

func layOut(d *Definition, address int, count counter) (*model, error) {
	l := layout{model: &model{id: d.ID, address: address, end: address}, count: count}
	if err := l.addGroup(&d.Group, "", nil); err != nil {
		return nil, err
	}
	if len(l.points) < headerSize || l.points[1].address != address+1 {
		return nil, errors.New("its first points are not its ID and its length")
	}
	id := l.points[0]
	id.name = fmt.Sprint("model_", d.ID)
	id.expected = &bounds{min: int(d.ID), max: int(d.ID)}
	length := l.points[1]
	length.name = fmt.Sprintf("model_%d_length", d.ID)
	length.expected = &bounds{min: l.length() - l.padding, max: l.length()}
	if l.uncounted != nil {
		length.expected.max = 0xFFFE
	}
	return l.model, nil
}

func (l *layout) addGroup(g *group, prefix string, outer *scope) error {
	l.groups++
	if l.groups > maxPoints || len(l.points) > maxPoints {
		return fmt.Errorf("it has more than %d points or groups", maxPoints)
	}
	names := &scope{own: map[string]*point{}, outer: outer}
	first := len(l.points)
	for i := range g.Points {
		if err := l.addPoint(&g.Points[i], prefix, names); err != nil {
			return err
		}
	}
	for _, p := range l.points[first:] {
		l.linkScale(p, names)
	}
	for i := range g.Groups {
		if err := l.addRepeats(&g.Groups[i], prefix, names); err != nil {
			return err
		}
	}
	return nil
}

func (l *layout) addPoint(d *pointDefinition, prefix string, names *scope) error {
	t := d.dataType()
	known := t.ours != "" || d.Type == "pad"
	if !known || d.Size < 1 || d.Size > 1<<16 || t.size != 0 && t.size != d.Size {
		return fmt.Errorf("point %.60q has an unknown type, or the wrong size for it: %.20q of %d registers",
			d.Name, d.Type, d.Size)
	}
	p := &point{pointDefinition: d, name: prefix + d.Name, address: l.end}
	l.end += d.Size
	if l.end > 1<<16 {
		return errors.New("it runs past the last address, 65535")
	}
	if d.Type == "pad" {
		l.padding += d.Size
		return nil
	}
	l.padding = 0
	l.points = append(l.points, p)
	names.own[d.Name] = p
	if d.Size > maxRegisters {
		l.leaveOut(p, "it is too long for one read")
	}
	return nil
}

func (l *layout) linkScale(p *point, names *scope) {
	if p.SF.name == "" {
		if p.SF.number < -10 || p.SF.number > 10 {
			l.leaveOut(p, "its scale factor is not from -10 to 10")
		}
		return
	}
	p.exponent = names.find(p.SF.name)
	if p.exponent == nil || p.exponent.Type != "sunssf" || p.exponent.SF.given {
		p.exponent = nil
		l.leaveOut(p, fmt.Sprintf("its scale factor %.60q is not in the model", p.SF.name))
	}
}

func (m *model) leaveOut(p *point, why string) {
	p.leftOut = true
	m.problems = append(m.problems, fmt.Sprintf("left out `%.60s`: %s", p.name, why))
}

func (l *layout) addRepeats(g *group, prefix string, names *scope) error {
	if l.uncounted != nil {
		return nil
	}
	if !g.Count.given {
		return l.addGroup(g, prefix+g.Name+"_", names)
	}
	count, err := l.countOf(g, names)
	for n := 1; n <= count && err == nil && l.uncounted == nil; n++ {
		err = l.addGroup(g, prefix+g.Name+"_"+strconv.Itoa(n)+"_", names)
	}
	return err
}

func (l *layout) countOf(g *group, names *scope) (int, error) {
	if !g.varies() {
		return g.Count.number, nil
	}
	var holder *point
	if g.Count.name != "" {
		holder = names.find(g.Count.name)
		if holder == nil || holder.dataType().ours != "uint16" {
			return 0, fmt.Errorf("the count of group %.60q, %.60q, is not a point of one register", g.Name, g.Count.name)
		}
	}
	count, known, err := l.count(l.model, g, holder)
	if !known {
		l.uncounted = g
		return 0, err
	}
	if holder != nil {
		holder.expected = &bounds{min: count, max: count}
	}
	return count, err
}

// countName is what a varying group's count is called.
func (g *group) countName() string {
	if g.Count.name != "" {
		return g.Count.name
	}
	return g.Name
}

// countNames lists the counts that vary within g, outermost first.
func (g *group) countNames() (names []string) {
	for i := range g.Groups {
		inner := g.Groups[i].countNames()
		if g.Groups[i].varies() {
			inner = slices.Insert(inner, 0, g.Groups[i].countName())
		}
		for _, name := range inner {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// flatSize is the registers of one g, or 0 if it has groups of its own.
func (g *group) flatSize() (size int) {
	if len(g.Groups) > 0 {
		return 0
	}
	for _, p := range g.Points {
		size += min(max(p.Size, 0), 1<<16)
	}
	return size
}
