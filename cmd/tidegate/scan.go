package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tidegate/drivers"
	"tidegate/edge/config"
)

// scanCommand has the flags of the driver that takes the URL among args, or else those of the first that scans.
func scanCommand(table []drivers.Driver, args []string) *cobra.Command {
	var scanners []*drivers.Scanner
	for _, driver := range table {
		if driver.Scan != nil {
			scanners = append(scanners, driver.Scan)
		}
	}
	scanner := chooseScanner(scanners, args)
	cmd := &cobra.Command{
		Use:     "scan URL",
		Short:   scanner.Summary,
		Example: scanner.Example,
		Args:    cobra.ExactArgs(1),
	}
	if len(scanners) > 1 {
		cmd.Short = "Find equipment, using reads only"
		cmd.Long = scanner.Summary + ".\n\n" + describeScanners(scanners)
	}
	scan := scanner.Flags(cmd.Flags())
	trace := traceFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(scanners) > 1 && !scanner.Takes(args[0]) {
			return fmt.Errorf("no driver scans such a URL. %s", describeScanners(scanners))
		}
		return scan(cmd.Context(), drivers.ScanRequest{
			URL:      args[0],
			Out:      os.Stdout,
			Notes:    os.Stderr,
			Terminal: term.IsTerminal(int(os.Stderr.Fd())) && trace() == nil,
			Trace:    trace(),
			Home:     func() (string, error) { return stateDirOf(cmd) },
		})
	}
	return cmd
}

func stateDirOf(cmd *cobra.Command) (string, error) {
	located, err := config.Locate(cmd.Flag("config").Value.String())
	if err != nil {
		return "", err
	}
	return located.StateDir, nil
}

func chooseScanner(scanners []*drivers.Scanner, args []string) *drivers.Scanner {
	for _, arg := range args {
		if i := slices.IndexFunc(scanners, func(s *drivers.Scanner) bool { return s.Takes(arg) }); i >= 0 {
			return scanners[i]
		}
	}
	return scanners[0]
}

func describeScanners(scanners []*drivers.Scanner) string {
	text := "The URL's scheme chooses the protocol, and `tidegate scan SCHEME:// --help` lists its flags:"
	for _, s := range scanners {
		text += fmt.Sprintf("\n  %s://\n      %s", strings.Join(s.Schemes, "://, "), s.Summary)
	}
	return text
}
