package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"tidegate/hub"
)

// selectFlag gives the command --select.
func selectFlag(cmd *cobra.Command, selection *hub.Selection) {
	cmd.Flags().Var(selection, "select", "the gateways: all, or conditions on labels such as region=north,tier!=test")
}

// targets returns the selected gateways, or with no selection the one that the first argument names,
// and the remaining arguments.
func targets(ctx context.Context, fleet *hub.Fleet, selection hub.Selection, args []string) ([]hub.Gateway, []string, error) {
	if !selection.IsZero() {
		gateways, err := fleet.Select(ctx, selection)
		return gateways, args, err
	}
	if len(args) == 0 {
		return nil, nil, errors.New("give a gateway's name, or --select")
	}
	gateway, err := fleet.Gateway(ctx, args[0])
	return []hub.Gateway{gateway}, args[1:], err
}
