package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"tidegate/drivers/modbus"
	"tidegate/drivers/register"
	"tidegate/edge/command"
)

func (c *cli) raw() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "raw DEVICE|URL",
		Short: "Read Modbus registers, and show them under each type and order",
		Args:  cobra.ExactArgs(1),
		Example: "  tidegate raw meter-1 --input 0 --count 4\n" +
			"  tidegate raw rtu:///dev/ttyUSB0 --baud 19200 --parity even --unit 3 --register 40001",
	}
	link := addLinkFlags(cmd)
	address := modbus.AddressFlags(cmd.Flags())
	console := c.console(cmd)
	count := cmd.Flags().Uint16("count", 2, "how many to read")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		table, start, err := address(0)
		if err != nil {
			return err
		}
		var result struct{ Values []uint16 }
		switch {
		case isURL(args[0]):
			var to modbus.Link
			to, err = link.to(args[0])
			if err != nil {
				return err
			}
			client := to.Open(console().Trace)
			defer client.Close()
			result.Values, err = client.Read(cmd.Context(), table, start, *count)
		case link.given():
			return errors.New("a device has its link settings in the config; to try others, give a URL")
		default:
			params := command.RawParams{Device: args[0], Table: table.String(), Address: &start, Count: *count}
			err = console().Call(cmd.Context(), "raw.read", params, &result)
		}
		if err != nil {
			return err
		}
		return printRaw(os.Stdout, table, int(start), result.Values, len(result.Values)/max(1, int(*count)))
	}
	return cmd
}

// printRaw takes two values for each address where registers have four bytes.
func printRaw(w io.Writer, table modbus.Table, start int, values []uint16, perAddress int) error {
	out := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if table.Bits() {
		fmt.Fprintf(out, "%v\tregister\tvalue\n", table)
		for i, v := range values {
			fmt.Fprintf(out, "%d\t%s\t%t\n", start+i, table.Number(start+i), v != 0)
		}
		return out.Flush()
	}
	data, _ := binary.Append(nil, binary.BigEndian, values)
	fmt.Fprintf(out, "%v\tregister\thex\tuint16\tint16\tint16 BADC\tfloat16\tbits 15-0\ttext\n", table)
	for i, v := range values {
		b := data[2*i:]
		address := start + i/perAddress
		fmt.Fprintf(out, "%d\t%s\t%04X\t%d\t%d\t%s\t%s\t%08b %08b\t%+q\n",
			address, table.Number(address), v, v, int16(v),
			decodeAs("int16", "BADC", b), decodeAs("float16", "ABCD", b), b[0], b[1], b[:2])
	}
	for _, bits := range []int{32, 64} {
		if len(values) >= bits/16 {
			fmt.Fprintf(out, "\n%v\ttype\tABCD\tCDAB\tBADC\tDCBA\n", table)
		}
		for i := 0; i+bits/16 <= len(values); i += perAddress {
			for _, kind := range []string{"uint", "int", "float"} {
				name := kind + strconv.Itoa(bits)
				b := data[2*i:]
				fmt.Fprintf(out, "%d\t%s\t%s\t%s\t%s\t%s\n", start+i/perAddress, name,
					decodeAs(name, "ABCD", b), decodeAs(name, "CDAB", b), decodeAs(name, "BADC", b), decodeAs(name, "DCBA", b))
			}
		}
	}
	return out.Flush()
}

func decodeAs(typeName, order string, b []byte) string {
	codec := register.Plain(typeName, order)
	if v := codec.Decode(b); v.Good() {
		return v.String()
	}
	return "-"
}
