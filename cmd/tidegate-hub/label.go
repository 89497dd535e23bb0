package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tidegate/hub"
)

func (c *cli) label() *cobra.Command {
	var selection hub.Selection
	var remove []string
	cmd := &cobra.Command{
		Use:   "label {GATEWAY | --select SELECTION} [KEY=VALUE...]",
		Short: "Set and remove the labels that selections pick gateways by",
		Example: `  tidegate-hub label plant-7 region=north tier=test
  tidegate-hub label --select region=north --remove tier`,
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			gateways, words, err := targets(ctx, fleet, selection, args)
			if err != nil {
				return err
			}
			set, err := hub.ParseLabels(words)
			if err != nil {
				return err
			}
			if len(set)+len(remove) == 0 {
				return errors.New("give labels such as region=north, or --remove KEY")
			}
			for _, key := range remove {
				if set[key] != "" {
					return fmt.Errorf("the label %q is both set and removed", key)
				}
				if !slices.ContainsFunc(gateways, func(g hub.Gateway) bool { return g.Labels[key] != "" }) {
					return fmt.Errorf("there is no label %.80q to remove", key)
				}
			}
			hub.Note(ctx, "%d gateway(s): set [%s], removed [%s]", len(gateways), set, strings.Join(remove, ","))
			if err := fleet.Label(ctx, gateways, set, remove); err != nil {
				return err
			}
			fmt.Printf("labelled %d gateway(s)\n", len(gateways))
			return nil
		}),
	}
	selectFlag(cmd, &selection)
	cmd.Flags().StringSliceVar(&remove, "remove", nil, "the `keys` of labels to remove")
	return cmd
}
