package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"tidegate/edge/command"
	"tidegate/edge/console"
	"tidegate/internal/inert"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// console adds --trace to cmd, and returns the way to reach devices once flags are parsed.
func (c *cli) console(cmd *cobra.Command) func() *console.Console {
	trace := traceFlag(cmd)
	return func() *console.Console {
		warnings := slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})
		return &console.Console{ConfigPath: c.configPath, Log: slog.New(secret.LogHandler(warnings)), Trace: trace()}
	}
}

func (c *cli) write() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "write DEVICE POINT VALUE",
		Short: "Write one point",
		Args:  cobra.ExactArgs(3),
		Long: `Write one point. VALUE is a number, true or false, or else text. ` +
			`Text that looks like one of those needs double quotes, which the shell must not take: '"007"'. ` +
			`A point with "as: text" gets a number as it was typed.`,
	}
	newConsole := c.console(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		gateway := newConsole()
		value, err := typedValue(args[2], func() (bool, error) { return takesText(cmd.Context(), gateway, args[0], args[1]) })
		if err != nil {
			return err
		}
		var written command.Written
		params := command.WriteParams{Device: args[0], Point: args[1], Value: value}
		if err := gateway.Call(cmd.Context(), "write", params, &written); err != nil {
			return err
		}
		answer := ""
		if written.Answer.Good() {
			answer = ", which answered " + inert.Text(string(written.Answer.AppendJSON(nil)))
		}
		_, err = fmt.Printf("wrote %s to %s of %s%s\n", value.AppendJSON(nil), args[1], args[0], answer)
		return err
	}
	return cmd
}

// typedValue reads a value from the command line. A number such as 0012 keeps its spelling if the point takes text.
func typedValue(typed string, takesText func() (bool, error)) (message.Value, error) {
	value, err := message.ParseNumber(typed)
	if err != nil {
		if value.UnmarshalJSON([]byte(typed)) != nil {
			value = message.TextValue(typed)
		}
		return value, nil
	}
	if value.String() == typed {
		return value, nil
	}
	text, err := takesText()
	if text {
		value = message.TextValue(typed)
	}
	return value, err
}

func takesText(ctx context.Context, gateway *console.Console, device, point string) (bool, error) {
	var devices []command.Device
	if err := gateway.Call(ctx, "devices", nil, &devices); err != nil {
		return false, err
	}
	for _, d := range devices {
		if d.Name == device {
			return slices.ContainsFunc(d.Points, func(p command.Point) bool { return p.Name == point && p.Text }), nil
		}
	}
	return false, nil
}

func (c *cli) call() *cobra.Command {
	return &cobra.Command{
		Use:   "call METHOD [PARAMS]",
		Short: "Run any command on the running gateway, and print its result as JSON",
		Args:  cobra.RangeArgs(1, 2),
		Long:  "Run any command on the running gateway, and print its result as JSON. " + command.ParamsHelp,
		Example: `  tidegate call logs '{"lines":20}'
  tidegate call config.set @site.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			daemon, err := c.daemon()
			if err != nil {
				return err
			}
			argument := "null"
			if len(args) == 2 {
				argument = args[1]
			}
			params, err := command.ParamsArgument(args[0], argument)
			if err != nil {
				return err
			}
			var result json.RawMessage
			if err := daemon.Call(cmd.Context(), args[0], params, &result); err != nil {
				return err
			}
			return inert.PrintJSON(os.Stdout, result)
		},
	}
}
