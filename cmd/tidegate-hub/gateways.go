package main

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"tidegate/hub"
)

func (c *cli) gateways() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "gateways",
		Short: "List the fleet",
		Args:  cobra.NoArgs,
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) error {
			list, err := fleet.Gateways(ctx)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(list)
			}
			w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
			fmt.Fprintln(w, "GATEWAY\tSTATE\tSINCE\tTOKENS\tVERSION\tADDRESS\tHUB")
			for _, g := range list {
				state := "offline"
				since := "-"
				if g.Online {
					state = "online"
				} else if g.Hub == "" {
					state = "never seen"
				}
				if !g.Since.IsZero() {
					since = g.Since.Format(time.RFC3339)
				}
				fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\t%s\t%s\n",
					cell(g.Name), state, since, g.Tokens, cell(g.Version), cell(g.Address), cell(g.Hub))
			}
			return w.Flush()
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
