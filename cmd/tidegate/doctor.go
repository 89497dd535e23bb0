package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"tidegate/edge/doctor"
	"tidegate/edge/status"
	"tidegate/internal/inert"
	"tidegate/internal/secret"
)

func (c *cli) doctor() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check ports, clock, disk and uplinks, and say how to fix them",
		Args:  cobra.NoArgs,
		Long: "Check port permissions, serial consoles, the clock, disk space and each uplink, " +
			"and say how to fix what is wrong. " +
			"It does not disturb a running gateway. It exits with 1 if there is a fault.",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			report := doctor.Examine(cmd.Context(), c.configPath)
			for i, f := range report {
				report[i].Subject = secret.Hide(f.Subject)
				report[i].Text = secret.Hide(f.Text)
				report[i].Fix = secret.Hide(f.Fix)
			}
			if asJSON {
				err = inert.PrintJSON(os.Stdout, report)
			} else {
				fmt.Print(findingsText(report))
			}
			if err == nil && report.Has(status.Fault) {
				return exitError{status: 1}
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func findingsText(report doctor.Report) string {
	var b strings.Builder
	for _, f := range report {
		fmt.Fprintf(&b, "%-8s %s: %s\n", f.Level, inert.Text(f.Subject), inert.Text(f.Text))
		if f.Fix != "" {
			fmt.Fprintf(&b, "%-8s fix: %s\n", "", inert.Text(f.Fix))
		}
	}
	return b.String()
}
