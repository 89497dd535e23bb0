package modbus

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tidegate/drivers/serialport"
)

// LineFlags adds the flags for a character's size.
func LineFlags(flags *pflag.FlagSet) *serialport.Line {
	line := &serialport.Line{}
	flags.IntVar(&line.DataBits, "data-bits", 0, "7 or 8 (default 8)")
	flags.IntVar(&line.StopBits, "stop-bits", 0, "1 or 2 (default 1)")
	return line
}

// AddressFlags adds a flag for each way to address a point. With none given,
// the result is address 0 of the fallback table, if there is one.
func AddressFlags(flags *pflag.FlagSet) func(fallback Table) (Table, uint16, error) {
	tables := []string{"holding", "input", "coil", "discrete"}
	for _, name := range tables {
		flags.String(name, "", "zero-based wire `address` in this table")
	}
	flags.String("register", "", "the manual's `number`, such as 40001")
	return func(fallback Table) (Table, uint16, error) {
		given := slices.DeleteFunc(append(slices.Clone(tables), "register"), func(name string) bool {
			return !flags.Changed(name)
		})
		switch {
		case len(given) == 1:
			return parseAddressFlag(given[0], flags.Lookup(given[0]).Value.String())
		case len(given) > 1:
			return 0, 0, fmt.Errorf("give only one of --%s", strings.Join(given, " and --"))
		case fallback == 0:
			return 0, 0, errors.New("say what to read with --holding, --input, --coil, --discrete or --register")
		}
		return fallback, 0, nil
	}
}

func parseAddressFlag(name, text string) (Table, uint16, error) {
	if name == "register" {
		table, address, err := ParseNumber(text)
		return table, uint16(address), err
	}
	base := 10 // a leading zero is padding, not octal
	digits, hex := strings.CutPrefix(strings.ToLower(text), "0x")
	if hex {
		base = 16
	}
	address, err := strconv.ParseUint(digits, base, 16)
	if err != nil {
		return 0, 0, fmt.Errorf("--%s takes an address from 0 to 65535; a number such as 400001 goes with --register", name)
	}
	table, err := ParseTable(name)
	return table, uint16(address), err
}

// CheckFlags is Validate for a link that was given on the command line.
func (l Link) CheckFlags() error {
	line := l.Filled()
	switch {
	case line.Baud < 50 || line.Baud > 4_000_000:
		return fmt.Errorf("--baud must be from 50 to 4000000, not %d", line.Baud)
	case !slices.Contains([]string{"none", "even", "odd", "mark", "space"}, line.Parity):
		return fmt.Errorf("--parity must be none, even, odd, mark or space, not %q", line.Parity)
	case line.DataBits != 7 && line.DataBits != 8, line.StopBits != 1 && line.StopBits != 2:
		return errors.New("--data-bits must be 7 or 8, and --stop-bits 1 or 2")
	case l.Timeout < time.Millisecond || l.Timeout > time.Minute:
		return errors.New("--timeout must be from 1ms to 1m")
	}
	return l.Validate()
}
