package main

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"tidegate/drivers"
	"tidegate/edge/config"
)

func TestScanChoosesItsDriverAndFlagsByScheme(t *testing.T) {
	var scanned string
	other := drivers.Driver{Scan: &drivers.Scanner{
		Schemes: []string{"other+tcp"},
		Flags: func(flags *pflag.FlagSet) drivers.ScanFunc {
			units := flags.String("units", "", "also a flag of Modbus")
			return func(_ context.Context, r drivers.ScanRequest) error {
				scanned = r.URL + " " + *units
				return nil
			}
		},
	}}
	table := append(config.Drivers(), other, drivers.LeftOut("large", "large"))
	scan := func(args ...string) error {
		cmd := scanCommand(table, args)
		cmd.SetArgs(args)
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		return cmd.ExecuteContext(t.Context())
	}
	if err := scan("--units", "all", "other+tcp://127.0.0.1"); err != nil || scanned != "other+tcp://127.0.0.1 all" {
		t.Errorf("scanned %q: %v", scanned, err)
	}
	for line, want := range map[string]string{
		"tcp://127.0.0.1 --units all":     "--units: expected ids",
		"other+tcp://127.0.0.1 --holding": "unknown flag",
		"large://127.0.0.1":               "slim build",
		"unheard://127.0.0.1":             "other+tcp://",
	} {
		if err := scan(strings.Fields(line)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestNoTwoDriversScanOneScheme(t *testing.T) {
	owners := map[string]string{}
	for _, driver := range config.Drivers() {
		if driver.Scan == nil {
			continue
		}
		for _, scheme := range driver.Scan.Schemes {
			if owner, taken := owners[scheme]; taken {
				t.Errorf("%s and %s both scan %s://", owner, driver.Name, scheme)
			}
			owners[scheme] = driver.Name
		}
	}
}
