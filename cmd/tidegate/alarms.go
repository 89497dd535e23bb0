package main

import (
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"tidegate/edge/command"
	"tidegate/internal/inert"
	"tidegate/rules"
)

func (c *cli) callDaemon(cmd *cobra.Command, method string, params, result any) error {
	daemon, err := c.daemon()
	if err != nil {
		return err
	}
	return daemon.Call(cmd.Context(), method, params, result)
}

func (c *cli) listAlarms() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alarms",
		Short: "List the active and the shelved alarms",
		Args:  cobra.NoArgs,
	}
	asJSON := cmd.Flags().Bool("json", false, "print the active ones as JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var alarms []rules.Alarm
		if err := c.callDaemon(cmd, "alarms", nil, &alarms); err != nil {
			return err
		}
		if *asJSON {
			return inert.PrintJSON(os.Stdout, alarms)
		}
		if err := printActiveAlarms(alarms); err != nil {
			return err
		}
		var shelves []rules.Shelf
		err := c.callDaemon(cmd, "alarms.shelved", nil, &shelves)
		for _, shelf := range shelves {
			printShelf(shelf)
		}
		return err
	}
	cmd.AddCommand(c.acknowledgeAlarm(), c.shelveAlarm(), c.unshelveAlarm())
	return cmd
}

func (c *cli) acknowledgeAlarm() *cobra.Command {
	return &cobra.Command{
		Use:   "ack DEVICE TYPE",
		Short: "Acknowledge an active alarm",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var alarm rules.Alarm
			if err := c.callDaemon(cmd, "alarm.ack", command.AlarmParams{Device: args[0], Type: args[1]}, &alarm); err != nil {
				return err
			}
			return printActiveAlarms([]rules.Alarm{alarm})
		},
	}
}

func (c *cli) shelveAlarm() *cobra.Command {
	return &cobra.Command{
		Use:   "shelve DEVICE TYPE DURATION",
		Short: "Have an alarm ask for no attention for a time; its interlocks still work",
		Args:  cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			alarm := command.AlarmParams{Device: args[0], Type: args[1]}
			return c.changeShelf(cmd, "alarm.shelve", command.ShelveParams{AlarmParams: alarm, For: args[2]})
		},
	}
}

func (c *cli) unshelveAlarm() *cobra.Command {
	return &cobra.Command{
		Use:   "unshelve DEVICE TYPE",
		Short: "Bring a shelved alarm back before its time",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return c.changeShelf(cmd, "alarm.unshelve", command.AlarmParams{Device: args[0], Type: args[1]})
		},
	}
}

func (c *cli) changeShelf(cmd *cobra.Command, method string, params any) error {
	var shelf rules.Shelf
	if err := c.callDaemon(cmd, method, params, &shelf); err != nil {
		return err
	}
	printShelf(shelf)
	return nil
}

// timeWithZone names the system's zone, since `gateway.timezone` may be another.
const timeWithZone = time.DateTime + " MST"

func printShelf(shelf rules.Shelf) {
	state := "not shelved any more"
	if shelf.Until != 0 {
		state = "shelved until " + time.UnixMilli(shelf.Until).Format(timeWithZone)
	}
	fmt.Printf("%s of %s is %s\n", inert.Text(shelf.Type), inert.Text(shelf.Device), state)
}

func printActiveAlarms(alarms []rules.Alarm) error {
	if len(alarms) == 0 {
		_, err := fmt.Println("no alarm is active")
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "DEVICE\tTYPE\tSEVERITY\tSINCE\tACKNOWLEDGED\tDETAILS")
	for _, a := range alarms {
		details := ""
		if a.Details.Good() {
			details = a.Details.String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%t\t%s\n", inert.Text(a.Device), inert.Text(a.Type), a.Severity,
			time.UnixMilli(a.Since).Format(timeWithZone), a.Acknowledged, inert.Text(details))
	}
	return table.Flush()
}
