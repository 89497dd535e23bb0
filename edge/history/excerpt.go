package history

import (
	"cmp"
	"context"
	"slices"

	"tidegate/internal/message"
	"tidegate/internal/order"
)

const (
	// logBytes bounds the JSON of a Log.
	logBytes = 1 << 20
	// maxTies is how far an excerpt may pass its limit, so as not to end within a millisecond.
	maxTies = 100
)

// Limit bounds an excerpt, which still holds at least one message.
type Limit struct {
	Count int
	Bytes int // of JSON
}

// Excerpt is one end of a range. It ends between two milliseconds, so the rest can be asked for by time.
type Excerpt struct {
	Messages []*message.Message
	More     bool
	Damaged  int
}

// Earliest returns the earliest readings of a range, in order of time.
func (v *View) Earliest(ctx context.Context, q Query, limit Limit) (Excerpt, error) {
	return v.excerpt(ctx, &search{Query: q}, limit)
}

// LatestEvents returns the newest events of a range, newest first.
func (v *View) LatestEvents(ctx context.Context, q Query, limit Limit) (Excerpt, error) {
	return v.excerpt(ctx, &search{Query: q, events: true, backwards: true}, limit)
}

// Log implements Reader.
func (v *View) Log(ctx context.Context, q Query, limit int) (Log, error) {
	e, err := v.LatestEvents(ctx, q, Limit{Count: min(limit, MaxLog), Bytes: logBytes})
	return Log{Events: e.Messages, More: e.More, Damaged: e.Damaged}, err
}

func (v *View) excerpt(ctx context.Context, s *search, limit Limit) (Excerpt, error) {
	c := collector{search: s, limit: limit}
	s.visit = c.add
	if err := s.run(ctx, v); err != nil {
		return Excerpt{}, err
	}
	c.trim()
	e := Excerpt{Messages: []*message.Message{}, More: c.cut, Damaged: s.damaged}
	for _, found := range c.found {
		e.Messages = append(e.Messages, found.message)
	}
	return e, nil
}

// collector keeps one end of what a search finds, in whatever order a stepping clock left it.
type collector struct {
	search *search
	limit  Limit
	found  []found
	seen   int
	bytes  int
	cut    bool
	json   []byte
}

type found struct {
	message *message.Message
	place   int // in the order of the search
	bytes   int
}

func (c *collector) add(m *message.Message) error {
	if !c.search.overlaps(m.Stamp.Unix, m.Stamp.Unix) {
		return nil
	}
	c.json = m.AppendJSON(c.json[:0])
	c.found = append(c.found, found{message: m, place: c.seen, bytes: len(c.json) + 1})
	c.seen++
	c.bytes += len(c.json) + 1
	if len(c.found) > 2*c.limit.Count+maxTies || c.bytes > 2*c.limit.Bytes {
		c.trim()
	}
	return nil
}

// trim keeps what fits, and narrows the search to what could still displace that.
func (c *collector) trim() {
	order.Sort(c.found, func(a, b found) int {
		if c.search.backwards {
			a, b = b, a
		}
		return cmp.Or(cmp.Compare(a.message.Stamp.Unix, b.message.Stamp.Unix), cmp.Compare(a.place, b.place))
	})
	n := 0
	ties := 0
	c.bytes = 0
	for ; n < len(c.found); n++ {
		if n > 0 && (n >= c.limit.Count || c.bytes+c.found[n].bytes > c.limit.Bytes) {
			ties++
			if ties > maxTies || c.found[n].message.Stamp.Unix != c.found[n-1].message.Stamp.Unix {
				break
			}
		}
		c.bytes += c.found[n].bytes
	}
	if n == len(c.found) {
		return
	}
	c.cut = true
	c.found = slices.Delete(c.found, n, len(c.found))
	last := c.found[n-1].message.Stamp.Unix
	if c.search.backwards {
		c.search.From = last
	} else {
		c.search.To = last + 1
	}
}
