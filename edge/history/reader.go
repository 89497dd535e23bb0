package history

import (
	"context"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/timerange"
)

// The bounds of an answer.
const (
	MaxTrendPoints = 16   // series in one trend
	MaxSamples     = 4000 // in one series
	MaxLog         = 1000 // events in one answer
)

// Reader answers questions about the history. Its methods may be called from any goroutine, and hold up nothing.
type Reader interface {
	// Readings calls visit with each reading in the order that they were stored, until visit fails.
	// It returns how many damaged parts it had to pass over.
	Readings(ctx context.Context, q Query, visit func(*message.Message) error) (damaged int, err error)
	// Trend reduces each of q.Points, which must be given, to at most so many samples.
	Trend(ctx context.Context, q Query, samples int) (Trend, error)
	// Log returns the newest events, newest first: alarms, audits, and devices going offline and online.
	Log(ctx context.Context, q Query, limit int) (Log, error)
}

// Query selects part of the history.
type Query struct {
	Device   string   // empty for all, except in a trend
	Points   []string // of readings; empty for all
	Types    []string // of events; empty for all
	From, To int64    // Unix milliseconds; From is included and To is not
	Uplink   string   // if set, only what the rules routed to this uplink
}

// Trend has a series for each point that was asked for, in that order.
type Trend struct {
	Series  []Series `json:"series"`
	Damaged int      `json:"damaged,omitempty"` // parts that could not be read
}

// Series is the course of one point.
type Series struct {
	Point   string   `json:"point"`
	Reduced bool     `json:"reduced"` // if not, each sample is one reading
	Samples []Sample `json:"samples"` // in order of time
}

// Sample sums up the good values of a stretch of time. A bool counts as 0 or 1, and text has only Last.
type Sample struct {
	From  int64         `json:"from"` // the time of the first value, in Unix milliseconds
	To    int64         `json:"to"`   // of the last
	Count int           `json:"count"`
	Min   message.Value `json:"min,omitzero"`
	Max   message.Value `json:"max,omitzero"`
	Mean  message.Value `json:"mean,omitzero"`
	Last  message.Value `json:"last"`
	// Gap says that no line may join this sample to the one before, since values were bad or missing.
	Gap      bool `json:"gap,omitempty"`
	Unsynced bool `json:"ts_unsynced,omitempty"` // the clock was not trusted
}

// Log is the newest events of a range.
type Log struct {
	Events []*message.Message
	// More says that there are older ones. They are asked for with the time of the last event as Query.To.
	More    bool
	Damaged int
}

// MaxTime is the end of a range that has none.
const MaxTime = timerange.MaxTime

// Bounded ends a range that has no end at now, as a trend needs.
func (q Query) Bounded(now time.Time) Query {
	if q.To == MaxTime {
		q.To = now.UnixMilli() + 1
	}
	return q
}
