// Package export finds a fleet's stored records by gateway, device and the records' own time.
// It holds a few messages at a time, however many it reads.
package export

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strconv"

	"tidegate/hub"
	"tidegate/internal/message"
	"tidegate/internal/timerange"
)

// fewNames is how many are looked up one by one. For more, it costs less to read the whole stream once.
const fewNames = 32

// Kind is which records a query takes.
type Kind int

// The kinds.
const (
	Both Kind = iota
	Readings
	Events
)

// Query picks records. An empty list stands for all.
type Query struct {
	Names   []hub.Period // each gateway's in order, and no two that overlap
	Devices []string
	Points  []string
	Kind    Kind
	// From and To are Unix milliseconds. From is included and To is not.
	// A From of 0 and a To of timerange.MaxTime set no limit.
	From, To int64
}

// Output gets what is found. Only Record must be set.
type Output struct {
	Record func(gateway string, m *message.Message) error
	// Unreadable is told of a message that holds no records, after which the search goes on.
	Unreadable func(error)
	// Progress is called after each message with the share of the search that is done, from 0 to 1.
	Progress func(share float64) error
}

// part is a span of the stream to be read for one name or, if that is empty, for all that the query has.
type part struct {
	period hub.Period
	hub.Span
}

type search struct {
	Query
	out              Output
	periods          map[string][]hub.Period // by name
	earliest, latest int64                   // both included
}

func newSearch(q Query, out Output) *search {
	s := &search{Query: q, out: out, periods: map[string][]hub.Period{}, earliest: q.From, latest: q.To - 1}
	if q.From == 0 {
		s.earliest = math.MinInt64
	}
	if q.To == timerange.MaxTime {
		s.latest = math.MaxInt64
	}
	for _, p := range q.Names {
		s.periods[p.Name] = append(s.periods[p.Name], p)
	}
	return s
}

// Stored passes on the matching records in the messages up to the sequence number last.
// Each gateway's come in the order in which they were stored.
func Stored(ctx context.Context, fleet *hub.Fleet, q Query, last uint64, out Output) error {
	s := newSearch(q, out)
	parts, err := s.plan(ctx, fleet, last)
	if err != nil {
		return err
	}
	var total, done uint64
	for _, p := range parts {
		total += p.Last - p.First + 1
	}
	for _, p := range parts {
		err := fleet.Scan(ctx, p.period.Name, p.Span, func(batch hub.Batch) error {
			if p.period.Name != "" && !p.period.Holds(batch) {
				return nil
			}
			return s.take(batch, float64(done+batch.Sequence-p.First+1)/float64(total))
		})
		if err != nil {
			return err
		}
		done += p.Last - p.First + 1
	}
	return nil
}

// Follow passes on the matching records in the messages after the sequence number last, until ctx ends.
func Follow(ctx context.Context, fleet *hub.Fleet, q Query, last uint64, out Output) error {
	s := newSearch(q, out)
	only := ""
	present := slices.DeleteFunc(slices.Clone(q.Names), func(p hub.Period) bool { return !p.Until.IsZero() })
	if len(present) == 1 {
		only = present[0].Name
	}
	span := hub.Span{First: last + 1, Last: math.MaxUint64}
	return fleet.Scan(ctx, only, span, func(batch hub.Batch) error { return s.take(batch, 1) })
}

func (s *search) plan(ctx context.Context, fleet *hub.Fleet, last uint64) (parts []part, _ error) {
	if len(s.Names) == 0 || len(s.Names) > fewNames {
		extent, err := fleet.Extent(ctx)
		if err != nil || extent.First > last {
			return nil, err
		}
		return []part{{Span: hub.Span{First: extent.First, Last: last}}}, nil
	}
	for _, period := range s.Names {
		spans, err := fleet.Spans(ctx, period.Name, s.earliest, s.latest)
		if err != nil {
			return nil, err
		}
		for _, span := range spans {
			span.Last = min(span.Last, last)
			if span.First <= span.Last {
				parts = append(parts, part{period, span})
			}
		}
	}
	return parts, nil
}

func (s *search) take(batch hub.Batch, share float64) error {
	if s.mayMatch(batch) {
		records, err := batch.Records()
		if err != nil && s.out.Unreadable != nil {
			s.out.Unreadable(err)
		}
		for _, m := range records {
			if !s.narrow(m) {
				continue
			}
			if err := s.out.Record(batch.Gateway, m); err != nil {
				return err
			}
		}
	}
	if s.out.Progress == nil {
		return nil
	}
	return s.out.Progress(share)
}

// mayMatch spares the decoding of most messages that hold nothing for the query.
func (s *search) mayMatch(batch hub.Batch) bool {
	holds := func(p hub.Period) bool { return p.Holds(batch) }
	if len(s.Names) > 0 && !slices.ContainsFunc(s.periods[batch.Gateway], holds) {
		return false
	}
	if s.Kind == Readings && batch.Events || s.Kind == Events && !batch.Events {
		return false
	}
	key := []byte(`"ts":`)
	_, rest, found := bytes.Cut(batch.Data, key)
	if !found {
		return true
	}
	for found {
		digits, _, _ := bytes.Cut(rest, []byte{','})
		ts, err := strconv.ParseInt(string(digits), 10, 64)
		if err != nil || s.inRange(ts) {
			return true
		}
		_, rest, found = bytes.Cut(rest, key)
	}
	return false
}

func (s *search) inRange(ts int64) bool { return s.earliest <= ts && ts <= s.latest }

// narrow takes from m the points that were not asked for, and reports whether it is wanted.
func (s *search) narrow(m *message.Message) bool {
	if !s.inRange(m.Stamp.Unix) || len(s.Devices) > 0 && !slices.Contains(s.Devices, m.Device) {
		return false
	}
	if len(s.Points) == 0 {
		return true
	}
	wanted := false
	for i, name := range m.Schema.Names {
		if slices.Contains(s.Points, name) {
			wanted = true
		} else {
			m.Values[i] = message.Value{}
		}
	}
	return wanted
}
