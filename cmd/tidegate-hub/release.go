package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"tidegate/hub"
)

func (c *cli) release() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "release",
		Short: "Add, list and remove the files that gateways update themselves from",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "add FILE...",
		Short: "Store files under their names: a binary, its .minisig, and any .gz and patches",
		Args:  cobra.MinimumNArgs(1),
		RunE:  c.withFleet(eachFile(addRelease)),
	}, &cobra.Command{
		Use:   "list",
		Short: "List the stored files",
		Args:  cobra.NoArgs,
		RunE:  c.viewFleet(listReleases),
	}, &cobra.Command{
		Use:   "remove NAME...",
		Short: "Delete stored files",
		Args:  cobra.MinimumNArgs(1),
		RunE:  c.withFleet(eachFile(removeRelease)),
	})
	return cmd
}

func eachFile(do func(context.Context, *hub.Fleet, string) error) fleetCommand {
	return func(ctx context.Context, fleet *hub.Fleet, args []string) error {
		hub.Note(ctx, "%q", args)
		for _, arg := range args {
			if err := do(ctx, fleet, arg); err != nil {
				return err
			}
		}
		return nil
	}
}

func addRelease(ctx context.Context, fleet *hub.Fleet, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > hub.MaxReleaseBytes {
		return fmt.Errorf("%s must be a file of at most %s", path, humanize.IBytes(hub.MaxReleaseBytes))
	}
	return fleet.AddRelease(ctx, filepath.Base(path), file)
}

func removeRelease(ctx context.Context, fleet *hub.Fleet, name string) error {
	return fleet.RemoveRelease(ctx, name)
}

func listReleases(ctx context.Context, fleet *hub.Fleet, _ []string) error {
	files, err := fleet.Releases(ctx)
	if err != nil {
		return err
	}
	t := newTable(os.Stdout, "NAME SIZE ADDED")
	for _, f := range files {
		t.add(f.Name, humanize.IBytes(f.Size), f.Added.Format(time.RFC3339))
	}
	return t.print()
}
