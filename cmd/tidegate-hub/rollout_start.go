package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	_ "time/tzdata" // for checking a config's time zone on a machine without zone files

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/hub/rollout"
	"tidegate/internal/conf"
	"tidegate/internal/inert"
)

// starter is the `rollout start` command.
type starter struct {
	spec     rollout.Spec
	template string
	dryRun   bool
	wait     bool
}

func (c *cli) startRollout() *cobra.Command {
	s := &starter{spec: rollout.DefaultSpec()}
	cmd := &cobra.Command{
		Use:   "start --select SELECTION [--template FILE] [--software VERSION]",
		Short: "Check every selected gateway, and begin a roll-out",
		Example: `  tidegate-hub rollout start --select region=north --template site.yaml --dry-run
  tidegate-hub rollout start --select all --software 1.2.0 --stages 2,25% --wait`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("trial") && s.spec.Trial == 0 {
				return errors.New("--trial must be from 1s to 24h; a change cannot go without one")
			}
			if s.dryRun {
				return c.viewFleet(s.preview)(cmd, args)
			}
			var id int
			err := c.withFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) (err error) {
				id, err = s.start(ctx, fleet)
				return err
			})(cmd, args)
			if err != nil || !s.wait {
				return err
			}
			return c.viewFleet(byNumber(awaitRollout))(cmd, []string{fmt.Sprint(id)})
		},
	}
	selectFlag(cmd, &s.spec.Selection)
	flags := cmd.Flags()
	flags.StringVar(&s.template, "template", "", "the config `file`, in which <% name %> stands for a site's variable")
	flags.StringVar(&s.spec.Software, "software", "", "the `version` to install, from the files of release add")
	flags.Var(&s.spec.Stages, "stages", "how many gateways have it after each stage; a last one takes the rest")
	flags.Var(&s.spec.MaxFailed, "max-failed", "how many of a stage's gateways may fail without halting the roll-out")
	flags.IntVar(&s.spec.AtOnce, "at-once", s.spec.AtOnce, "the largest `number` of gateways that try it at the same time")
	flags.DurationVar(&s.spec.Trial, "trial", 0, "how long each gateway has to show that it works (default 5m)")
	flags.StringSliceVar(&s.spec.MayStop, "may-stop", nil, "`devices`, or patterns, whose readings the change is meant to stop")
	flags.BoolVar(&s.spec.AllowOlder, "allow-older", false, "install the version even where a newer one runs")
	flags.BoolVar(&s.spec.OverwriteDrift, "overwrite-drift", false, "send it even to gateways that were changed by hand")
	flags.BoolVar(&s.dryRun, "dry-run", false, "show what would change on each gateway, and change nothing")
	flags.BoolVar(&s.wait, "wait", false, "print its progress until it stops")
	return cmd
}

func (s *starter) readTemplate() (*rollout.Template, error) {
	if s.template == "" {
		return nil, nil
	}
	text, err := conf.ReadText(s.template)
	if err != nil {
		return nil, err
	}
	return rollout.ParseTemplate(filepath.Base(s.template), text)
}

func (s *starter) preview(ctx context.Context, fleet *hub.Fleet, _ []string) error {
	template, err := s.readTemplate()
	if err != nil {
		return err
	}
	report, err := rollout.DryRun(ctx, fleet, s.spec, template)
	if err != nil {
		return err
	}
	for _, p := range report {
		printPreview(p)
	}
	fmt.Println(tally(report))
	return report.Err()
}

func (s *starter) start(ctx context.Context, fleet *hub.Fleet) (int, error) {
	template, err := s.readTemplate()
	if err != nil {
		return 0, err
	}
	id, report, err := rollout.Start(ctx, fleet, s.spec, template)
	for _, p := range report {
		if p.Problem != "" || p.LeftOut != "" {
			printPreview(rollout.Preview{Gateway: p.Gateway, Changes: p.Changes, Problem: p.Problem, LeftOut: p.LeftOut})
		}
	}
	if err != nil {
		return 0, err
	}
	hub.Note(ctx, "roll-out %d: template %q, software %q; %s", id, s.template, s.spec.Software, tally(report))
	fmt.Printf("started roll-out %d; %s\n", id, tally(report))
	return id, nil
}

func printPreview(p rollout.Preview) {
	verdict := "no change"
	switch {
	case p.Problem != "":
		verdict = "has a problem"
	case p.LeftOut != "":
		verdict = "is left out, as " + p.LeftOut
	case p.Changes:
		verdict = "would change"
	}
	fmt.Printf("%s: %s\n", cell(p.Gateway), cell(verdict))
	for _, text := range append(p.Notes, p.Problem, p.Diff) {
		for line := range strings.Lines(text) {
			fmt.Printf("    %s\n", inert.Text(strings.TrimSuffix(line, "\n")))
		}
	}
}

func tally(report rollout.Report) string {
	var change, same, leftOut int
	for _, p := range report {
		switch {
		case p.Problem != "":
		case p.LeftOut != "":
			leftOut++
		case p.Changes:
			change++
		default:
			same++
		}
	}
	return fmt.Sprintf("%d selected: %d to change, %d unchanged, %d left out", len(report), change, same, leftOut)
}
