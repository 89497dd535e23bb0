//go:build slim

package main

import (
	"errors"

	"github.com/spf13/cobra"
)

func importRegisters() *cobra.Command { return leftOutImport("registers") }
func importSunSpec() *cobra.Command   { return leftOutImport("sunspec") }
func importTBGateway() *cobra.Command { return leftOutImport("tb-gateway") }
func importTBChains() *cobra.Command  { return leftOutImport("tb-rule-chain") }

func withSunSpec(cmd *cobra.Command) *cobra.Command { return cmd }

func leftOutImport(name string) *cobra.Command {
	return &cobra.Command{
		Use:                name,
		Short:              "Only in the full build",
		DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("this is the slim build, which has no importers; run the full build on any computer, " +
				"and copy what it prints")
		},
	}
}
