package status

import (
	"strings"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

const (
	// maxUndeclared bounds the names that a free-form device can add to its points.
	maxUndeclared = 500
	// maxText bounds each text that is kept or shown, in bytes.
	maxText = 300
)

// Latest holds the latest value of each point of one device, whose readings may
// each carry only some. It is safe for concurrent use.
type Latest struct {
	mu     sync.Mutex
	points []drivers.Point
	whole  row            // the latest reading, if it has a value for every point in order
	cells  []cell         // used otherwise
	slots  map[string]int // of cells
}

type row struct {
	schema *message.Schema
	values []message.Value
	at     time.Time
}

type cell struct {
	name, unit string
	value      message.Value
	at         time.Time
}

// NewLatest returns a Latest for a device with the declared points.
func NewLatest(points []drivers.Point) *Latest { return &Latest{points: points} }

// Put takes a reading. One that has all of the declared points and no others is not copied.
func (l *Latest) Put(m *message.Message) {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cells == nil && l.isWhole(m) {
		l.whole = row{m.Schema, m.Values, now}
		return
	}
	if l.cells == nil {
		l.split()
	}
	for i, v := range m.Values {
		if v.Kind() == message.Absent {
			continue
		}
		name := m.Schema.Names[i]
		slot, known := i, i < len(l.cells) && l.cells[i].name == name
		if !known {
			slot, known = l.slots[name]
		}
		if !known {
			if slot = len(l.cells); slot >= len(l.points)+maxUndeclared || len(name) > maxText {
				continue
			}
			l.slots[name], l.cells = slot, append(l.cells, cell{name: name})
		}
		l.cells[slot].value, l.cells[slot].at = clipValue(v), now
	}
}

func (l *Latest) isWhole(m *message.Message) bool {
	if len(m.Values) != len(l.points) {
		return false
	}
	if m.Schema != l.whole.schema {
		for i, name := range m.Schema.Names {
			if name != l.points[i].Name {
				return false
			}
		}
	}
	for _, v := range m.Values {
		if v == (message.Value{}) {
			return false
		}
	}
	return true
}

// split moves from whole readings to cells, for good.
func (l *Latest) split() {
	cells, slots := make([]cell, len(l.points)), make(map[string]int, len(l.points))
	for i := range cells {
		cells[i] = l.cell(i)
		slots[cells[i].name] = i
	}
	l.cells, l.slots, l.whole = cells, slots, row{}
}

// Len is the number of points.
func (l *Latest) Len() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.len()
}

func (l *Latest) len() int { return max(len(l.points), len(l.cells)) }

func (l *Latest) cell(i int) cell {
	if l.cells != nil {
		return l.cells[i]
	}
	c := cell{name: l.points[i].Name, unit: l.points[i].Unit, at: l.whole.at}
	if l.whole.schema != nil {
		c.value = l.whole.values[i]
	}
	return c
}

func (l *Latest) value(i int) message.Value {
	if l.whole.schema != nil {
		return l.whole.values[i]
	}
	return l.cell(i).value
}

// Describe fills in what d says of its points.
func (l *Latest) Describe(d *Device) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d.Points = l.len()
	for i := range d.Points {
		if v := l.value(i); v.Kind() == message.Bad && v != drivers.Unavailable {
			if d.BadPoints++; d.BadPoints == 1 {
				d.BadReason = Clip(l.cell(i).name + ": " + v.Text())
			}
		}
	}
}

// Points returns up to limit points, in the order of the config and then of
// their arrival. A point keeps its index.
func (l *Latest) Points(limit int, online bool) []Point {
	l.mu.Lock()
	defer l.mu.Unlock()
	points := make([]Point, min(limit, l.len()))
	for i := range points {
		c := l.cell(i)
		p := Point{Name: c.name, Unit: c.unit, Quality: Good, Age: Ago(c.at)}
		switch {
		case c.value.Kind() == message.Absent:
			p.Quality = Unread
		case c.value.Kind() == message.Bad:
			p.Quality, p.Error = Bad, Clip(c.value.Text())
		case !online:
			p.Quality, p.Value = Stale, clipValue(c.value)
		default:
			p.Value = clipValue(c.value)
		}
		points[i] = p
	}
	return points
}

// Values appends the first limit values to into, in the order of Points.
func (l *Latest) Values(into []message.Value, limit int) []message.Value {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range min(limit, l.len()) {
		into = append(into, l.value(i))
	}
	return into
}

// Clip makes text fit to show: without secrets, and no longer than a few lines.
func Clip(text string) string {
	text = secret.Hide(text)
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

func clipValue(v message.Value) message.Value {
	if v.Good() && len(v.Text()) > maxText {
		return message.TextValue(Clip(v.Text()))
	}
	return v
}
