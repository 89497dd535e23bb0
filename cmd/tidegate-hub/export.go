package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tidegate/hub"
	"tidegate/hub/export"
	"tidegate/internal/message"
	"tidegate/internal/printout"
	"tidegate/internal/timerange"
)

// exporter is the `export` command.
type exporter struct {
	selection    hub.Selection
	since, until string
	format       string
	events       bool
	query        export.Query
	printed      printout.Format
}

func (c *cli) export() *cobra.Command {
	e := &exporter{}
	cmd := &cobra.Command{
		Use:   "export GATEWAY",
		Short: "Print stored readings or events, as JSON Lines or CSV",
		Args:  cobra.MaximumNArgs(1),
		Long: "Print the stored readings or events of a gateway, or of a selection. " +
			"Times are the records' own, and not those at which they reached the hub.",
		Example: `  tidegate-hub export plant-7 --since 1h --format csv
  tidegate-hub export plant-7 --device boiler --point temp --since 7d
  tidegate-hub export --select region=north --since 2026-03-01 --until 2026-04-01 --format csv > march.csv`,
		PreRunE: func(_ *cobra.Command, args []string) error { return e.check(args) },
		RunE:    c.withFleet(e.run),
	}
	selectFlag(cmd, &e.selection)
	flags := cmd.Flags()
	flags.StringVar(&e.since, "since", "1h", "start at this `time`: an age such as 7d, or a date such as 2026-03-01T14:30")
	flags.StringVar(&e.until, "until", "", "end before this `time`")
	flags.StringSliceVar(&e.query.Devices, "device", nil, "take only these `devices`")
	flags.StringSliceVar(&e.query.Points, "point", nil, "take only these `points`")
	flags.StringVar(&e.format, "format", "jsonl", "jsonl or csv")
	flags.BoolVar(&e.events, "events", false, "print alarms, audits and other events instead")
	cmd.MarkFlagsMutuallyExclusive("point", "events")
	return cmd
}

func (e *exporter) check(args []string) (err error) {
	if len(args) == 0 && e.selection.IsZero() {
		return errors.New("name a gateway, as in `tidegate-hub export plant-7 --since 1h`, or give --select")
	}
	e.printed, err = printout.ParseFormat(e.format, e.events)
	if err != nil {
		return err
	}
	e.query.Kind = export.Readings
	if e.events {
		e.query.Kind = export.Events
	}
	e.query.From, e.query.To, err = timerange.Parse(e.since, e.until, time.Now())
	return err
}

func (e *exporter) run(ctx context.Context, fleet *hub.Fleet, args []string) (err error) {
	e.query.Names, err = recordNames(ctx, fleet, e.selection, args)
	if err != nil {
		return err
	}
	if len(args) == 1 {
		if err := checkKnown(ctx, fleet, args[0]); err != nil {
			return err
		}
	}
	extent, err := fleet.Extent(ctx)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	write := e.printed.FleetWriter(out)
	progress := newExportProgress()
	unreadable := 0
	printed := map[string]bool{} // the names
	err = export.Stored(ctx, fleet, e.query, extent.Last, export.Output{
		Record: func(gateway string, m *message.Message) error {
			progress.records++
			printed[gateway] = true
			return write(gateway, m)
		},
		Unreadable: func(err error) {
			unreadable++
			warnUnreadable(err)
		},
		Progress: progress.update,
	})
	err = cmp.Or(err, out.Flush())
	progress.end(err == nil)
	if err != nil {
		return fmt.Errorf("the export is not complete: %w", err)
	}
	hub.Note(ctx, "%d records from %s", progress.records, timerange.Format(e.query.From))
	if err := warnOfRetention(ctx, fleet, e.query.From); err != nil {
		return err
	}
	noteFormerNames(e.query.Names, printed)
	if unreadable > 0 {
		return fmt.Errorf("%d messages could not be read; all the rest was printed", unreadable)
	}
	if progress.records == 0 {
		fmt.Fprintln(os.Stderr, "The hub holds nothing for this range. Check the names, or try an earlier --since.")
	}
	return nil
}

