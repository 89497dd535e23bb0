package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tidegate/edge/command"
	"tidegate/edge/console"
	"tidegate/internal/conf"
	"tidegate/internal/inert"
	"tidegate/internal/pattern"
)

var errNoValue = errors.New("no point has a value")

func (c *cli) read() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "read DEVICE [POINT...]",
		Short:   "Poll devices once",
		Long:    "Poll devices once. DEVICE and each POINT may be a pattern with *, ? and [ ], which needs quotes in a shell.",
		Example: "  tidegate read boiler\n  tidegate read 'meter-*' 'voltage*' energy",
		Args:    cobra.MinimumNArgs(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print a telemetry record for each device")
	newConsole := c.console(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasSuffix(arg, ".yaml") }); i >= 0 {
			return fmt.Errorf("a config is given with -c, as in -c %s", args[i])
		}
		r := reader{console: newConsole(), points: args[1:], asJSON: *asJSON}
		return r.read(cmd.Context(), args[0])
	}
	return cmd
}

// reader is one run of the read command.
type reader struct {
	console *console.Console
	points  []string // names or patterns; all if empty
	asJSON  bool
}

func isPattern(name string) bool { return strings.ContainsAny(name, "*?[") }

func (r *reader) read(ctx context.Context, given string) error {
	var devices []command.Device
	if err := r.console.Call(ctx, "devices", nil, &devices); err != nil {
		return err
	}
	if i := slices.IndexFunc(devices, func(d command.Device) bool { return d.Name == given }); i >= 0 {
		return r.readOne(ctx, devices[i], false)
	}
	if !isPattern(given) {
		return r.readOne(ctx, command.Device{Name: given}, false)
	}
	devices = slices.DeleteFunc(devices, func(d command.Device) bool { return !pattern.Fits(given, d.Name) })
	if len(devices) == 0 {
		return fmt.Errorf("no device matches `%s`", given)
	}
	for _, wanted := range r.points {
		if !slices.ContainsFunc(devices, func(d command.Device) bool { return mayHave(d, []string{wanted}) }) {
			return fmt.Errorf("no device that matches `%s` has such a point as `%.200s`", given, wanted)
		}
	}
	devices = slices.DeleteFunc(devices, func(d command.Device) bool { return !mayHave(d, r.points) })
	failed := 0
	for _, d := range devices {
		if err := r.readOne(ctx, d, true); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			failed++
			fmt.Fprintf(os.Stderr, "%s: %s\n", inert.Text(d.Name), inert.Text(err.Error()))
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d devices gave no value", failed, len(devices))
	}
	return nil
}

// mayHave is false for a device whose declared points are none of those that are wanted.
func mayHave(d command.Device, points []string) bool {
	wanted := func(p command.Point) bool { return pattern.Takes(points, p.Name) }
	return len(d.Points) == 0 || slices.ContainsFunc(d.Points, wanted)
}

func (r *reader) readOne(ctx context.Context, d command.Device, oneOfMany bool) error {
	var data json.RawMessage
	if err := r.console.Call(ctx, "read", command.ReadParams{Device: d.Name}, &data); err != nil {
		return err
	}
	var reading record
	if err := json.Unmarshal(data, &reading); err != nil {
		return err
	}
	if !oneOfMany {
		if err := r.checkNames(d, reading); err != nil {
			return err
		}
	}
	if len(r.points) > 0 {
		reading = reading.only(func(name string) bool { return pattern.Takes(r.points, name) })
	}

	var err error
	if r.asJSON {
		err = reading.printJSON(data)
	} else {
		err = reading.printTable(oneOfMany || reading.Device != d.Name, d.Points)
	}
	if err == nil && len(reading.Errors)+len(r.points) > 0 && len(reading.Values) <= len("{}") {
		return errNoValue
	}
	return err
}

// checkNames refuses a name or pattern that is for none of the device's points.
func (r *reader) checkNames(d command.Device, reading record) error {
	var known []string
	for name := range reading.points("%s") {
		known = append(known, name)
	}
	for _, p := range d.Points {
		if !slices.Contains(known, p.Name) {
			known = append(known, p.Name)
		}
	}
	for _, wanted := range r.points {
		if !slices.ContainsFunc(known, func(name string) bool { return pattern.Fits(wanted, name) }) {
			return fmt.Errorf("unknown point `%.200s`%s", wanted, conf.Suggest(wanted, known))
		}
	}
	return nil
}
