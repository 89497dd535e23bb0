package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"tidegate/internal/message"
	"tidegate/internal/order"
)

const (
	// maxTrendSamples bounds the samples of all series together.
	maxTrendSamples = 16_000
	// maxTrendText is the most characters of a text value in a trend.
	maxTrendText = 100
	// A silence is a gap if it is gapFactor times the usual spacing, and gapSlack milliseconds more.
	gapFactor = 3
	gapSlack  = 1000
	// gapNeighbours is how many samples on each side tell what is usual.
	gapNeighbours = 6
)

// Trend implements Reader.
func (v *View) Trend(ctx context.Context, q Query, samples int) (Trend, error) {
	switch {
	case q.Device == "" || len(q.Points) == 0 || len(q.Points) > MaxTrendPoints:
		return Trend{}, fmt.Errorf("a trend needs a device and 1 to %d of its points", MaxTrendPoints)
	case samples < 1 || samples > MaxSamples:
		return Trend{}, fmt.Errorf("a trend has 1 to %d samples", MaxSamples)
	case q.From < -MaxTime || q.To > MaxTime:
		return Trend{}, errors.New("a trend needs a start and an end")
	}
	samples = min(samples, maxTrendSamples/len(q.Points))
	reducers := make([]reducer, len(q.Points))
	for i := range reducers {
		reducers[i] = reducer{from: q.From, width: (q.To-q.From-1)/int64(samples) + 1, buckets: make([]bucket, samples)}
	}
	damaged, err := v.Readings(ctx, q, func(m *message.Message) error {
		for i, point := range q.Points {
			if value := m.Get(point); value.Kind() != message.Absent {
				reducers[i].add(reading{at: m.Stamp.Unix, value: value, unsynced: m.Stamp.Unsynced})
			}
		}
		return nil
	})
	if err != nil {
		return Trend{}, err
	}
	trend := Trend{Damaged: damaged}
	for i, point := range q.Points {
		trend.Series = append(trend.Series, reducers[i].series(point))
	}
	return trend, nil
}

// reading is one point's value at one time.
type reading struct {
	at       int64
	value    message.Value
	unsynced bool
}

// reducer sorts a point's readings into buckets of equal width. It also keeps them as they are, while they are few.
type reducer struct {
	from, width int64
	buckets     []bucket
	few         []reading
	reduced     bool
}

func (r *reducer) add(in reading) {
	in.value = plotted(in.value)
	r.buckets[(in.at-r.from)/r.width].add(in)
	if len(r.few) == len(r.buckets) {
		r.few = nil
		r.reduced = true
	}
	if !r.reduced {
		r.few = append(r.few, in)
	}
}

// plotted is a value as a trend has it.
func plotted(v message.Value) message.Value {
	switch {
	case v.Kind() == message.Bool:
		return message.IntValue(v.Int())
	case v.Kind() == message.Bad:
		return message.BadValue("")
	case len(v.Text()) > maxTrendText:
		return message.TextValue(fmt.Sprintf("%.*s", maxTrendText, v.Text()))
	}
	return v
}

func (r *reducer) series(point string) Series {
	buckets := r.buckets
	hidden := r.width // a silence within a bucket cannot be seen, so one as short between two is not shown either
	if !r.reduced {
		order.Stable(r.few, func(a, b reading) int { return cmp.Compare(a.at, b.at) })
		buckets = make([]bucket, len(r.few))
		for i, in := range r.few {
			buckets[i].add(in)
		}
		hidden = 0
	}
	samples := samplesOf(buckets)
	for i := 1; i < len(samples); i++ {
		silence := samples[i].From - samples[i-1].To
		before := usualSpacing(samples[max(0, i-gapNeighbours):i])
		after := usualSpacing(samples[i:min(len(samples), i+gapNeighbours)])
		if usual := max(before, after); usual > 0 && silence > max(hidden, gapFactor*usual+gapSlack) {
			samples[i].Gap = true
		}
	}
	return Series{Point: point, Reduced: r.reduced, Samples: samples}
}

// samplesOf leaves out the buckets with no good value, and marks a gap wherever a bad one lies between two samples.
func samplesOf(buckets []bucket) []Sample {
	samples := []Sample{}
	broken := false
	for _, b := range buckets {
		if b.Count == 0 {
			broken = broken || b.hasBad
			continue
		}
		b.Gap = len(samples) > 0 && (broken || b.hasBad && b.firstBad < b.From)
		broken = b.hasBad && b.lastBad > b.To
		if b.numbers == 1 || b.numbers > 1 && b.least == b.most {
			b.Mean = b.Min
		} else if b.numbers > 1 {
			b.Mean = message.Float64Value(min(max(b.sum/float64(b.numbers), b.least), b.most))
		}
		samples = append(samples, b.Sample)
	}
	return samples
}

// usualSpacing is the middle time between the readings of some samples, or 0 if there are not two. It is taken
// from the readings themselves, since rules and reloads make it differ from the device's poll.
func usualSpacing(samples []Sample) int64 {
	var spacings []int64
	for i, s := range samples {
		if s.Count > 1 {
			spacings = append(spacings, (s.To-s.From)/int64(s.Count-1))
		}
		if i > 0 {
			spacings = append(spacings, s.From-samples[i-1].To)
		}
	}
	if len(spacings) == 0 {
		return 0
	}
	slices.Sort(spacings)
	return spacings[(len(spacings)-1)/2]
}

// bucket is a Sample in the making.
type bucket struct {
	Sample
	numbers           int
	least, most, sum  float64
	hasBad            bool
	firstBad, lastBad int64
}

func (b *bucket) add(in reading) {
	if !in.value.Good() {
		b.addBad(in.at)
		return
	}
	if b.Count == 0 || in.at < b.From {
		b.From = in.at
	}
	if b.Count == 0 || in.at >= b.To {
		b.To = in.at
		b.Last = in.value
	}
	b.Count++
	b.Unsynced = b.Unsynced || in.unsynced
	if in.value.IsNumber() {
		b.addNumber(in.value)
	}
}

func (b *bucket) addBad(at int64) {
	if !b.hasBad {
		b.hasBad = true
		b.firstBad = math.MaxInt64
		b.lastBad = math.MinInt64
	}
	b.firstBad = min(b.firstBad, at)
	b.lastBad = max(b.lastBad, at)
}

func (b *bucket) addNumber(v message.Value) {
	f := v.Float()
	if b.numbers == 0 || f < b.least {
		b.least = f
		b.Min = v
	}
	if b.numbers == 0 || f > b.most {
		b.most = f
		b.Max = v
	}
	b.numbers++
	b.sum += f
}
