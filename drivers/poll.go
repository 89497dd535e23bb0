package drivers

import (
	"context"
	"time"

	"tidegate/internal/message"
)

// gridStart puts all polls on one monotonic grid, so that devices with the
// same period share a wake-up and clock steps disturb none of them.
var gridStart = time.Now()

// Poll calls read at once and then every period until ctx ends, and reports
// each result to the feed. A nil message with a nil error reports nothing.
// Polls that fall due during a slow one are counted and skipped, never queued.
func (f *Feed) Poll(ctx context.Context, period time.Duration, read func(context.Context) (*message.Message, error)) {
	timer := time.NewTimer(period)
	defer timer.Stop()
	var overruns int64
	var round *round
	for first := true; ; first = false {
		began := time.Now()
		f.setBusy(began, overruns, period)
		m, err := read(ctx)
		f.setBusy(time.Time{}, 0, period)
		switch {
		case m != nil:
			f.Reading(m)
		case err != nil && ctx.Err() == nil:
			f.Failed(err)
		}
		round.leave()

		// The last slot to have begun is still taken if little of it has gone,
		// so that a poll just over its period does not halve the rate.
		took := time.Since(began)
		due := period - (began.Sub(gridStart)%period+period)%period
		if first && due < period/2 {
			due += period
		}
		overruns = 0
		if late := took - due; late > 0 {
			overruns = int64(late / period)
			if late%period > period/2 {
				overruns++
			}
			due += time.Duration(overruns) * period
		}
		round = f.rounds.join(began.Add(due), took)
		if due > took {
			timer.Reset(due - took)
			select {
			case <-timer.C:
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			round.leave()
			return
		}
		round.begin()
	}
}

// setBusy notes when a poll began, and how many were skipped before it. The zero time says that it has ended.
func (f *Feed) setBusy(since time.Time, overruns int64, period time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.busySince = since
	if overruns == 0 {
		return
	}
	f.status.Overruns += overruns
	// A slow poll counts only as far as the one before it was as slow, and if that skips a twentieth of the polls between them.
	repeated := min(overruns, f.overran)
	if since.Sub(f.overranAt) < 20*time.Duration(repeated)*period {
		f.status.RepeatedOverruns += repeated
	}
	f.overran = overruns
	f.overranAt = since
}
