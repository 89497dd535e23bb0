//go:build !slim

package mbus

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"tidegate/drivers"
	"tidegate/drivers/mbus/telegram"
	"tidegate/drivers/modbus"
)

var scanner = drivers.Scanner{
	Schemes: []string{"mbus", "mbus+tcp"},
	Summary: "Find M-Bus meters by primary and secondary address",
	Example: `  tidegate scan mbus:///dev/ttyUSB0
  tidegate scan mbus+tcp://192.0.2.25:10001 --by primary --addresses 0-20`,
	Flags: scanFlags,
}

func scanFlags(flags *pflag.FlagSet) drivers.ScanFunc {
	baud := flags.Int("baud", defaultBaud, "speed of the bus")
	parity := flags.String("parity", "even", "parity of a serial port: even or none")
	by := flags.String("by", "both", "kind of address to search by: primary, secondary or both")
	list := flags.String("addresses", "0-250", "primary addresses to try, such as 0-10,100")
	timeout := flags.Duration("timeout", 300*time.Millisecond, "wait for each reply, on top of its time on the wire")
	return func(ctx context.Context, r drivers.ScanRequest) error {
		addresses, err := modbus.ParseUnits(*list)
		switch {
		case err != nil || slices.Max(addresses) > highestAddress:
			return errors.New("--addresses takes numbers from 0 to 250 or ranges of them, such as 0-10,100")
		case !slices.Contains([]string{"primary", "secondary", "both"}, *by):
			return errors.New("--by is primary, secondary or both")
		case *baud < 300 || *baud > 38400:
			return errors.New("--baud is from 300 to 38400")
		case *parity != "even" && *parity != "none":
			return errors.New("--parity is even or none")
		case *timeout <= 0:
			return errors.New("--timeout must be above 0")
		case *by == "secondary":
			addresses = nil
		}
		at, err := parseEndpoint(r.URL, *baud, *parity)
		if err != nil {
			return errors.New("expected a URL such as mbus:///dev/ttyUSB0 or mbus+tcp://192.0.2.25:10001")
		}
		b := newBus(at, r.Trace)
		defer b.Close()
		return newScan(b, *timeout, r).run(ctx, addresses, *by != "primary")
	}
}

// scan prints each meter once, as it is found.
type scan struct {
	master
	drivers.ScanRequest
	found      []telegram.Identity
	unresolved int // whole ids at which the replies were still damaged
}

func newScan(b *bus, timeout time.Duration, r drivers.ScanRequest) *scan {
	return &scan{
		master:      master{bus: b, timeout: timeout, retries: 1, progress: func() {}, reject: func(error) {}},
		ScanRequest: r,
	}
}

func (s *scan) run(ctx context.Context, addresses []uint8, secondary bool) error {
	err := s.bus.hold(ctx, s.progress, func() error {
		if err := s.tryPrimaries(ctx, addresses); err != nil || !secondary {
			return err
		}
		fmt.Fprintln(s.Notes, "searching by secondary address")
		return s.search(ctx, "")
	})
	count := english.Plural(len(s.found), "meter", "")
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("stopped after finding %s", count)
	case err != nil:
		return err
	case len(s.found) == 0:
		return errors.New("no meter answered. Check the bus's power, or try --baud 300, --baud 9600 or a longer --timeout")
	}
	fmt.Fprintln(s.Notes, "found", count)
	return nil
}

func (s *scan) tryPrimaries(ctx context.Context, addresses []uint8) error {
	for i, address := range addresses {
		if i%25 == 0 {
			fmt.Fprintf(s.Notes, "trying addresses %d to %d\n", address, addresses[min(i+24, len(addresses)-1)])
		}
		t, err := s.probe(ctx, meter{address: address}, telegram.Reset(address))
		switch {
		case err == nil:
			s.print(fmt.Sprint("address: ", address), t)
		case errors.Is(err, errGarbled):
			fmt.Fprintf(s.Notes, "address %d: no clear reply; several meters may share it\n", address)
		case !errors.Is(err, errSilent):
			return err
		}
	}
	return nil
}

// probe returns the header of the one meter that answers. It gives errSilent if none does, and errGarbled if several may.
func (s *scan) probe(ctx context.Context, m meter, greeting []byte) (t telegram.Telegram, _ error) {
	err := s.exchange(ctx, greeting, nil)
	if errors.Is(err, errGarbled) { // noise does not come twice, and a collision does
		err = s.exchange(ctx, greeting, nil)
	}
	if err != nil && !errors.Is(err, errGarbled) {
		return t, err
	}
	err = s.ask(ctx, telegram.Request(m.address, 0), func(frame []byte) bool {
		t, _ = telegram.Decode(frame) // a meter whose records cannot be read is found all the same
		return m.sent(t)
	})
	if errors.Is(err, errSilent) {
		err = errGarbled
	}
	return t, err
}

// search finds the meters whose id begins with prefix. Where several answer, it tries each next digit.
func (s *scan) search(ctx context.Context, prefix string) error {
	const idDigits, mostUnresolved = 8, 5
	pattern, _ := telegram.ParseIdentity(prefix + strings.Repeat("F", idDigits-len(prefix)))
	t, err := s.probe(ctx, bySecondary(pattern), telegram.Select(pattern))
	if err == nil && !slices.Contains(s.found, t.Identity) {
		// Replies that collide can pass the checksum, as those of a meter that does not exist.
		if err = s.ask(ctx, telegram.Select(t.Identity), nil); err == nil {
			s.print(fmt.Sprintf("secondary: %q", t.Identity), t)
		} else if unanswered(err) {
			err = errGarbled
		}
	}
	switch {
	case err == nil, errors.Is(err, errSilent):
		return nil
	case !errors.Is(err, errGarbled):
		return err
	case len(prefix) == idDigits && s.unresolved == mostUnresolved:
		return errors.New("the bus is too noisy to search; check --baud and the wiring")
	case len(prefix) == idDigits:
		s.unresolved++
		fmt.Fprintf(s.Notes, "id %s: no clear reply; several meters may share it\n", prefix)
		return nil
	}
	for _, digit := range "0123456789ABCDE" { // a few makers put letters in ids
		if err := s.search(ctx, prefix+string(digit)); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) print(address string, t telegram.Telegram) {
	s.found = append(s.found, t.Identity)
	if s.bus.line.Baud != defaultBaud {
		address += fmt.Sprint(", baud: ", s.bus.line.Baud)
	}
	if s.bus.line.Parity != "even" {
		address += ", parity: " + s.bus.line.Parity
	}
	what := strings.TrimSpace(t.Identity.Manufacturer() + " " + t.Identity.Medium())
	fmt.Fprintf(s.Out, "mbus: {url: %q, %s}  # %s, address %d, secondary %v\n", s.bus.url(), address, what, t.Address, t.Identity)
}
