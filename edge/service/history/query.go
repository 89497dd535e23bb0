package history

import (
	"cmp"
	"context"
	"time"

	"tidegate/edge/command"
	store "tidegate/edge/history"
	"tidegate/internal/message"
	"tidegate/internal/timerange"
)

// The bounds of an answer, which keep it within what common brokers take.
const (
	answerBytes   = 96 << 10
	answerSamples = 500
	defaultLimit  = 100
	maxLimit      = 1000
	maxPoints     = 100
)

// Selection is the parameters that `history` and `history.resend` share.
type Selection struct {
	Device string   `json:"device,omitempty"`
	Points []string `json:"points,omitempty"`
	// Since and Until are text for timerange.ParseTime, or Unix milliseconds.
	Since message.Value `json:"since,omitzero"`
	Until message.Value `json:"until,omitzero"`
}

func (s Selection) query(now time.Time) (store.Query, error) {
	if len(s.Points) > maxPoints {
		return store.Query{}, command.Errorf(command.BadRequest, "name at most %d `points`, or none for all", maxPoints)
	}
	from, to, err := timerange.Parse(cmp.Or(timeText(s.Since), "1h"), timeText(s.Until), now)
	if err != nil {
		return store.Query{}, command.Errorf(command.BadRequest, "%v", err)
	}
	return store.Query{Device: s.Device, Points: s.Points, From: from, To: to}, nil
}

func timeText(v message.Value) string {
	if !v.Good() {
		return ""
	}
	return v.String()
}

type queryParams struct {
	Selection
	Samples int  `json:"samples"`
	Events  bool `json:"events"`
	Limit   int  `json:"limit"`
}

func (p queryParams) check() error {
	switch {
	case p.Limit < 1 || p.Limit > maxLimit:
		return command.Errorf(command.BadRequest, "`limit` must be from 1 to %d", maxLimit)
	case p.Events && (p.Samples != 0 || len(p.Points) > 0):
		return command.Errorf(command.BadRequest, "`events` takes no `points` or `samples`")
	case !p.Events && p.Device == "":
		return command.Errorf(command.BadRequest, "`device` is missing")
	case p.Samples > answerSamples/max(1, len(p.Points)):
		return command.Errorf(command.BadRequest, "`samples` times the number of `points` must be at most %d", answerSamples)
	}
	return nil
}

// Records is the result of `history`, unless that was asked for samples.
type Records struct {
	Records []*message.Message `json:"records"`
	// Next, if there are more, is the `since` that gives the next readings, or the `until` that gives older events.
	Next    *int64 `json:"next,omitempty"`
	Damaged int    `json:"damaged,omitempty"`
}

func (k *keeper) query(ctx context.Context, call *command.Call) (any, error) {
	params := queryParams{Limit: defaultLimit}
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	if err := params.check(); err != nil {
		return nil, err
	}
	now := time.Now().In(k.env.Zone())
	q, err := params.query(now)
	if err != nil {
		return nil, err
	}
	// Otherwise one server could read what was routed to another.
	q.Uplink = call.Caller.Uplink
	select {
	case k.querying <- struct{}{}:
		defer func() { <-k.querying }()
	case <-ctx.Done():
		return nil, command.Errorf(command.Busy, "the history is busy with other queries")
	}
	if params.Samples != 0 {
		return k.trend(ctx, q.Bounded(now), params.Samples)
	}
	return k.records(ctx, q, params)
}

func (k *keeper) trend(ctx context.Context, q store.Query, samples int) (any, error) {
	trend, err := k.store.Trend(ctx, q, samples)
	if err != nil && ctx.Err() == nil {
		return nil, command.Errorf(command.BadRequest, "%v", err)
	}
	return trend, err
}

func (k *keeper) records(ctx context.Context, q store.Query, params queryParams) (any, error) {
	find := k.store.Earliest
	if params.Events {
		find = k.store.LatestEvents
	}
	found, err := find(ctx, q, store.Limit{Count: params.Limit, Bytes: answerBytes})
	if err != nil {
		return nil, err
	}
	// A device that has left the config still has its history, so a name is judged only when nothing is found.
	if _, known := k.env.Catalog.Device(q.Device); !known && q.Device != "" && len(found.Messages) == 0 {
		return nil, command.Errorf(command.UnknownDevice, "there is no device `%.60s`, and this range holds none", q.Device)
	}
	result := Records{Records: found.Messages, Damaged: found.Damaged}
	if found.More {
		next := found.Messages[len(found.Messages)-1].Stamp.Unix
		if !params.Events {
			next++
		}
		result.Next = &next
	}
	return result, nil
}
