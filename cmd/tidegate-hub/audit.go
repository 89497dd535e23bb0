package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/internal/timerange"
)

// withFleet makes the RunE of a command that acts on the fleet, and audits it. The audit gets the command's name, and
// its --select or else its first argument. Other arguments can be secret, so the command passes the rest to hub.Note.
func (c *cli) withFleet(run fleetCommand) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		action := hub.Action{
			Operator: operator(),
			Command:  strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" "),
		}
		if flag := cmd.Flag("select"); flag != nil && flag.Changed {
			action.Target = flag.Value.String()
		} else if len(args) > 0 {
			// A slip can put KEY=SECRET first.
			action.Target, _, _ = strings.Cut(args[0], "=")
		}
		return c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			return fleet.Audited(ctx, action, func(ctx context.Context) error { return run(ctx, fleet, args) })
		})(cmd, args)
	}
}

// operator is who runs this program, as user@host.
func operator() string {
	name := strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return cmp.Or(os.Getenv("TIDEGATE_HUB_OPERATOR"), cmp.Or(os.Getenv("SUDO_USER"), name)+"@"+host)
}

func (c *cli) audit() *cobra.Command {
	var asJSON bool
	var start string
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List what operators have done, oldest first",
		Args:  cobra.NoArgs,
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) error {
			var since time.Time
			if start != "" {
				unix, err := timerange.ParseTime(start, time.Now())
				if err != nil {
					return fmt.Errorf("--since: %w", err)
				}
				since = time.UnixMilli(unix)
			}
			actions, err := fleet.Actions(ctx, since)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(actions)
			}
			t := newTable(os.Stdout, "TIME OPERATOR COMMAND TARGET OUTCOME DETAIL")
			for _, a := range actions {
				t.add(a.Time.Format(time.RFC3339), a.Operator, a.Command, a.Target, a.Outcome, a.Detail)
			}
			return t.print()
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&start, "since", "", "the `time` to list from, such as 24h or 2026-03-01")
	return cmd
}
