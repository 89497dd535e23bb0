// Package latest keeps the latest value of each of a device's points in
// bounded memory, and says when such a value is too stale to act on.
package latest

import (
	"slices"
	"strings"
	"sync"

	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// MaxUndeclared bounds the names that one device can add to its points.
const MaxUndeclared = 1000

// Values holds the latest sample of each point of one device, whose readings may each carry only
// some. A point keeps its index: the declared ones come first, and the others in order of arrival.
//
// It is safe for concurrent use, and no reader sees half of a reading. A nil *Values reads as empty.
type Values struct {
	mu     sync.Mutex
	budget *Budget
	edits  uint64
	schema *message.Schema // of the declared points

	// While every reading has all the declared points and nothing else, the last is kept as it came.
	row     []message.Value
	rowTime Sample
	// Otherwise each point has a sample.
	samples    []Sample
	extraNames []string
	extraSlots map[string]int

	kinds   []message.Kind // of each point's first good value
	untyped int            // points that have had no good value
}

// Point is a sample with the name of its point.
type Point struct {
	Name string
	// Kind is that of the value or, if that is not good, of the point's first good one. It is Absent before that.
	Kind message.Kind
	Sample
}

// New returns the values of a device whose declared points are the names of schema, which may be nil.
func New(schema *message.Schema, budget *Budget) *Values {
	if schema == nil {
		schema = &message.Schema{}
	}
	n := len(schema.Names)
	return &Values{budget: budget, schema: schema, kinds: make([]message.Kind, n), untyped: n}
}

// Declared returns a schema with the names of the declared points.
func (l *Values) Declared() *message.Schema {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.schema
}

// Put takes a reading that arrived at the given monotonic time. The points named in
// needed are kept whatever the bounds. It reports whether a point is new, or has its first good value.
func (l *Values) Put(m *message.Message, at int64, needed map[string]bool) (learned bool) {
	s := Sample{At: at, Unix: m.Stamp.Unix, OwnTime: m.Received != 0, Unsynced: m.Stamp.Unsynced}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.edits++
	if l.samples == nil && l.isWholeRow(m) {
		l.schema = m.Schema // an equal one, which the next reading will have too
		l.row = m.Values
		l.rowTime = s
		if l.untyped > 0 {
			for slot, v := range m.Values {
				learned = l.learnKind(slot, v) || learned
			}
		}
		return learned
	}
	if l.samples == nil {
		l.splitRow()
	}
	known := len(l.samples)
	for i, v := range m.Values {
		if v.Kind() == message.Absent {
			continue
		}
		slot := i
		ok := true
		if m.Schema != l.schema {
			slot, ok = l.place(m.Schema.Names[i], i, needed)
		}
		if !ok {
			continue
		}
		kept := &l.samples[slot]
		if isLong(kept.Value) {
			l.budget.textBytes.Add(int64(kept.charged()))
		}
		*kept = s
		kept.Value = v
		if isLong(v) {
			l.fitText(kept, needed[m.Schema.Names[i]])
		}
		if l.untyped > 0 {
			learned = l.learnKind(slot, v) || learned
		}
	}
	return learned || len(l.samples) > known
}

func (l *Values) isWholeRow(m *message.Message) bool {
	if m.Schema != l.schema && !slices.Equal(m.Schema.Names, l.schema.Names) {
		return false
	}
	for _, v := range m.Values {
		if v.Kind() == message.Absent || isLong(v) {
			return false
		}
	}
	return true
}

func isLong(v message.Value) bool { return len(v.Text()) > secret.ClipAt }

// splitRow gives each point a sample of its own, for good.
func (l *Values) splitRow() {
	samples := make([]Sample, len(l.kinds))
	for slot := range samples {
		samples[slot] = l.sample(slot)
	}
	l.samples = samples
	l.row = nil
}

// place returns the slot of a name, which is often the likely one, and adds the name if there is room.
func (l *Values) place(name string, likely int, needed map[string]bool) (slot int, ok bool) {
	if likely < len(l.samples) && l.name(likely) == name {
		return likely, true
	}
	if slot, ok := l.slot(name); ok {
		return slot, true
	}
	fits := len(l.extraNames) < MaxUndeclared && len(name) <= secret.ClipAt
	if !fits && !needed[name] || !take(&l.budget.points, 1, needed[name]) {
		return 0, false
	}
	if l.extraSlots == nil {
		l.extraSlots = map[string]int{}
	}
	name = strings.Clone(name)
	slot = len(l.samples)
	l.extraSlots[name] = slot
	l.extraNames = append(l.extraNames, name)
	l.samples = append(l.samples, Sample{})
	l.kinds = append(l.kinds, message.Absent)
	l.untyped++
	return slot, true
}

// fitText takes room for a sample's long text from the budget, or else clips it.
func (l *Values) fitText(s *Sample, needed bool) {
	switch text := s.Value.Text(); {
	case !s.Value.Good():
		s.Value = message.BadValue(secret.Clip(text))
	case !take(&l.budget.textBytes, len(text), needed):
		s.Value = message.TextValue(secret.Clip(text))
		s.Clipped = true
	}
}

// charged is the bytes of text that a kept sample has taken from the budget.
func (s *Sample) charged() int {
	if !isLong(s.Value) || s.Clipped || !s.Value.Good() {
		return 0
	}
	return len(s.Value.Text())
}

func (l *Values) learnKind(slot int, v message.Value) bool {
	if l.kinds[slot] != message.Absent || !v.Good() {
		return false
	}
	l.kinds[slot] = v.Kind()
	l.untyped--
	return true
}

// Withdrawn is the value of a point that nothing makes any more.
var Withdrawn = message.BadValue("no rule makes it any more")

// Withdraw gives a point the value Withdrawn, and reports whether it had another. Its next good value counts as its first.
func (l *Values) Withdraw(name string, at int64) bool {
	if v := l.Get(name).Value; v.Kind() == message.Absent || v == Withdrawn {
		return false
	}
	l.Put(message.NewEvent(message.Telemetry, "", message.Normal, message.Field{Name: name, Value: Withdrawn}), at, nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	if slot, ok := l.slot(name); ok && l.kinds[slot] != message.Absent {
		l.kinds[slot] = message.Absent
		l.untyped++
	}
	return true
}

// Clear forgets every value, and gives their room back to the budget.
func (l *Values) Clear() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.samples {
		l.budget.textBytes.Add(int64(l.samples[i].charged()))
	}
	l.budget.points.Add(int64(len(l.extraNames)))
	l.edits++
	l.row = nil
	l.samples = nil
	l.extraNames = nil
	l.extraSlots = nil
	l.untyped = len(l.schema.Names)
	l.kinds = make([]message.Kind, l.untyped)
}

func (l *Values) name(slot int) string {
	if declared := len(l.schema.Names); slot >= declared {
		return l.extraNames[slot-declared]
	}
	return l.schema.Names[slot]
}

func (l *Values) slot(name string) (int, bool) {
	if slot, ok := l.schema.Slot(name); ok {
		return slot, true
	}
	slot, ok := l.extraSlots[name]
	return slot, ok
}

func (l *Values) sample(slot int) Sample {
	if l.samples != nil {
		return l.samples[slot]
	}
	s := l.rowTime
	if l.row == nil {
		return Sample{}
	}
	s.Value = l.row[slot]
	return s
}

// Version is equal for two moments only if the same values have not changed between them.
type Version struct {
	of    *Values
	edits uint64
}

// Version returns that of this moment.
func (l *Values) Version() Version {
	if l == nil {
		return Version{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return Version{of: l, edits: l.edits}
}

// Len is the number of points.
func (l *Values) Len() int {
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.kinds)
}

// Get returns the sample of the named point.
func (l *Values) Get(name string) Sample {
	var one [1]Sample
	l.Fill(one[:], []string{name})
	return one[0]
}

// Fill sets each of samples that has no value to that of the name at the same index, all as of one moment.
func (l *Values) Fill(samples []Sample, names []string) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, name := range names {
		if slot, ok := l.slot(name); ok && samples[i].Value.Kind() == message.Absent {
			samples[i] = l.sample(slot)
		}
	}
}

// All yields the points in order, as of one moment. Readings wait meanwhile, so the loop must be brief and must not use l.
func (l *Values) All(yield func(int, Point) bool) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for slot, kind := range l.kinds {
		p := Point{Name: l.name(slot), Kind: kind, Sample: l.sample(slot)}
		if p.Value.Good() {
			p.Kind = p.Value.Kind()
		}
		if !yield(slot, p) {
			return
		}
	}
}
