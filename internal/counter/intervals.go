package counter

import (
	"cmp"
	"time"

	"tidegate/internal/calendar"
	"tidegate/internal/clock"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// maxIntervals is about the most periods that one gap is divided into. A longer gap begins with one long interval.
	maxIntervals = 3000
	// floatPlaces is how finely the rise of a floating-point counter is divided.
	floatPlaces = 3
)

// Quality says how far an interval's figure can be trusted. A greater one is worse.
type Quality int

// The qualities.
const (
	Measured  Quality = iota // readings lie close on both sides of its start and of its end
	Estimated                // some of its use may belong to another interval
	Missing                  // some of its use was never counted
)

func (q Quality) String() string { return [...]string{"measured", "estimated", "missing"}[q] }

// Interval is the use between two Unix times, in milliseconds.
type Interval struct {
	Start, End int64
	Use        message.Value
	Quality    Quality
}

// Fields implements state.Record.
func (i *Interval) Fields(c *state.Codec) {
	c.Int64(&i.Start)
	c.Int64(&i.End)
	c.Value(&i.Use)
	c.Int((*int)(&i.Quality))
}

// Grid says how to divide time. It may change between readings.
type Grid struct {
	Every calendar.Period
	Zone  *time.Location
	// MaxGap is how far apart two readings may be for a boundary between them to count as measured.
	MaxGap time.Duration
}

// Intervals shares what a Counter books among periods. All of it goes into exactly one of
// them, and each begins where the last ended unless the clock is corrected by hours.
type Intervals struct {
	open Interval // its End is how far it has been filled, and 0 until the clock has been set
	// read is the last reading with a set clock, or else the first of all.
	read clock.Stamp

	// These are what has been booked since read.
	unshared message.Value
	quality  Quality
}

// Fields implements state.Record.
func (m *Intervals) Fields(c *state.Codec) {
	m.open.Fields(c)
	c.Stamp(&m.read)
	c.Value(&m.unshared)
	c.Int((*int)(&m.quality))
}

// SoFar is the use in the period that has not yet ended.
func (m *Intervals) SoFar() message.Value { return m.open.Use }

// Add takes a believed reading v, with what the counter made of it, and returns the intervals that it ends.
func (m *Intervals) Add(g Grid, r Result, v message.Value, at clock.Stamp) (ended []Interval) {
	first := m.read == clock.Stamp{}
	if first {
		m.read = at
	} else {
		m.quality = max(m.quality, g.qualityOf(r))
	}
	m.unshared = exact.Add(cmp.Or(m.unshared, zero), cmp.Or(r.Change, zero))
	if at.Unsynced {
		return nil
	}
	switch {
	case m.open.End == 0:
		mono, known := m.read.MonoAt(at)
		m.begin(g, at.Unix-(at.Mono-mono))
		if !known {
			m.quality = max(m.quality, Estimated)
		}
	case at.Unix < m.open.Start-calendar.Correction.Milliseconds():
		m.open.Quality = max(m.open.Quality, Estimated)
		ended = append(ended, m.open)
		m.begin(g, at.Unix)
	case g.stepped(m.read, at):
		m.quality = max(m.quality, Estimated)
	}
	ended = append(ended, m.share(g, at.Unix, places(v))...)
	m.read = at
	m.unshared = zero
	m.quality = Measured
	return ended
}

// qualityOf says what a result means for the time since the reading before it.
func (g Grid) qualityOf(r Result) Quality {
	switch {
	case r.Verdict == Started, r.Verdict == Rebased, r.Unseen > g.MaxGap.Milliseconds():
		return Missing
	case r.Verdict == Reset, r.Verdict == Returned, r.Unsure:
		return Estimated
	default:
		return Measured
	}
}

// stepped reports whether the clock was put far forward or back between two readings.
func (g Grid) stepped(before, after clock.Stamp) bool {
	if before.Boot != after.Boot {
		return after.Unix < before.Unix
	}
	step := after.Origin() - before.Origin()
	return max(step, -step) > g.MaxGap.Milliseconds()
}

// begin opens the period in which counting starts.
func (m *Intervals) begin(g Grid, at int64) {
	start, _ := g.Every.Bounds(at, g.Zone)
	m.open = Interval{Start: start, End: at, Use: zero}
	if at > start {
		m.open.Quality = Missing
	}
}

// share spreads what has been booked evenly over the time up to a reading.
// Each boundary is rounded, and each interval gets the difference, so that no rounding is lost.
func (m *Intervals) share(g Grid, to int64, places int) (ended []Interval) {
	from := m.open.End
	given := zero
	for {
		m.open.Quality = max(m.open.Quality, m.quality)
		start, end := g.Every.Bounds(m.open.End, g.Zone)
		if oldest := to - maxIntervals*(end-start); oldest > end {
			_, end = g.Every.Bounds(oldest, g.Zone)
		}
		if end > to {
			break
		}
		upToEnd := m.unshared
		atBoundary := Measured
		if end < to {
			part := m.unshared.Float() * float64(end-from) / float64(to-from)
			upToEnd = exact.Round(message.Float64Value(part), places, exact.Nearest)
			if exact.Compare(exact.Abs(upToEnd), exact.Abs(m.unshared)) > 0 {
				upToEnd = m.unshared
			}
			if to-from > g.MaxGap.Milliseconds() {
				atBoundary = Estimated
			}
		}
		if m.open.Start != start {
			m.open.Quality = max(m.open.Quality, Estimated) // the grid has changed
		}
		m.open.End = end
		m.open.Use = exact.Add(m.open.Use, exact.Sub(upToEnd, given))
		m.open.Quality = max(m.open.Quality, atBoundary)
		ended = append(ended, m.open)
		given = upToEnd
		m.open = Interval{Start: end, End: end, Use: zero, Quality: atBoundary}
		if end == to {
			return ended
		}
	}
	m.open.End = max(m.open.End, to)
	m.open.Use = exact.Add(m.open.Use, exact.Sub(m.unshared, given))
	return ended
}

// places is the decimal places of a counter that reads v.
func places(v message.Value) int {
	if v.Kind() == message.Float32 || v.Kind() == message.Float64 {
		return floatPlaces
	}
	return v.Places()
}