// recordNames returns the names under which the wanted records are stored, or none for all.
// All takes in the gateways that have been removed.
func recordNames(ctx context.Context, fleet *hub.Fleet, selection hub.Selection, args []string) ([]hub.Period, error) {
	switch {
	case len(args) > 0 && args[0] == "":
		return nil, errors.New("the gateway's name is empty")
	case len(args) > 0 && !selection.IsZero():
		return nil, errors.New("give a gateway's name or --select, not both")
	case len(args) == 0 && (selection.IsZero() || selection.String() == "all"):
		return nil, nil
	}
	renames, err := fleet.Renames(ctx)
	if err != nil {
		return nil, err
	}
	gateways, _, err := targets(ctx, fleet, selection, args)
	if errors.Is(err, hub.ErrNotListed) {
		// No gateway has the name any more, so it stands for all who have had it.
		former := slices.DeleteFunc(renames.Periods(args[0]), func(p hub.Period) bool { return p.Name == args[0] })
		return append(former, hub.Period{Name: args[0]}), nil
	}
	var names []hub.Period
	for _, g := range gateways {
		names = append(names, renames.Periods(g.Name)...)
	}
	return names, err
}

// checkKnown refuses a name that has no records and is not in the list either.
func checkKnown(ctx context.Context, fleet *hub.Fleet, gateway string) error {
	stored, err := fleet.HasRecords(ctx, gateway)
	if err != nil || stored {
		return err
	}
	_, err = fleet.Gateway(ctx, gateway)
	return err
}

func warnUnreadable(err error) { fmt.Fprintln(os.Stderr, "tidegate-hub:", cell(err.Error())) }

// warnOfRetention says so if the range begins before the oldest message that is left.
func warnOfRetention(ctx context.Context, fleet *hub.Fleet, from int64) error {
	extent, err := fleet.Extent(ctx)
	switch {
	case err != nil || extent.First == 1:
		return err
	case extent.First > extent.Last:
		fmt.Fprintln(os.Stderr, "Every record that the hub stored has passed its retention, and has been deleted.")
	case from < extent.Oldest.UnixMilli():
		fmt.Fprintf(os.Stderr, "What was stored before %s has passed its retention, so this range may lack its start.\n",
			timerange.Format(extent.Oldest.UnixMilli()))
	}
	return nil
}

// noteFormerNames explains the printed names that were not asked for.
func noteFormerNames(names []hub.Period, printed map[string]bool) {
	for i, p := range names {
		if !p.Until.IsZero() && printed[p.Name] {
			fmt.Fprintf(os.Stderr, "%q was renamed to %q at %s. Its records from before have the old name.\n",
				p.Name, names[i+1].Name, p.Until.Format(time.RFC3339))
		}
	}
}

// exportProgress reports on standard error: in place on a terminal, and otherwise as a line now and then.
type exportProgress struct {
	records int64
	inPlace bool
	period  time.Duration
	last    time.Time
	shown   bool
}

func newExportProgress() *exportProgress {
	p := &exportProgress{period: 5 * time.Second, last: time.Now()}
	// It would be mixed up with records that go to the same terminal.
	p.inPlace = term.IsTerminal(int(os.Stderr.Fd())) && !term.IsTerminal(int(os.Stdout.Fd()))
	if p.inPlace {
		p.period = 250 * time.Millisecond
	}
	return p
}

func (p *exportProgress) update(share float64) error {
	if time.Since(p.last) >= p.period {
		p.show(share)
	}
	return nil
}

func (p *exportProgress) show(share float64) {
	format := "%3d%% searched, %s records\n"
	if p.inPlace {
		format = "\r%3d%% searched, %s records"
	}
	fmt.Fprintf(os.Stderr, format, int(100*share), humanize.Comma(p.records))
	p.last = time.Now()
	p.shown = true
}

func (p *exportProgress) end(complete bool) {
	if complete && (p.shown || p.inPlace) {
		p.show(1)
	}
	if p.shown && p.inPlace {
		fmt.Fprintln(os.Stderr)
	}
}
