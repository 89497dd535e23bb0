//go:build !slim

package can

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tidegate/drivers/can/dbc"
	"tidegate/drivers/can/j1939"
	"tidegate/internal/conf"
)

// builder holds what is needed only while a spec is made.
type builder struct {
	*spec
	streamIndex map[match]*stream
	pageIndex   map[pageKey]*page

	file    *dbc.File
	byName  map[string][]located
	j1939By map[j1939.PGN][]*dbc.Message
	isJ1939 map[*dbc.Message]bool
}

// located is a signal with its message.
type located struct {
	message *dbc.Message
	signal  *dbc.Signal
}

func (l located) longName() string { return l.message.Name + "_" + l.signal.Name }

func (b *builder) index(at conf.Node) {
	b.byName = map[string][]located{}
	b.j1939By = map[j1939.PGN][]*dbc.Message{}
	b.isJ1939 = map[*dbc.Message]bool{}
	whole := b.wholeFileIsJ1939(at)
	for _, m := range b.file.Messages {
		for _, s := range m.Signals {
			b.byName[s.Name] = append(b.byName[s.Name], located{m, s})
		}
		if m.Extended && (whole || b.J1939 == nil && m.Format == "J1939PG") {
			pgn := j1939.Split(m.ID).PGN
			b.j1939By[pgn] = append(b.j1939By[pgn], m)
			b.isJ1939[m] = true
		}
	}
}

// wholeFileIsJ1939 goes by the ids if nothing else tells, since "not available" must not be read as a number.
func (b *builder) wholeFileIsJ1939(at conf.Node) bool {
	if b.J1939 != nil {
		return *b.J1939
	}
	if slices.ContainsFunc(b.file.Messages, func(m *dbc.Message) bool { return m.Format == "J1939PG" }) {
		return false // each message says
	}
	if b.file.Protocol != "" && !strings.EqualFold(b.file.Protocol, "CAN") {
		return strings.Contains(strings.ToUpper(b.file.Protocol), "J1939")
	}
	for _, m := range b.file.Messages {
		if pgn := j1939.Split(m.ID).PGN; m.Extended && pgn >= 0xF000 && pgn < 0xFF00 {
			at.Warnf("the DBC file is read as J1939, because the id of `%s` has the standard PGN %d; "+
				"set `j1939` to true or false", m.Name, pgn)
			return true
		}
	}
	return false
}

// matchOf is false for a message that the file gives to another source than the one that is wanted.
// Addresses in the file count only where they tell its messages apart.
func (b *builder) matchOf(m *dbc.Message, source int) (_ match, ok bool) {
	if !b.isJ1939[m] {
		return byID(m.ID, m.Extended), true
	}
	h := j1939.Split(m.ID)
	found := byPGN(h.PGN, source)
	found.preferred = int(h.Source)
	for _, other := range b.j1939By[h.PGN] {
		o := j1939.Split(other.ID)
		switch {
		case o.Source == h.Source && o.Destination != h.Destination:
			found.destination = int(h.Destination)
		case o.Source == h.Source:
		case h.Source >= j1939.NoAddress && int(o.Source) == source:
			return found, false
		case h.Source >= j1939.NoAddress:
		case source != anyAddress && source != int(h.Source):
			return found, false
		default:
			found.source = int(h.Source)
		}
	}
	return found, true
}

// addEverySignal names a signal after its message too if the file has several of that name.
func (b *builder) addEverySignal(at conf.Node) {
	b.everySignal = true
	taken := map[string]int{}
	var problems []string
	for _, m := range b.file.Messages {
		from, ok := b.matchOf(m, b.sourceOr(nil))
		if !ok {
			continue
		}
		for _, s := range m.Signals {
			name := s.Name
			if len(b.byName[name]) > 1 {
				name = located{m, s}.longName()
			}
			for base := name; taken[name] > 0; {
				taken[base]++
				name = fmt.Sprint(base, "_", taken[base])
			}
			taken[name]++
			switch {
			case s.Problem != "":
				problems = append(problems, fmt.Sprintf("`%.60s` on line %d: %s", s.Name, s.Line, s.Problem))
			case !conf.ValidName(name):
				problems = append(problems, fmt.Sprintf("%.60q on line %d: its name cannot be a point's", s.Name, s.Line))
			default:
				var p pointSettings
				p.Name = name
				b.addSignal(at, &p, located{m, s}, from)
			}
		}
	}
	if len(problems) > 0 {
		at.Warnf("signals of the DBC file that are left out: %d; the first is %s", len(problems), problems[0])
	}
	if len(b.points) == 0 {
		at.Errorf("`dbc`: the file has no signal for this device")
	}
}

// find returns the one signal that a point names.
func (b *builder) find(at conf.Node, name string, p *pointSettings) (_ located, _ match, ok bool) {
	candidates := b.byName[name]
	if candidates == nil {
		candidates = b.byLongName(name)
	}
	if candidates == nil {
		at.Errorf("the DBC file has no signal `%s`%s", name, conf.Suggest(name, slices.Sorted(maps.Keys(b.byName))))
		return located{}, match{}, false
	}
	var found []located
	var from match
	var messages []string
	for _, c := range candidates {
		messages = append(messages, c.message.Name)
		if m, ok := b.matchOf(c.message, b.sourceOr(p.Source)); ok && (p.Message == "" || p.Message == c.message.Name) {
			found = append(found, c)
			from = m
		}
	}
	switch {
	case len(found) == 0:
		at.Errorf("the DBC file has `%s` only in %.200s, which `message` or `source` rules out",
			name, strings.Join(messages, ", "))
	case len(found) > 1:
		at.Errorf("the DBC file has `%s` in %.200s; say which with `message`", name, strings.Join(messages, ", "))
	case found[0].signal.Problem != "":
		at.Errorf("`%s`, on line %d of the DBC file, cannot be read: %s", name, found[0].signal.Line, found[0].signal.Problem)
	default:
		return found[0], from, true
	}
	return located{}, match{}, false
}

func (b *builder) byLongName(name string) (found []located) {
	for _, m := range b.file.Messages {
		if short, ok := strings.CutPrefix(name, m.Name+"_"); ok {
			for _, c := range b.byName[short] {
				if c.message == m {
					found = append(found, c)
				}
			}
		}
	}
	return found
}
