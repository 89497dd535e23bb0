//go:build !slim

package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"tidegate/edge/config"
	"tidegate/importers/convert"
	"tidegate/importers/tbchain"
	"tidegate/importers/tbgateway"
	"tidegate/internal/inert"
)

// exitDiffers is the status of an import that has printed a config which acts otherwise than its source.
const exitDiffers = 3

func importTBGateway() *cobra.Command {
	return &cobra.Command{
		Use:   "tb-gateway FILE...",
		Short: "Turn the ThingsBoard IoT Gateway's config into a Tidegate config",
		Args:  cobra.MinimumNArgs(1),
		Long: "Takes tb_gateway.json, with the connectors that it lists, and any connector files.\n" +
			"Prints the config on stdout, and on stderr what differs or could not be carried over.\n" +
			"The exit status is 3 if there is any such thing.",
		Example: "  tidegate import tb-gateway /etc/thingsboard-gateway/config/tb_gateway.json > tidegate.yaml",
		RunE: func(_ *cobra.Command, paths []string) error {
			result, err := tbgateway.Import(paths)
			if err != nil {
				return err
			}
			return printImport(result)
		},
	}
}

func importTBChains() *cobra.Command {
	var o tbchain.Options
	cmd := &cobra.Command{
		Use:   "tb-rule-chain FILE...",
		Short: "Turn exported ThingsBoard rule chains into a rules section",
		Args:  cobra.MinimumNArgs(1),
		Long: "Prints the rules on stdout, and a line for each node on stderr.\n" +
			"The exit status is 3 if the rules would behave otherwise than the chains.",
		Example: "  tidegate import tb-rule-chain root.json alarms.json >> tidegate.yaml",
		RunE: func(_ *cobra.Command, paths []string) error {
			result, err := tbchain.Import(paths, o)
			if err != nil {
				return err
			}
			return printImport(result)
		},
	}
	cmd.Flags().StringVar(&o.Root, "root", "",
		"the `name` or file of the root chain, in place of the first that no other leads to")
	cmd.Flags().StringToStringVar(&o.Chains, "chain", nil, "`ID=NAME`: the chain or file that links to an id lead to")
	cmd.Flags().StringToStringVar(&o.Devices, "device", nil, "`ID=NAME`: the device that a generator's originator id stands for")
	cmd.Flags().BoolVar(&o.Network, "allow-network", false, "let REST and MQTT nodes call the hosts that they name")
	return cmd
}

// printImport prints the config and the report, and returns an error if the config
// does not pass check or acts otherwise than its source.
func printImport(result *convert.Result) error {
	text, err := result.YAML()
	if err != nil {
		return err
	}
	if _, err := os.Stdout.Write(text); err != nil {
		return err
	}
	for _, line := range result.Report {
		fmt.Fprintln(os.Stderr, inert.Text(line.String()))
	}
	if _, err := config.Parse("output", text, config.Whole); err != nil {
		lines := strings.Split(err.Error(), "\n")
		for i := range lines {
			lines[i] = inert.Text(lines[i])
		}
		return fmt.Errorf("the printed config does not pass check until these are mended:\n%s", strings.Join(lines, "\n"))
	}
	if !result.Faithful() {
		fmt.Fprintf(os.Stderr,
			"The config does not do all that its source did: read the %d `not imported` and %d `differs` above.\n",
			result.Count(convert.NotImported), result.Count(convert.Differs))
		return exitError{status: exitDiffers}
	}
	return nil
}
