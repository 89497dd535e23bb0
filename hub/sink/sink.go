// Package sink copies a fleet's records into PostgreSQL, each exactly once.
//
// One transaction writes the records, their identities and the place in the stream, so a crash at any
// moment leaves all three or none. The place only saves work: a record is known by its gateway, epoch and
// seq, and is left out if it comes again, from this stream or from another.
package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"tidegate/hub"
	"tidegate/internal/link"
)

const (
	// A transaction takes the messages that come within gatherTime of the first, up to gatherBytes.
	gatherBytes = 1 << 20
	gatherTime  = 200 * time.Millisecond
	// stepTimeout bounds each exchange with the database, which may have vanished without a word.
	stepTimeout = 5 * time.Minute
	// checkPeriod is how often a sink with nothing to do tells the database that it is alive.
	checkPeriod = 10 * time.Second
)

// Sink copies from one NATS. Its totals outlast a Run.
type Sink struct {
	Database Database
	Log      *slog.Logger
	// Once ends Run when it has copied what the stream held as it began.
	Once bool
	// Working, if set, is called each time that Run has reached both ends and begins to copy or to stand by.
	Working func()

	Totals Totals
}

// Totals count what has been committed.
type Totals struct {
	Records  int64
	Repeats  int64 // left out, since the database had them
	SetAside int64
	Gaps     int64
}

// session is a Run's state, which is of no use after an error.
type session struct {
	*Sink
	fleet   *hub.Fleet
	conn    *pgx.Conn
	stream  int64 // when it was created
	place   place
	checked time.Time
	series  seriesIDs
	rows    rows
}

// Run copies until ctx ends or something fails, after which it may be called again.
// While another sink copies the same stream, it stands by.
func (s *Sink) Run(ctx context.Context, fleet *hub.Fleet) error {
	opening, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	conn, err := s.Database.open(opening)
	if err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	defer closeDatabase(conn)
	extent, err := fleet.Extent(ctx)
	if err != nil {
		return err
	}
	if s.Working != nil {
		s.Working()
	}
	run := &session{Sink: s, fleet: fleet, conn: conn, stream: extent.Created.UnixNano(), series: seriesIDs{}}
	if turn, err := run.awaitTurn(ctx, extent.Last); !turn {
		return err
	}
	return run.copy(ctx, extent.Last)
}

// awaitTurn takes the stream's lock, which lasts as long as the connection. With Once, it gives up
// when the sink that has the lock has copied up to last.
func (s *session) awaitTurn(ctx context.Context, last uint64) (turn bool, _ error) {
	const ask = "SELECT pg_try_advisory_lock($1), EXISTS (SELECT FROM tidegate.streams WHERE created = $1 AND sequence >= $2)"
	for first := true; ; first = false {
		var copied bool
		asking, cancel := context.WithTimeout(ctx, stepTimeout)
		err := s.conn.QueryRow(asking, ask, s.stream, last).Scan(&turn, &copied)
		cancel()
		if err != nil {
			return false, fmt.Errorf("PostgreSQL: %w", err)
		}
		if turn || s.Once && copied {
			return turn, nil
		}
		if first {
			s.Log.Info("another sink is at work; standing by")
		}
		if !link.Sleep(ctx, time.Second) {
			return false, ctx.Err()
		}
	}
}

func (s *session) copy(ctx context.Context, last uint64) error {
	if err := s.resume(ctx); err != nil {
		return err
	}
	reader, err := s.fleet.NewReader(ctx, "", s.place.sequence+1)
	if err != nil {
		return fmt.Errorf("NATS: %w", err)
	}
	defer reader.Close()
	s.Log.Info("sink is copying", "from_message", s.place.sequence+1)
	for !s.Once || s.place.sequence < last {
		batches, err := gather(ctx, reader)
		if err != nil {
			return fmt.Errorf("NATS: %w", err)
		}
		if len(batches) > 0 {
			err = s.store(ctx, batches)
		} else {
			err = s.idle(ctx, reader)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// gather returns the messages for one transaction, or none after a second.
func gather(ctx context.Context, reader *hub.Reader) (batches []hub.Batch, _ error) {
	var began time.Time
	wait := time.Second
	for size := 0; size < gatherBytes && wait > 0; wait = gatherTime - time.Since(began) {
		batch, err := reader.Next(ctx, wait)
		if errors.Is(err, hub.ErrIdle) {
			break
		}
		if err != nil {
			return nil, err
		}
		if len(batches) == 0 {
			began = time.Now()
		}
		batches = append(batches, batch)
		size += len(batch.Data)
	}
	return batches, nil
}

// idle checks both connections, and notices messages that were deleted with none after them.
func (s *session) idle(ctx context.Context, reader *hub.Reader) error {
	extent, err := s.fleet.Extent(ctx)
	if err != nil {
		return err
	}
	caughtUp, err := reader.Check(ctx)
	if err != nil {
		return fmt.Errorf("NATS: %w", err)
	}
	if !caughtUp || extent.Last <= s.place.sequence {
		if time.Since(s.checked) < checkPeriod {
			return nil
		}
		return s.commit(ctx, s.place, nil, nil)
	}
	// The reader's server may only be behind the others.
	stored, err := s.fleet.StoredAt(ctx, extent.Last)
	if err != nil || !stored.IsZero() {
		return err
	}
	missed := s.place.gapBefore(extent.Last+1, time.Time{})
	return s.commit(ctx, place{sequence: extent.Last, stored: s.place.stored}, []gap{missed}, nil)
}

// store copies messages, and notes any that are missing before or among them.
func (s *session) store(ctx context.Context, batches []hub.Batch) error {
	var gaps []gap
	var records []record
	at := s.place
	for _, batch := range batches {
		if batch.Sequence <= at.sequence {
			return fmt.Errorf("NATS sent message %d after message %d", batch.Sequence, at.sequence)
		}
		if batch.Sequence > at.sequence+1 {
			gaps = append(gaps, at.gapBefore(batch.Sequence, batch.Stored))
		}
		at = place{sequence: batch.Sequence, stored: batch.Stored.UnixNano()}
		records = appendRecords(records, batch)
	}
	return s.commit(ctx, at, gaps, records)
}

// commit writes records and gaps, and moves the place, all in one transaction.
func (s *session) commit(ctx context.Context, to place, gaps []gap, records []record) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var fresh, aside []record
	err := writing(ctx, s.conn, func(tx pgx.Tx) (err error) {
		if err := s.move(ctx, tx, to); err != nil {
			return err
		}
		if err := insertGaps(ctx, tx, gaps); err != nil {
			return err
		}
		fresh, err = dropRepeats(ctx, tx, records)
		if err != nil {
			return err
		}
		aside, err = s.insert(ctx, tx, fresh)
		return err
	})
	if err != nil {
		return fmt.Errorf("PostgreSQL: %w", err)
	}
	s.place = to
	s.checked = time.Now()
	s.Totals.Records += int64(len(fresh) - len(aside))
	s.Totals.Repeats += int64(len(records) - len(fresh))
	s.Totals.SetAside += int64(len(aside))
	s.report(gaps)
	if len(aside) > 0 {
		s.Log.Warn("put records in tidegate.set_aside", "count", len(aside),
			"gateway", aside[0].gateway, "reason", aside[0].problem)
	}
	return nil
}
