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
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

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
				differences := test.Run(checked, show)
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
