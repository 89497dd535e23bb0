package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/hub/export"
	"tidegate/internal/printout"
	"tidegate/internal/timerange"
)

// tailer is the `tail` command.
type tailer struct {
	selection hub.Selection
	since     string
}

func (c *cli) tail() *cobra.Command {
	t := &tailer{}
	cmd := &cobra.Command{
		Use:     "tail [GATEWAY]",
		Short:   "Print records as they are stored, one JSON object a line",
		Args:    cobra.MaximumNArgs(1),
		Example: "  tidegate-hub tail plant-7 --since 10m",
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			err := t.run(ctx, fleet, args)
			if ctx.Err() != nil {
				return nil
			}
			return err
		}),
	}
	selectFlag(cmd, &t.selection)
	cmd.Flags().StringVar(&t.since, "since", "", "first print the stored records from this `time` on, such as 10m or 2026-03-01")
	return cmd
}

func (t *tailer) run(ctx context.Context, fleet *hub.Fleet, args []string) error {
	names, err := recordNames(ctx, fleet, t.selection, args)
	if err != nil {
		return err
	}
	if len(args) == 1 {
		if _, err := fleet.Gateway(ctx, args[0]); errors.Is(err, hub.ErrNotListed) {
			fmt.Fprintf(os.Stderr, "%v, so nothing new comes until a gateway has that name.\n", err)
		}
	}
	extent, err := fleet.Extent(ctx)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	output := export.Output{
		Record:     printout.JSONLines.FleetWriter(out),
		Unreadable: warnUnreadable,
		Progress:   func(float64) error { return out.Flush() },
	}
	query := export.Query{Names: names, To: timerange.MaxTime}
	if t.since != "" {
		past := query
		past.From, err = timerange.ParseTime(t.since, time.Now())
		if err != nil {
			return fmt.Errorf("since: %w", err)
		}
		if err := warnOfRetention(ctx, fleet, past.From); err != nil {
			return err
		}
		if err := export.Stored(ctx, fleet, past, extent.Last, output); err != nil {
			return err
		}
	}
	return export.Follow(ctx, fleet, query, extent.Last, output)
}
