package main

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"tidegate/edge"
	"tidegate/edge/catalog"
	"tidegate/edge/config"
	"tidegate/edge/uplink"
	"tidegate/internal/inert"
	"tidegate/internal/secret"
)

func (c *cli) check() *cobra.Command {
	return &cobra.Command{
		Use:   "check",
		Short: "List every problem in the config, touching no hardware",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			checked, err := config.Load(c.configPath, config.Whole)
			if err != nil {
				return err
			}
			if len(checked.Demands) > 0 {
				return checked.Demands
			}
			for _, w := range checked.Warnings {
				fmt.Fprintln(os.Stderr, w)
			}
			points := 0
			for _, d := range checked.Devices {
				declared, _ := d.Spec.Points()
				points += len(declared)
			}
			fmt.Printf("%s is valid: %s, %s, %s\n", c.configPath,
				english.Plural(len(checked.Devices), "device", ""),
				english.Plural(points, "point", ""),
				english.Plural(len(checked.Uplinks), "uplink", ""))
			printSamples(checked)
			return nil
		},
	}
}

// printSamples shows what the uplinks with a format of the user's choosing would send.
func printSamples(checked *config.Config) {
	var devices []*catalog.Entry
	for _, d := range checked.Devices {
		points, _ := d.Spec.Points()
		devices = append(devices, &catalog.Entry{Name: d.Name, Profile: d.Profile, Points: points})
	}
	for _, u := range checked.Uplinks {
		sampler, ok := u.Spec.(uplink.Sampler)
		if !ok {
			continue
		}
		lines := sampler.Sample(devices)
		if len(lines) > 0 {
			fmt.Printf("uplink %s sends, with made-up values:\n", u.Name)
		}
		for _, line := range lines {
			fmt.Println("  " + inert.Text(secret.Hide(line)))
		}
	}
}

func (c *cli) reload() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Make the running gateway read its config again",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			daemon, err := c.daemon()
			if err != nil {
				return err
			}
			var result edge.Reloaded
			if err := daemon.Call(cmd.Context(), "reload", nil, &result); err != nil {
				return fmt.Errorf("not reloaded:\n%w", err)
			}
			for _, w := range result.Warnings {
				fmt.Fprintln(os.Stderr, w)
			}
			outcome := "nothing has changed"
			if result.Changed {
				outcome = "reloaded"
			}
			fmt.Printf("%s; the %s config is running\n", outcome, result.Config)
			return nil
		},
	}
}
