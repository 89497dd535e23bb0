package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"tidegate/buffer"
	"tidegate/edge/admin"
	"tidegate/edge/command"
	"tidegate/internal/conf"
	"tidegate/internal/inert"
	"tidegate/internal/message"
)

func (c *cli) buffer() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "buffer",
		Short: "Show, export or replay the backlog",
		Args:  cobra.NoArgs,
		Long: "Show the size of the backlog, the age of its oldest message and the time until it is full. " +
			"No daemon needs to be running.",
	}
	stateDir := cmd.PersistentFlags().String("state-dir", "",
		"use this `directory`, such as one on another board's card, and no config")
	locate := func() (admin.Client, error) {
		if *stateDir != "" {
			return admin.Client{StateDir: *stateDir}, nil
		}
		return c.daemon()
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		daemon, err := locate()
		if err != nil {
			return err
		}
		var stats buffer.Stats
		err = daemon.Call(cmd.Context(), "buffer", nil, &stats)
		running := err == nil
		if !running {
			view, err := buffer.Inspect(daemon.StateDir)
			if err != nil {
				return err
			}
			stats = view.Stats()
		}
		if *asJSON {
			return inert.PrintJSON(os.Stdout, stats)
		}
		return printBuffer(stats, running)
	}
	replay := setAsideCommand(locate, "replay", "Send the messages that were set aside again", "queued again")
	replay.Flags().String("to", "", "send them to this `uplink` in place of their own")
	discard := setAsideCommand(locate, "discard", "Delete the messages that were set aside", "deleted")
	cmd.AddCommand(exportCommand(locate), replay, discard)
	return cmd
}

func printBuffer(s buffer.Stats, running bool) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "size\t%v of %v\nmessages\t%d\n", conf.Size(s.Bytes), conf.Size(s.MaxBytes), s.Messages)
	if s.Messages > 0 {
		fmt.Fprintf(table, "oldest\t%s ago\n", roughSpan(s.OldestAge))
	}
	switch {
	case !running:
		fmt.Fprintln(table, "full in\tunknown: no daemon answers")
	case s.Error != "":
		fmt.Fprintln(table, "full in\tunknown: the disk cannot be written")
	case s.Full:
		fmt.Fprintln(table, "full in\tfull now: the oldest messages are being dropped")
	case s.UntilFull > 0:
		fmt.Fprintf(table, "full in\t%s\n", roughSpan(s.UntilFull))
	default:
		fmt.Fprintln(table, "full in\tnot growing")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Backlog)) {
		fmt.Fprintf(table, "uplink %s\t%d waiting\n", inert.Text(name), s.Backlog[name])
	}
	for _, reason := range slices.Sorted(maps.Keys(s.Dropped)) {
		fmt.Fprintf(table, "dropped\t%d (%s)\n", s.Dropped[reason], inert.Text(reason))
	}
	if s.SetAside > 0 {
		fmt.Fprintf(table, "set aside\t%d; see `tidegate buffer export --set-aside` and `tidegate buffer replay`\n", s.SetAside)
	}
	if s.Error != "" {
		fmt.Fprintf(table, "disk\t%s\n", inert.Text(s.Error))
	}
	return table.Flush()
}

func roughSpan(d time.Duration) string {
	if d >= 48*time.Hour {
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	}
	return d.Round(time.Second).String()
}

func exportCommand(locate func() (admin.Client, error)) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Print the backlog as JSON Lines or CSV",
		Args:    cobra.NoArgs,
		Long:    "Print the messages that some uplink has yet to acknowledge, high lane first. Nothing is changed or removed.",
		Example: "  tidegate buffer export --format csv --state-dir /mnt/card/var/lib/tidegate > backlog.csv",
	}
	format := cmd.Flags().String("format", "jsonl", "jsonl or csv")
	setAside := cmd.Flags().Bool("set-aside", false, "print the messages that a server would not take instead")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		write := buffer.JSONLines
		if *format == "csv" {
			write = buffer.CSV
		} else if *format != "jsonl" {
			return fmt.Errorf("--format must be jsonl or csv, not %q", *format)
		}
		daemon, err := locate()
		if err != nil {
			return err
		}
		view, err := buffer.Inspect(daemon.StateDir)
		if err != nil {
			return err
		}
		out := bufio.NewWriterSize(os.Stdout, 64<<10)
		record := write(out)
		damaged, err := view.Each(*setAside, func(m *message.Message) error { return cmp.Or(cmd.Context().Err(), record(m)) })
		err = cmp.Or(err, out.Flush())
		if err == nil && damaged > 0 {
			err = fmt.Errorf("about %d messages could not be read, being damaged or delivered meanwhile; "+
				"all others were exported", damaged)
		}
		return err
	}
	return cmd
}

func setAsideCommand(locate func() (admin.Client, error), verb, short, outcome string) *cobra.Command {
	return &cobra.Command{
		Use:   verb,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			daemon, err := locate()
			if err != nil {
				return err
			}
			params := map[string]string{}
			if to, _ := cmd.Flags().GetString("to"); to != "" {
				params["to"] = to
			}
			var moved command.Moved
			if err := daemon.Call(cmd.Context(), "buffer."+verb, params, &moved); errors.Is(err, admin.ErrNotRunning) {
				return fmt.Errorf("%w; start it first", err)
			} else if err != nil {
				return err
			}
			_, err = fmt.Printf("%d %s, %d set aside now\n", moved.Count, outcome, moved.Left)
			return err
		},
	}
}
