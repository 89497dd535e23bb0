package hub

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tidegate/internal/message"
)

const (
	timesHeader = "Tidegate-Times"
	// chapterLength is the time in which a hub stores one chapter.
	chapterLength = 3 * time.Hour
)

// chapter is a run of one gateway's messages, and the range of their records' own times.
//
// When a record was stored says nothing of its own time: a backlog comes late, and a clock can be ahead.
// So each message has a header for its chapter up to and including itself. The header names the last
// message of the chapter before, and a search goes from one to the next without reading those between.
type chapter struct {
	after            uint64 // the sequence number of the gateway's message before the chapter, or 0
	earliest, latest int64
	stored           time.Time // when its last message was; zero if there is no chapter
}

// chapterOf reads a message's header. A message from an older hub has none, and the sequence
// numbers in one that was copied from another stream are not those of this one.
func chapterOf(m *jetstream.RawStreamMsg) (c chapter, ok bool) {
	_, err := fmt.Sscan(m.Header.Get(timesHeader), &c.after, &c.earliest, &c.latest)
	if err != nil || c.after >= m.Sequence || m.Header.Get("Nats-Stream-Source") != "" {
		return chapter{}, false
	}
	c.stored = m.Time
	return c, true
}

func (c chapter) header() string { return fmt.Sprint(c.after, c.earliest, c.latest) }

// with returns the chapter of a message that holds the records, and follows the message previous.
func (c chapter) with(records []*message.Message, previous uint64, now time.Time) chapter {
	if !c.stored.Truncate(chapterLength).Equal(now.Truncate(chapterLength)) {
		c = chapter{after: previous, earliest: math.MaxInt64, latest: math.MinInt64}
	}
	c.stored = now
	for _, m := range records {
		c.earliest = min(c.earliest, m.Stamp.Unix)
		c.latest = max(c.latest, m.Stamp.Unix)
	}
	return c
}

// Spans returns the parts of the data stream, in order, outside which the gateway has no record with a
// time from earliest to latest.
func (f *Fleet) Spans(ctx context.Context, gateway string, earliest, latest int64) (spans []Span, _ error) {
	m, err := f.lastOf(ctx, gateway)
	if err != nil {
		return nil, err
	}
	extent, err := f.Extent(ctx)
	if err != nil {
		return nil, err
	}
	for end := m.Sequence; end >= extent.First; {
		c, ok := chapterOf(m)
		if m.Subject != Subject(gateway, telemetry) && m.Subject != Subject(gateway, events) || !ok {
			c = chapter{earliest: math.MinInt64, latest: math.MaxInt64}
		}
		if c.earliest <= latest && c.latest >= earliest {
			spans = addEarlier(spans, Span{First: max(c.after+1, extent.First), Last: end})
		}
		end = c.after
		m, err = f.message(ctx, end)
		if err != nil {
			return nil, err
		}
	}
	slices.Reverse(spans)
	return spans, nil
}

// HasRecords reports whether the data stream holds any of a gateway's records.
func (f *Fleet) HasRecords(ctx context.Context, gateway string) (bool, error) {
	m, err := f.lastOf(ctx, gateway)
	return err == nil && m.Sequence > 0, err
}

func (f *Fleet) lastOf(ctx context.Context, gateway string) (*jetstream.RawStreamMsg, error) {
	if err := checkName(gateway); err != nil {
		return nil, err
	}
	return last(ctx, f.data, Subject(gateway, "*"))
}

// addEarlier adds a span to a list that goes back through the stream.
func addEarlier(spans []Span, span Span) []Span {
	if n := len(spans); n > 0 && spans[n-1].First == span.Last+1 {
		spans[n-1].First = span.First
		return spans
	}
	return append(spans, span)
}
