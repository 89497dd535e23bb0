package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"tidegate/edge/command"
	"tidegate/internal/inert"
	"tidegate/internal/message"
)

func (c *cli) totals() *cobra.Command {
	set := &cobra.Command{
		Use:   "set DEVICE TOTAL VALUE",
		Short: "Have a total go on from a value",
		Args:  cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			value, err := message.ParseNumber(args[2])
			if err != nil {
				return fmt.Errorf("`%.40s` is not a number such as 1250 or 1250.5", args[2])
			}
			return c.changeTotal(cmd, "total.set", command.TotalParams{Device: args[0], Total: args[1], Value: value})
		},
	}
	reset := &cobra.Command{
		Use:   "reset DEVICE TOTAL",
		Short: "Have a total go on from 0",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.changeTotal(cmd, "total.reset", command.TotalParams{Device: args[0], Total: args[1]})
		},
	}
	return parent("total", "Preset or reset a total that the rules keep", set, reset)
}

func (c *cli) changeTotal(cmd *cobra.Command, method string, params command.TotalParams) error {
	var result command.TotalSet
	if err := c.callDaemon(cmd, method, params, &result); err != nil {
		return err
	}
	name := inert.Text(result.Total + " of " + result.Device)
	_, err := fmt.Printf("%s is %v; it was %v\n", name, result.Value, result.Before)
	return err
}
