package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tidegate/drivers/modbus"
	"tidegate/drivers/serialport"
)

func scanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "scan URL", Short: "Find Modbus units and their line settings, using reads only", Args: cobra.ExactArgs(1),
		Example: "  tidegate scan rtu:///dev/ttyUSB0\n  tidegate scan rtu:///dev/ttyUSB0 --baud 9600 --units 1-32\n  tidegate scan tcp://192.0.2.10:502",
	}
	s, flags := &modbus.Scan{}, cmd.Flags()
	bauds := flags.IntSlice("baud", []int{9600, 19200, 38400, 115200, 4800, 2400, 57600, 1200}, "speeds to try")
	parities := flags.StringSlice("parity", []string{"none", "even", "odd"}, "parities to try")
	line := lineFlags(cmd)
	units := flags.String("units", "1-247", "unit ids to try, such as 1-10,100")
	flags.DurationVar(&s.Timeout, "timeout", 0, "wait for each reply (default 100ms on a local port, else 500ms)")
	flags.DurationVar(&s.Gap, "gap", 0, "quiet between requests")
	flags.BoolVar(&s.Thorough, "all", false, "try every unit with every line setting, even once some have answered")
	address, trace := addressFlags(cmd), flags.Bool("trace", false, "print the bytes sent and received on stderr")
	profile := flags.String("profile", "", "print the units as a devices section that uses the profile of this `name`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := s.URL.UnmarshalText([]byte(args[0]))
		if err != nil {
			return err
		}
		s.Table, s.Address, err = address(modbus.Holding)
		if err != nil {
			return err
		}
		s.Units, err = modbus.ParseUnits(*units)
		if err != nil {
			return fmt.Errorf("--units: %w", err)
		}
		if s.URL.Serial() {
			s.Timeout = cmp.Or(s.Timeout, 100*time.Millisecond)
		} else {
			s.Timeout = cmp.Or(s.Timeout, 500*time.Millisecond)
		}
		for _, baud := range *bauds {
			for _, parity := range *parities {
				line.Baud, line.Parity = baud, strings.ToLower(parity)
				if err := checkLink(modbus.Link{URL: s.URL, Line: *line, Unit: slices.Min(s.Units), Timeout: s.Timeout}); err != nil {
					return err
				}
				s.Lines = append(s.Lines, line.Filled())
			}
		}
		s.Trace = traceTo(*trace)
		return runScan(cmd, s, *profile)
	}
	return cmd
}

// runScan prints each unit as it is found. With a profile those lines go to stderr, and a `devices` section to stdout.
func runScan(cmd *cobra.Command, s *modbus.Scan, profile string) error {
	progress := scanProgress{serial: s.URL.Serial(), terminal: term.IsTerminal(int(os.Stderr.Fd())) && s.Trace == nil}
	s.Progress = progress.show
	out := os.Stdout
	if profile != "" {
		out = os.Stderr
	}
	var findings []modbus.Finding
	s.Report = func(f modbus.Finding) {
		progress.clear()
		if !f.Valid {
			printBadFinding(s, f)
			return
		}
		findings = append(findings, f)
		fmt.Fprintln(out, describeFinding(s, f))
	}
	found, err := s.Run(cmd.Context())
	progress.clear()
	slices.SortFunc(findings, func(a, b modbus.Finding) int { return cmp.Compare(a.Unit, b.Unit) })
	const fromManual = "or an address from the manual, such as --input 0"
	switch {
	case err != nil && cmd.Context().Err() != nil:
		return fmt.Errorf("stopped after finding %s", english.Plural(found, "unit", ""))
	case err != nil:
		return err
	case found == 0 && s.URL.Serial():
		return errors.New("no unit answered. Check the power and swap A and B; " +
			"or try a longer --timeout, --stop-bits 2, ascii://, " + fromManual)
	case found == 0:
		return errors.New("no unit answered. Try the other of tcp:// and rtu+tcp://, --units 0,255, a longer --timeout, " + fromManual)
	case found == len(s.Units) && found > 10:
		fmt.Fprintln(os.Stderr, "every unit id that was tried has answered; one device that ignores the id would do so too")
	default:
		fmt.Fprintln(os.Stderr, "found", english.Plural(found, "unit", ""))
	}
	if profile != "" {
		printDevices(s, findings, profile)
	}
	return nil
}

// scanProgress redraws one line on a terminal, and elsewhere prints one every few seconds.
type scanProgress struct {
	serial, terminal bool
	shown            time.Time
}

func (p *scanProgress) show(line serialport.Line, unit uint8, done, total int) {
	text := fmt.Sprintf("%3d%%  trying unit %d", 100*done/total, unit)
	if p.serial {
		text += " at " + line.String()
	}
	if p.terminal {
		fmt.Fprint(os.Stderr, "\r\x1b[K", text)
	} else if time.Since(p.shown) > 5*time.Second {
		p.shown = time.Now()
		fmt.Fprintln(os.Stderr, text)
	}
}

func (p *scanProgress) clear() {
	if p.terminal {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
