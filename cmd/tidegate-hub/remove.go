package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"tidegate/hub"
)

func (c *cli) remove() *cobra.Command {
	return &cobra.Command{
		Use:   "remove GATEWAY",
		Short: "Revoke a gateway's credentials and take it out of the fleet; its records stay",
		Args:  cobra.ExactArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			if err := fleet.Remove(ctx, args[0]); err != nil {
				return err
			}
			fmt.Printf("removed %q\n", args[0])
			return nil
		}),
	}
}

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
