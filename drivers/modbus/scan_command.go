package modbus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"tidegate/drivers"
	"tidegate/drivers/serialport"
	"tidegate/internal/order"
)

var scanCommand = drivers.Scanner{
	Schemes: []string{"tcp", "udp", "rtu", "ascii", "rtu+tcp", "rtu+udp", "ascii+tcp", "ascii+udp"},
	Summary: "Find Modbus units and their line settings, using reads only",
	Example: `  tidegate scan rtu:///dev/ttyUSB0
  tidegate scan rtu:///dev/ttyUSB0 --baud 9600 --units 1-32
  tidegate scan tcp://192.0.2.10:502`,
	Flags: scanFlags,
}

func scanFlags(flags *pflag.FlagSet) drivers.ScanFunc {
	s := &Scan{}
	bauds := flags.IntSlice("baud", []int{9600, 19200, 38400, 115200, 4800, 2400, 57600, 1200}, "speeds to try")
	parities := flags.StringSlice("parity", []string{"none", "even", "odd"}, "parities to try")
	line := LineFlags(flags)
	units := flags.String("units", "1-247", "unit ids to try, such as 1-10,100")
	flags.DurationVar(&s.Timeout, "timeout", 0, "wait for each reply (default 100ms on a local port, else 500ms)")
	flags.DurationVar(&s.Gap, "gap", 0, "quiet between requests")
	flags.BoolVar(&s.Thorough, "all", false, "try every unit with every line setting, even once some have answered")
	address := AddressFlags(flags)
	profile := flags.String("profile", "", "print the units as a devices section that uses the profile of this `name`")
	return func(ctx context.Context, r drivers.ScanRequest) error {
		err := s.URL.UnmarshalText([]byte(r.URL))
		if err != nil {
			return err
		}
		s.Table, s.Address, err = address(Holding)
		if err != nil {
			return err
		}
		s.Units, err = ParseUnits(*units)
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
				line.Baud = baud
				line.Parity = strings.ToLower(parity)
				link := Link{URL: s.URL, Line: *line, Unit: slices.Min(s.Units), Timeout: s.Timeout}
				if err := link.CheckFlags(); err != nil {
					return err
				}
				s.Lines = append(s.Lines, line.Filled())
			}
		}
		s.Trace = r.Trace
		return runScan(ctx, s, r, *profile)
	}
}

// runScan prints each unit as it is found. With a profile those lines are notes, and the output is a `devices` section.
func runScan(ctx context.Context, s *Scan, r drivers.ScanRequest, profile string) error {
	progress := scanProgress{out: r.Notes, serial: s.URL.Serial(), terminal: r.Terminal}
	s.Progress = progress.show
	out := r.Out
	if profile != "" {
		out = r.Notes
	}
	var findings []Finding
	s.Report = func(f Finding) {
		progress.clear()
		if !f.Valid {
			printBadFinding(r.Notes, s, f)
			return
		}
		findings = append(findings, f)
		fmt.Fprintln(out, describeFinding(s, f))
	}
	found, err := s.Run(ctx)
	progress.clear()
	order.Sort(findings, func(a, b Finding) int { return cmp.Compare(a.Unit, b.Unit) })
	const fromManual = "or an address from the manual, such as --input 0"
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("stopped after finding %s", english.Plural(found, "unit", ""))
	case err != nil:
		return err
	case found == 0 && s.URL.Serial():
		return errors.New("no unit answered. Check the power and swap A and B; " +
			"or try a longer --timeout, --stop-bits 2, ascii://, " + fromManual)
	case found == 0:
		return errors.New("no unit answered. Try the other of tcp:// and rtu+tcp://, --units 0,255, a longer --timeout, " +
			fromManual)
	case found == len(s.Units) && found > 10:
		fmt.Fprintln(r.Notes, "every unit id that was tried has answered; one device that ignores the id would do so too")
	default:
		fmt.Fprintln(r.Notes, "found", english.Plural(found, "unit", ""))
	}
	if profile != "" {
		printDevices(r.Out, s, findings, profile)
	}
	return nil
}

// scanProgress redraws one line on a terminal, and elsewhere prints one every few seconds.
type scanProgress struct {
	out              io.Writer
	serial, terminal bool
	shown            time.Time
}

func (p *scanProgress) show(line serialport.Line, unit uint8, done, total int) {
	text := fmt.Sprintf("%3d%%  trying unit %d", 100*done/total, unit)
	if p.serial {
		text += " at " + line.String()
	}
	if p.terminal {
		fmt.Fprint(p.out, "\r\x1b[K", text)
	} else if time.Since(p.shown) > 5*time.Second {
		p.shown = time.Now()
		fmt.Fprintln(p.out, text)
	}
}

func (p *scanProgress) clear() {
	if p.terminal {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}
