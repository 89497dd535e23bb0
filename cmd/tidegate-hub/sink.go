package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/hub/sink"
	"tidegate/internal/link"
)

func (c *cli) sink() *cobra.Command {
	s := &sink.Sink{Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	var url string
	cmd := &cobra.Command{
		Use:     "sink",
		Short:   "Copy every record into PostgreSQL exactly once, in the foreground",
		Args:    cobra.NoArgs,
		Example: "  tidegate-hub sink --postgres postgres://tidegate@db.example/plant",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if url == "" {
				return errors.New("give the database with --postgres, as in postgres://user@host/database")
			}
			s.Database, err = sink.ParseDatabase(url)
			if err != nil {
				return fmt.Errorf("--postgres: %w", err)
			}
			// Each attempt connects afresh, since the embedded server may have come back on another port.
			attempt := func() error {
				return c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) error {
					return s.Run(ctx, fleet)
				})(cmd, nil)
			}
			if s.Once {
				return sinkOnce(s, attempt)
			}
			return keepSinking(cmd.Context(), s, attempt)
		},
	}
	cmd.Flags().StringVar(&url, "postgres", "", "the database's `URL`; TIDEGATE_HUB_POSTGRES keeps a password out of sight")
	cmd.Flags().BoolVar(&s.Once, "once", false, "stop after copying what is stored so far")
	return cmd
}

func sinkOnce(s *sink.Sink, attempt func() error) error {
	if err := attempt(); err != nil {
		return err
	}
	fmt.Printf("copied %d records, left out %d repeats and set %d aside\n", s.Totals.Records, s.Totals.Repeats, s.Totals.SetAside)
	if s.Totals.Gaps > 0 {
		return errors.New("the database may lack records; see the table tidegate.gaps")
	}
	return nil
}

// keepSinking waits out whatever fails, except for a database that was wrongly set up from the start.
func keepSinking(ctx context.Context, s *sink.Sink, attempt func() error) error {
	backoff := link.Backoff{Min: 500 * time.Millisecond, Max: 30 * time.Second}
	var working time.Time
	s.Working = func() { working = time.Now() }
	logged := ""
	for {
		began := time.Now()
		err := attempt()
		if ctx.Err() != nil {
			return nil
		}
		if working.IsZero() && errors.Is(err, sink.ErrUnsuitable) {
			return err
		}
		if working.After(began) {
			logged = ""
			if time.Since(working) > 10*time.Second {
				backoff.Reset()
			}
		}
		if err.Error() != logged {
			logged = err.Error()
			s.Log.Warn("sink is held up, and keeps trying", "reason", err)
		}
		if !backoff.Wait(ctx) {
			return nil
		}
	}
}
