package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"tidegate/hub"
)

func (c *cli) rename() *cobra.Command {
	return &cobra.Command{
		Use:   "rename GATEWAY NEW-NAME",
		Short: "Give a gateway another name in the fleet; its stored records keep the old one",
		Args:  cobra.ExactArgs(2),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			hub.Note(ctx, "to %q", args[1])
			if err := fleet.Rename(ctx, args[0], args[1]); err != nil {
				return err
			}
			fmt.Printf("renamed %q to %q\n", args[0], args[1])
			return nil
		}),
	}
}
