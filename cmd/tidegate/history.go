package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"tidegate/edge/admin"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/history"
	historyservice "tidegate/edge/service/history"
	"tidegate/internal/inert"
	"tidegate/internal/message"
	"tidegate/internal/printout"
	"tidegate/internal/timerange"
)

// historyOptions are the flags of `history`.
type historyOptions struct {
	since, until string
	points       []string
	format       string
	printed      printout.Format // what format and events come to
	samples      int
	events       bool
	resend       string
	stateDir     string
}

func (c *cli) history() *cobra.Command {
	var o historyOptions
	cmd := &cobra.Command{
		Use:   "history DEVICE",
		Short: "Print stored readings, or send them again",
		Args:  cobra.MaximumNArgs(1),
		Long: "Print the readings that the history has kept, whether or not they were delivered. " +
			"No daemon needs to be running. With --events or --resend, leave DEVICE out for all devices.",
		Example: `  tidegate history boiler --since 1h --format csv
  tidegate history boiler --since 30d --point temp --samples 100
  tidegate history --events --since 7d
  tidegate history --since 2026-03-01 --until 2026-03-02 --resend cloud`,
	}
	flags := cmd.Flags()
	flags.StringVar(&o.since, "since", "1h", "start at this `time`: an age such as 7d, or a date such as 2026-03-01T14:30")
	flags.StringVar(&o.until, "until", "", "end before this `time`")
	flags.StringSliceVar(&o.points, "point", nil, "take only these `points`")
	flags.StringVar(&o.format, "format", "jsonl", "jsonl or csv")
	flags.IntVar(&o.samples, "samples", 0, "reduce each --point to this many samples, with their minima and maxima")
	flags.BoolVar(&o.events, "events", false, "print alarms, audits and devices going offline instead")
	flags.StringVar(&o.resend, "resend", "", "send the readings to this `uplink` again, and print none")
	flags.StringVar(&o.stateDir, "state-dir", "", "use this `directory`, such as one on another board's card, and no config")
	cmd.MarkFlagsMutuallyExclusive("samples", "events", "resend")
	cmd.MarkFlagsMutuallyExclusive("point", "events")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		zone, err := o.zone(c.configPath)
		if err != nil {
			return err
		}
		q, err := o.query(args, zone)
		if err != nil {
			return err
		}
		daemon := admin.Client{StateDir: o.stateDir}
		if o.stateDir == "" {
			daemon, err = c.daemon()
			if err != nil {
				return err
			}
		}
		if o.resend == "" {
			return o.print(cmd.Context(), daemon.StateDir, q)
		}
		if !flags.Changed("since") {
			return errors.New("--resend needs --since")
		}
		return resendHistory(cmd.Context(), daemon, q, o.resend)
	}
	return cmd
}

// zone is that of the dates which give none. The config is read only if there is such a date.
func (o *historyOptions) zone(configPath string) (*time.Location, error) {
	if o.stateDir != "" || !timerange.IsLocal(o.since) && !timerange.IsLocal(o.until) {
		return time.Local, nil
	}
	local, err := config.Load(configPath, config.DevicesOnly)
	if err != nil {
		return nil, fmt.Errorf("the gateway's time zone is not known, so give the time with one, as in 2026-03-01T00:00Z: %w", err)
	}
	inForce, _ := config.InForce(local)
	return inForce.Zone, nil
}

func (o *historyOptions) query(args []string, zone *time.Location) (q history.Query, err error) {
	o.printed, err = printout.ParseFormat(o.format, o.events)
	if err != nil {
		return q, err
	}
	if len(args) > 0 {
		q.Device = args[0]
	}
	if q.Device == "" && !o.events && o.resend == "" {
		return q, errors.New("name a device, as in `tidegate history boiler --since 1h`")
	}
	q.Points = o.points
	q.From, q.To, err = timerange.Parse(o.since, o.until, time.Now().In(zone))
	return q, err
}

func (o *historyOptions) print(ctx context.Context, stateDir string, q history.Query) error {
	view, err := history.Inspect(history.Dir(stateDir))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s holds no history; to keep one, put `history: {}` in the config and run `tidegate reload`", stateDir)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("no permission to read the history in %s; try again with sudo", stateDir)
	case err != nil:
		return err
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	printTo := o.printRecords
	if o.samples != 0 {
		printTo = o.printTrend
	}
	count, damaged, err := printTo(ctx, out, view, q)
	if err := cmp.Or(err, out.Flush()); err != nil {
		return err
	}
	if damaged > 0 {
		return fmt.Errorf("%d damaged parts of the history could not be read; all the rest was printed", damaged)
	}
	if count == 0 {
		fmt.Fprintln(os.Stderr, "The history holds nothing for this range. Check the names, or try an earlier --since.")
	}
	return nil
}

func (o *historyOptions) printRecords(
	ctx context.Context, out *bufio.Writer, view *history.View, q history.Query,
) (count, damaged int, err error) {
	each := view.Readings
	if o.events {
		each = view.Events
	}
	write := o.printed.Writer(out)
	damaged, err = each(ctx, q, func(m *message.Message) error {
		count++
		return write(m)
	})
	return count, damaged, err
}

func (o *historyOptions) printTrend(
	ctx context.Context, out *bufio.Writer, view *history.View, q history.Query,
) (count, damaged int, _ error) {
	trend, err := view.Trend(ctx, q.Bounded(time.Now()), o.samples)
	if err != nil {
		return 0, 0, err
	}
	for _, series := range trend.Series {
		count += len(series.Samples)
	}
	if o.format == "csv" {
		return count, trend.Damaged, history.TrendCSV(out, q.Device, trend)
	}
	return count, trend.Damaged, inert.PrintJSON(out, trend)
}

func resendHistory(ctx context.Context, daemon admin.Client, q history.Query, uplink string) error {
	params := historyservice.ResendParams{To: uplink}
	params.Device = q.Device
	params.Points = q.Points
	params.Since = message.TextValue(time.UnixMilli(q.From).UTC().Format(time.RFC3339Nano))
	if q.To != history.MaxTime {
		params.Until = message.TextValue(time.UnixMilli(q.To).UTC().Format(time.RFC3339Nano))
	}
	err := daemon.Call(ctx, "history.resend", params, nil)
	refusal, refused := errors.AsType[*command.Error](err)
	switch {
	case errors.Is(err, admin.ErrNotRunning):
		return fmt.Errorf("%w; start it first", err)
	case refused && refusal.Code == command.UnknownMethod:
		return errors.New("the history is off; put `history: {}` in the config and run `tidegate reload`")
	case err != nil:
		return err
	}
	_, err = fmt.Printf("Sending to %s in the background. `tidegate status --json` shows how far it is.\n",
		inert.Text(uplink))
	return err
}
