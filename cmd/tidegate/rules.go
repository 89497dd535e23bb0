package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"tidegate/edge"
	"tidegate/edge/config"
	"tidegate/edge/ruletest"
	"tidegate/internal/inert"
	"tidegate/internal/secret"
	"tidegate/rules"
)

func (c *cli) rulesGraph() *cobra.Command {
	return &cobra.Command{
		Use:   "graph",
		Short: "Print the rules as a Mermaid flowchart",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			checked, err := config.Load(c.configPath, config.Whole)
			if err == nil {
				_, err = fmt.Print(checked.Rules.Graph().Mermaid())
			}
			return err
		},
	}
}

func (c *cli) rulesTest() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "test FILE...",
		Short: "Run the rules on written or recorded readings, with no hardware",
		Args:  cobra.MinimumNArgs(1),
	}
	verbose := cmd.Flags().Bool("show", false, "print everything that the rules do")
	cmd.RunE = func(_ *cobra.Command, paths []string) error {
		checked, err := config.Load(c.configPath, config.Whole)
		if err != nil {
			return err
		}
		var show func(string)
		if *verbose {
			show = func(line string) { fmt.Println(inert.Text(secret.Hide(line))) }
		}
		ran := 0
		failed := 0
		for _, path := range paths {
			tests, err := ruletest.Load(path, checked)
			if err != nil {
				return err
			}
			for _, test := range tests {
				differences, err := test.Run(checked, show)
				if err != nil {
					return err
				}
				ran++
				failed += min(len(differences), 1)
				printVerdict(path, test.Name, differences)
			}
		}
		fmt.Printf("%s, %d failed\n", english.Plural(ran, "test", ""), failed)
		if failed > 0 {
			return exitError{status: 1}
		}
		return nil
	}
	return cmd
}

func printVerdict(path, name string, differences []ruletest.Difference) {
	if len(differences) == 0 {
		fmt.Println("ok   ", inert.Text(name))
		return
	}
	fmt.Println("FAIL ", inert.Text(name))
	for _, d := range differences {
		fmt.Printf("  %s:%d: %s\n", path, d.Line, inert.Text(secret.Hide(d.Text)))
	}
}

func (c *cli) traceRules() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace [DEVICE]",
		Short: "Follow live messages through the rules, node by node",
		Args:  cobra.MaximumNArgs(1),
	}
	perSecond := cmd.Flags().Float64("rate", 2, "most messages to follow each second")
	asJSON := cmd.Flags().Bool("json", false, "print each step as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		daemon, err := c.daemon()
		if err != nil {
			return err
		}
		stream, err := daemon.Get(cmd.Context(), "/trace?"+url.Values{"device": args, "rate": {fmt.Sprint(*perSecond)}}.Encode())
		if err != nil {
			return err
		}
		defer stream.Close()
		for decoder := json.NewDecoder(stream); err == nil; {
			var step rules.TraceStep
			if err = decoder.Decode(&step); err == nil && *asJSON {
				err = inert.PrintJSON(os.Stdout, step)
			} else if err == nil {
				_, err = fmt.Print(traceLines(step))
			}
		}
		if cmd.Context().Err() != nil {
			return nil
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the gateway has stopped")
		}
		return err
	}
	return cmd
}

func traceLines(s rules.TraceStep) (lines string) {
	if s.Missed > 0 {
		lines = fmt.Sprintf("(%d steps were missed)\n", s.Missed)
	}
	text := fmt.Sprintf("%s %s", s.Event, s.Record)
	if s.Event == "node" {
		text = fmt.Sprintf("  %s (%s, %v)", s.Node, s.Kind, s.Took.Round(100*time.Nanosecond))
		if s.Relation != "" {
			text += " → " + s.Relation
		}
		if s.Error != "" {
			text += ": " + s.Error
		}
		for _, name := range slices.Sorted(maps.Keys(s.Set)) {
			text += fmt.Sprintf("  %s=%s", name, s.Set[name])
		}
		if s.Removed != nil {
			text += "  removed " + strings.Join(s.Removed, ", ")
		}
	}
	return lines + fmt.Sprintf("#%d %s  %s\n", s.Message, inert.Text(s.Device), inert.Text(strings.TrimRight(text, " ")))
}

func (c *cli) listAlarms() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alarms",
		Short: "List the active alarms",
		Args:  cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print them as JSON")
	call := func(cmd *cobra.Command, method string, params, result any) error {
		daemon, err := c.daemon()
		if err != nil {
			return err
		}
		return daemon.Call(cmd.Context(), method, params, result)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var alarms []rules.Alarm
		if err := call(cmd, "alarms", nil, &alarms); err != nil {
			return err
		}
		if *asJSON {
			return inert.PrintJSON(os.Stdout, alarms)
		}
		return printActiveAlarms(alarms)
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "ack DEVICE TYPE",
		Short: "Acknowledge an active alarm",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var alarm rules.Alarm
			if err := call(cmd, "alarm.ack", edge.AlarmParams{Device: args[0], Type: args[1]}, &alarm); err != nil {
				return err
			}
			return printActiveAlarms([]rules.Alarm{alarm})
		},
	})
	return cmd
}

func printActiveAlarms(alarms []rules.Alarm) error {
	if len(alarms) == 0 {
		_, err := fmt.Println("no alarm is active")
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DEVICE\tTYPE\tSEVERITY\tSINCE\tACKNOWLEDGED\tDETAILS")
	for _, a := range alarms {
		details := ""
		if a.Details.Good() {
			details = a.Details.String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%t\t%s\n", inert.Text(a.Device), inert.Text(a.Type), a.Severity,
			time.UnixMilli(a.Since).Format(time.DateTime), a.Acknowledged, inert.Text(details))
	}
	return table.Flush()
}
