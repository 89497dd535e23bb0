package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/hub/rollout"
	"tidegate/internal/link"
)

func (c *cli) rollout() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rollout",
		Short: "Bring a config or a software version to many gateways, in stages",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(c.startRollout(), c.listRollouts(), c.showRollout(), c.retryRollout(), &cobra.Command{
		Use:   "wait NUMBER",
		Short: "Print a roll-out's progress until it stops, and fail if it is halted or paused",
		Args:  cobra.ExactArgs(1),
		RunE:  c.viewFleet(byNumber(awaitRollout)),
	}, &cobra.Command{
		Use:   "pause NUMBER",
		Short: "Send a roll-out to no more gateways",
		Args:  cobra.ExactArgs(1),
		RunE:  c.withFleet(thenProgress(rollout.Pause)),
	}, &cobra.Command{
		Use:   "resume NUMBER",
		Short: "Go on with a roll-out that is paused or halted",
		Args:  cobra.ExactArgs(1),
		RunE:  c.withFleet(thenProgress(rollout.Resume)),
	}, &cobra.Command{
		Use:   "undo NUMBER",
		Short: "End a roll-out, and take its gateways back to what they ran before",
		Args:  cobra.ExactArgs(1),
		RunE:  c.withFleet(thenProgress(rollout.Undo)),
	})
	return cmd
}

func byNumber(do func(context.Context, *hub.Fleet, int) error) fleetCommand {
	return func(ctx context.Context, fleet *hub.Fleet, args []string) error {
		id, err := strconv.Atoi(args[0])
		if err != nil {
			return fmt.Errorf("%.40q is not a roll-out's number; `rollout list` shows them", args[0])
		}
		return do(ctx, fleet, id)
	}
}

// thenProgress changes a roll-out, and prints where that leaves it.
func thenProgress(change func(context.Context, *hub.Fleet, int) error) fleetCommand {
	return byNumber(func(ctx context.Context, fleet *hub.Fleet, id int) error {
		if err := change(ctx, fleet, id); err != nil {
			return err
		}
		// The change has been made, so the command has not failed if it cannot be shown.
		if detail, err := rollout.Show(ctx, fleet, id); err == nil {
			fmt.Printf("roll-out %d: %s\n", id, detail.Summary)
		}
		return nil
	})
}

func (c *cli) listRollouts() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the roll-outs, newest first",
		Args:  cobra.NoArgs,
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) error {
			summaries, err := rolloutSummaries(ctx, fleet)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(summaries)
			}
			t := newTable(os.Stdout, "NUMBER STARTED SELECTION TEMPLATE SOFTWARE PROGRESS")
			for _, s := range summaries {
				t.add(strconv.Itoa(s.ID), s.Started.Format(time.RFC3339), s.Selection, s.Template, s.Version, s.String())
			}
			return t.print()
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func rolloutSummaries(ctx context.Context, fleet *hub.Fleet) ([]rollout.Summary, error) {
	gateways, err := fleet.Gateways(ctx)
	if err != nil {
		return nil, err
	}
	overview, err := rollout.List(ctx, fleet, gateways)
	return overview.Rollouts, err
}

func (c *cli) showRollout() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show NUMBER",
		Short: "Show where each gateway stands with a roll-out",
		Args:  cobra.ExactArgs(1),
		RunE: c.viewFleet(byNumber(func(ctx context.Context, fleet *hub.Fleet, id int) error {
			detail, err := rollout.Show(ctx, fleet, id)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(detail)
			}
			fmt.Printf("roll-out %d: %s\n", id, detail.Summary)
			return printStandings(detail.Sites)
		})),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printStandings(sites map[string]rollout.Standing) error {
	if len(sites) == 0 {
		return nil
	}
	t := newTable(os.Stdout, "GATEWAY STATE REASON")
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		t.add(name, sites[name].State, sites[name].Reason)
	}
	return t.print()
}

// awaitRollout ends with the gateways that are not as the roll-out wants them.
func awaitRollout(ctx context.Context, fleet *hub.Fleet, id int) error {
	for shown := ""; ; {
		began := time.Now()
		detail, err := rollout.Show(ctx, fleet, id)
		if err != nil {
			return err
		}
		if line := detail.String(); line != shown {
			shown = line
			fmt.Printf("roll-out %d: %s\n", id, line)
		}
		if detail.State != rollout.Running && detail.State != rollout.Undoing {
			maps.DeleteFunc(detail.Sites, func(_ string, s rollout.Standing) bool {
				return s.State == rollout.Current || s.Reason == ""
			})
			return cmp.Or(printStandings(detail.Sites), whyStopped(detail.Summary))
		}
		if !link.Sleep(ctx, max(500*time.Millisecond, 4*time.Since(began))) {
			return errors.New("stopped waiting; the roll-out goes on")
		}
	}
}

func whyStopped(s rollout.Summary) error {
	switch {
	case s.State == rollout.Halted || s.State == rollout.Paused:
		return fmt.Errorf("roll-out %d is %s", s.ID, s.State)
	case s.State == rollout.Undone && s.Failed > 0:
		return fmt.Errorf("%d gateway(s) could not go back from roll-out %d", s.Failed, s.ID)
	case s.Done == 0 && s.Waiting > 0 && s.State == rollout.Waiting:
		return fmt.Errorf("no gateway has taken roll-out %d yet; it goes on when one can", s.ID)
	}
	return nil
}

func (c *cli) retryRollout() *cobra.Command {
	var selection hub.Selection
	var overwrite bool
	cmd := &cobra.Command{
		Use:   "retry {GATEWAY | --select SELECTION}",
		Short: "Have gateways that failed try their desired state again",
		Args:  cobra.MaximumNArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			gateways, _, err := targets(ctx, fleet, selection, args)
			if err != nil {
				return err
			}
			count, err := rollout.Retry(ctx, fleet, gateways, overwrite)
			hub.Note(ctx, "%d gateway(s); overwrite drift: %v", count, overwrite)
			if err != nil {
				return err
			}
			if count == 0 {
				return errors.New("none of these gateways has failed; one that has drifted needs --overwrite-drift")
			}
			fmt.Printf("%d gateway(s) will try again, once their roll-out is running and has room\n", count)
			return nil
		}),
	}
	selectFlag(cmd, &selection)
	cmd.Flags().BoolVar(&overwrite, "overwrite-drift", false, "also put back the desired state where it was changed by hand")
	return cmd
}
