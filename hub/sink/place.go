package sink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"tidegate/hub"
)

// The reasons for a gap.
const (
	deleted     = "deleted"      // messages left the stream before the sink had read them
	otherStream = "other_stream" // the stream that the sink was reading is no longer the one that it finds
)

var errOvertaken = errors.New("another sink has written meanwhile")

// place is the last message of a stream that has been dealt with.
type place struct {
	sequence uint64
	stored   int64 // when the last that was copied had been stored, in Unix nanoseconds; 0 if there was none
}

// gap is a part of a stream that the database may lack. A zero field is not known.
type gap struct {
	reason        string
	messages      uint64
	after, before time.Time
}

func (p place) time() time.Time {
	if p.stored == 0 {
		return time.Time{}
	}
	return time.Unix(0, p.stored)
}

// gapBefore is the gap between p and the next message that there is.
func (p place) gapBefore(sequence uint64, stored time.Time) gap {
	return gap{reason: deleted, messages: sequence - p.sequence - 1, after: p.time(), before: stored}
}

// known is a row of tidegate.streams.
type known struct {
	stream int64
	place
}

// resume finds the place at which to go on.
func (s *session) resume(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	extent, err := s.fleet.Extent(ctx)
	if err != nil {
		return err
	}
	if extent.Created.UnixNano() != s.stream {
		return errors.New("NATS has another stream than when the sink connected")
	}
	rows, _ := s.conn.Query(ctx, "SELECT created, sequence, stored_ns FROM tidegate.streams ORDER BY checked DESC")
	streams, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (k known, _ error) {
		err := row.Scan(&k.stream, &k.sequence, &k.stored)
		return k, err
	})
	if err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	start, gaps, err := s.findStart(ctx, extent, streams)
	if err != nil {
		return fmt.Errorf("NATS: %w", err)
	}
	err = writing(ctx, s.conn, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO tidegate.streams (created, sequence, stored_ns) VALUES ($1, $2, $3)
			ON CONFLICT (created) DO UPDATE SET sequence = $2, stored_ns = $3, checked = now()`,
			s.stream, start.sequence, start.stored)
		if err != nil {
			return err
		}
		return insertGaps(ctx, tx, gaps)
	})
	if err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	s.place = start
	s.checked = time.Now()
	s.report(gaps)
	return nil
}

// findStart trusts a place only if the stream still has the same message there, or has deleted it since.
// A stream that was restored from a backup, or lost its end in a power cut, gives its numbers to other messages.
func (s *session) findStart(ctx context.Context, extent hub.Extent, streams []known) (place, []gap, error) {
	beginning := place{sequence: extent.First - 1}
	if len(streams) == 0 {
		if extent.First > 1 {
			s.Log.Info("the stream's first messages had been deleted before this database was set up",
				"messages", beginning.sequence)
		}
		return beginning, nil, nil
	}
	gaps := []gap{{reason: otherStream, after: streams[0].time()}}
	for _, k := range streams {
		stored, err := s.fleet.StoredAt(ctx, k.sequence)
		if err != nil {
			return place{}, nil, err
		}
		same := !stored.IsZero() && stored.UnixNano() == k.stored
		deletedSince := stored.IsZero() && k.stream == s.stream && k.sequence <= extent.Last
		if same || deletedSince {
			return k.place, nil, nil
		}
	}
	if extent.First > 1 {
		gaps = append(gaps, place{}.gapBefore(extent.First, extent.Oldest))
	}
	return beginning, gaps, nil
}

// move sets the place, unless it is not where this session left it. That guards against a pooler, behind
// which the stream's lock does not hold.
func (s *session) move(ctx context.Context, tx pgx.Tx, to place) error {
	result, err := tx.Exec(ctx, `UPDATE tidegate.streams SET sequence = $3, stored_ns = $4, checked = now()
		WHERE created = $1 AND sequence = $2`, s.stream, s.place.sequence, to.sequence, to.stored)
	if err == nil && result.RowsAffected() != 1 {
		return errOvertaken
	}
	return err
}

func insertGaps(ctx context.Context, tx pgx.Tx, gaps []gap) error {
	for _, g := range gaps {
		_, err := tx.Exec(ctx, `INSERT INTO tidegate.gaps (reason, messages, stored_after, stored_before)
			VALUES ($1, nullif($2::bigint, 0), $3, $4)`, g.reason, g.messages, timeOrNull(g.after), timeOrNull(g.before))
		if err != nil {
			return err
		}
	}
	return nil
}

func timeOrNull(t time.Time) *time.Time {
	if t.Unix() <= 0 {
		return nil
	}
	return &t
}

func (s *session) report(gaps []gap) {
	for _, g := range gaps {
		s.Totals.Gaps++
		var when []any
		if timeOrNull(g.after) != nil {
			when = append(when, "stored_after", g.after.UTC())
		}
		if timeOrNull(g.before) != nil {
			when = append(when, "stored_before", g.before.UTC())
		}
		if g.reason == deleted {
			s.Log.Error("records are missing from the database: NATS deleted them before the sink had read them, "+
				"as it does when they pass its retention; see tidegate.gaps", append(when, "messages", g.messages)...)
		} else {
			s.Log.Warn("this is not the stream that the sink was reading, so it starts at the beginning and leaves out repeats; "+
				"to copy what is left in an old NATS, run `sink --once` on that too", when...)
		}
	}
}
