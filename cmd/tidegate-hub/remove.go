package main

import (
	"context"

	"github.com/spf13/cobra"

	"tidegate/hub"
)

func (c *cli) forget() *cobra.Command {
	return &cobra.Command{
		Use:   "forget GATEWAY",
		Short: "Take a revoked gateway off the list",
		Args:  cobra.ExactArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			return fleet.Forget(ctx, args[0])
		}),
	}
}
