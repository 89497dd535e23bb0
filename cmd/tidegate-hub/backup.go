package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/hub/backup"
	"tidegate/hub/rollout"
)

func (c *cli) backup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Save the registry, the audit and the releases; keep the file as you would a password",
		Args:  cobra.ExactArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			contents, err := backup.Write(ctx, fleet, args[0])
			if err != nil {
				return fmt.Errorf("%s was not written: %w", args[0], err)
			}
			fmt.Printf("saved %s; records are not in a backup\n", contents)
			return nil
		}),
	}
}

func (c *cli) restore() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup into a NATS that has no fleet yet",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := backup.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			if err := c.createFleet(cmd.Context()); err != nil {
				return err
			}
			return c.withFleet(func(ctx context.Context, fleet *hub.Fleet, _ []string) error {
				contents, err := file.Restore(ctx, fleet)
				if err != nil {
					return err
				}
				fmt.Printf("restored %s\n", contents)
				fmt.Printf("to keep records for as long as before, give `run` --retention %s\n",
					hub.Days(file.Snapshot.Retention))
				return printRestoredRollouts(ctx, fleet)
			})(cmd, args)
		},
	}
}

// printRestoredRollouts names those that wait for the operator. It passes over the ones that others have replaced.
func printRestoredRollouts(ctx context.Context, fleet *hub.Fleet) error {
	summaries, err := rolloutSummaries(ctx, fleet)
	for _, s := range summaries {
		if s.State == rollout.Paused && s.Reason == rollout.Restored {
			fmt.Printf("roll-out %d is paused; run `rollout resume %[1]d`, unless it has been undone or replaced since the backup\n",
				s.ID)
		}
	}
	return err
}

// createFleet makes the streams, so that a backup can be restored before any hub lets gateways in.
func (c *cli) createFleet(ctx context.Context) error {
	nc, err := c.connectToFleet()
	if err != nil {
		return err
	}
	defer nc.Close()
	_, err = hub.CreateFleet(ctx, nc, hub.Storage{})
	return err
}
