//go:build !slim

package main

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"tidegate/importers/convert"
	"tidegate/importers/registers"
	"tidegate/internal/conf"
	"tidegate/internal/inert"
)

func importRegisters() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "registers FILE...",
		Short: "Turn a register map, or SunSpec models, into a Modbus profile",
		Args:  cobra.MinimumNArgs(1),
		Long: "Turn a register map in CSV or .xlsx, or SunSpec models in JSON, into a Modbus profile.\n" +
			"Where a file leaves something open, it says which flag settles it.",
	}
	var o registers.Options
	flags := cmd.Flags()
	flags.StringVar(&o.Name, "name", "", "`name` of the profile (default: the file's)")
	flags.StringVar(&o.Addresses, "addresses", "",
		"`convention`: wire (from 0), from-1, register (40001 is holding 0) or hex (wire, with no 0x)")
	flags.StringVar(&o.Table, "table", "", "holding, input, coil or discrete, for rows that name no `table`")
	flags.StringVar(&o.Order, "order", "", "ABCD, CDAB, BADC or DCBA, for rows that name no `order`")
	flags.StringVar(&o.Decimal, "decimal", "", "decimal `mark`: point or comma")
	flags.StringVar(&o.Strings, "strings", "", "`unit` of the 8 in string[8]: registers or bytes")
	flags.StringVar(&o.B8, "b8", "", "`half` of a register that an address ending in .b8 means: high or low")
	flags.StringVar(&o.InUnit, "in-unit", "", "`action` of the 10 in a unit such as 10V: multiply or divide")
	flags.StringVar(&o.Times, "times", "", "`action` of the 10 in x10 or V*10: multiply or divide")
	flags.StringVar(&o.Pairs, "pairs", "", "`choice` for rows named high and low that may be one value: join or apart")
	flags.StringArrayVar(&o.Sheets, "sheet", nil, "`name` or number of a workbook's sheet; repeat it for several")
	flags.StringSliceVar(&o.Columns, "column", nil, "what a column holds, as `ROLE=HEADER`, ROLE=NUMBER or ROLE=none")
	flags.StringArrayVar(&o.Types, "type", nil, "what a vendor's type means, as `WORD=TYPE`[:ORDER][*SCALE] or WORD=skip")
	flags.BoolVar(&o.Writable, "writable", false, "make points writable where the file says that they are")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		files := make([]registers.File, len(args))
		for i, path := range args {
			data, err := conf.ReadFile(path)
			if err != nil {
				return err
			}
			files[i] = registers.File{Name: path, Data: data}
		}
		return printProfile(registers.Import(files, o))
	}
	return cmd
}

func printProfile(result *convert.Profile, err error) error {
	if err != nil {
		return err
	}
	for _, note := range result.Notes {
		fmt.Fprintln(os.Stderr, inert.Text(note))
	}
	fmt.Fprintf(os.Stderr, "imported %s; %d left out\n", english.Plural(result.Points, "point", ""), result.LeftOut)
	_, err = os.Stdout.Write(result.YAML)
	return err
}
