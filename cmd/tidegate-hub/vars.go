package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"tidegate/hub"
	"tidegate/hub/rollout"
	"tidegate/internal/conf"
)

func (c *cli) vars() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "vars",
		Short: "Set, import and list each site's variables for config templates",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(c.setVars(), c.importVars(), c.listVars())
	return cmd
}

func (c *cli) setVars() *cobra.Command {
	var selection hub.Selection
	var remove []string
	var fromInput string
	cmd := &cobra.Command{
		Use:   "set {GATEWAY | --select SELECTION} [NAME=VALUE...]",
		Short: "Set and remove variables",
		Example: `  tidegate-hub vars set plant-7 meter_ip=192.0.2.7 poll=10s
  tidegate-hub vars set --select region=north --stdin broker_password < password.txt`,
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			if selection.IsZero() && len(args) > 0 && strings.Contains(args[0], "=") {
				return errors.New("give a gateway's name before the variables, or --select")
			}
			gateways, words, err := targets(ctx, fleet, selection, args)
			if err != nil {
				return err
			}
			edit, err := readEdit(words, fromInput, remove)
			if err != nil {
				return err
			}
			var edits []rollout.Edit
			for _, g := range gateways {
				edit.Gateway = g.Name
				edits = append(edits, edit)
			}
			return editVars(ctx, fleet, edits)
		}),
	}
	selectFlag(cmd, &selection)
	cmd.Flags().StringSliceVar(&remove, "remove", nil, "the `names` of variables to remove")
	cmd.Flags().StringVar(&fromInput, "stdin", "", "the `name` of a variable to read from standard input, such as a secret")
	return cmd
}

// readEdit quotes no word, since any may hold a secret.
func readEdit(words []string, fromInput string, remove []string) (rollout.Edit, error) {
	edit := rollout.Edit{Set: rollout.Variables{}}
	if fromInput != "" {
		value, err := io.ReadAll(io.LimitReader(os.Stdin, conf.MaxBytes))
		if err != nil {
			return edit, err
		}
		if len(value) == 0 {
			return edit, errors.New("standard input is empty")
		}
		words = append(words, fromInput+"="+strings.TrimRight(string(value), "\r\n"))
	}
	for i, word := range words {
		name, value, found := strings.Cut(word, "=")
		name = rollout.VariableName(name)
		if _, repeated := edit.Set[name]; !found || repeated {
			return edit, fmt.Errorf("variable %d must be NAME=VALUE, with a name of its own", i+1)
		}
		edit.Set[name] = value
	}
	for _, name := range remove {
		edit.Remove = append(edit.Remove, rollout.VariableName(name))
	}
	if len(edit.Set)+len(edit.Remove) == 0 {
		return edit, errors.New("give variables such as poll=10s, or --remove NAME")
	}
	return edit, nil
}

func editVars(ctx context.Context, fleet *hub.Fleet, edits []rollout.Edit) error {
	changed, err := rollout.EditVariables(ctx, fleet, edits)
	if err != nil {
		return err
	}
	names := rollout.Variables{}
	for _, edit := range edits {
		maps.Copy(names, edit.Set)
	}
	hub.Note(ctx, "%d gateway(s) changed: set [%s], removed [%s]",
		changed, strings.Join(slices.Sorted(maps.Keys(names)), ","), strings.Join(edits[0].Remove, ","))
	fmt.Printf("changed the variables of %d of %d gateway(s)\n", changed, len(edits))
	return nil
}

func (c *cli) importVars() *cobra.Command {
	var skipUnknown bool
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Set variables from a CSV file, with a column `gateway` and one for each variable",
		Args:  cobra.ExactArgs(1),
		RunE: c.withFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			data, err := conf.ReadFile(args[0])
			if err != nil {
				return err
			}
			rows, err := rollout.ReadCSV(data)
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			gateways, err := fleet.Gateways(ctx)
			if err != nil {
				return err
			}
			listed := map[string]bool{}
			for _, g := range gateways {
				listed[g.Name] = true
			}
			var edits []rollout.Edit
			for _, row := range rows {
				if listed[row.Gateway] {
					edits = append(edits, row.Edit)
					continue
				}
				unknown := fmt.Sprintf("%s: line %d: %.80q is not in the list of gateways", args[0], row.Line, row.Gateway)
				if !skipUnknown {
					return errors.New(unknown + "; if it is yet to enrol, add --skip-unknown")
				}
				fmt.Fprintln(os.Stderr, unknown)
			}
			if len(edits) == 0 {
				return fmt.Errorf("%s has no row for a listed gateway", args[0])
			}
			return editVars(ctx, fleet, edits)
		}),
	}
	cmd.Flags().BoolVar(&skipUnknown, "skip-unknown", false, "pass over the rows of gateways that have not enrolled yet")
	return cmd
}

func (c *cli) listVars() *cobra.Command {
	var selection hub.Selection
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list {GATEWAY | --select SELECTION}",
		Short: "List variables, with the values that are known to be no secret",
		Args:  cobra.MaximumNArgs(1),
		RunE: c.viewFleet(func(ctx context.Context, fleet *hub.Fleet, args []string) error {
			gateways, _, err := targets(ctx, fleet, selection, args)
			if err != nil {
				return err
			}
			list, err := rollout.ListVariables(ctx, fleet, gateways)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(list)
			}
			t := newTable(os.Stdout, "GATEWAY VARIABLE VALUE")
			for _, v := range list {
				if v.Hidden {
					v.Value = "(hidden)"
				}
				t.add(v.Gateway, v.Name, v.Value)
			}
			return t.print()
		}),
	}
	selectFlag(cmd, &selection)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
