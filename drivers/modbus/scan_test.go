package modbus

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/drivers/serialport"
)

func (s *site) scan(lines ...serialport.Line) (found []string) {
	scan := Scan{
		Link:     Link{Timeout: 100 * time.Millisecond},
		Lines:    lines,
		Table:    Holding,
		Progress: func(serialport.Line, uint8, int, int) {},
	}
	_ = scan.URL.UnmarshalText([]byte(s.url))
	for unit := range uint8(247) {
		scan.Units = append(scan.Units, unit+1)
	}
	scan.Report = func(f Finding) {
		if f.Valid {
			found = append(found, fmt.Sprint(f.Unit, " ", f.Line, " ", f.SunSpec))
		}
	}
	if _, err := scan.run(s.Context(), &bus{dial: s.bus.dial}); err != nil {
		s.Error(err)
	}
	if sent := s.writes(); len(sent) > 0 {
		s.Errorf("the scan wrote: %v", sent)
	}
	return found
}

func TestScanFindsUnitsAndTheirLineSettings(t *testing.T) {
	onSite(t, func(s *site) {
		right := serialport.Line{Baud: 19200, Parity: "even"}
		var matched atomic.Bool
		s.bus.dial = func(ctx context.Context, l *Link) (conn, error) {
			matched.Store(l.Line == right)
			return s.dial(ctx, l)
		}
		s.Deliver = func(w io.Writer, _, reply []byte) {
			if reply != nil && !matched.Load() {
				reply = []byte{0xFE, 0x80, 0x00, 0xF8}
			}
			_, _ = w.Write(reply)
		}
		s.unit(3, missing(2, 0))
		s.unit(126).Set(40000, 0x5375, 0x6E53, 1, 2, 0, 0, 103, 1, 0, 0xFFFF)
		want := []string{"3 19200 8E1 []", "126 19200 8E1 [{1 40002 2} {103 40006 1}]"}
		if got := s.scan(serialport.Line{}, right, serialport.Line{Baud: 38400}); !slices.Equal(got, want) {
			s.Errorf("found %q, want %q", got, want)
		}
	}, overRTU)
}

func TestScanBehindAConverterFindsSlowUnitsAndNoPhantoms(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1, func(byte, uint16, uint16) byte { return 11 })
		s.unit(20, func(byte, uint16, uint16) byte {
			time.Sleep(150 * time.Millisecond)
			return 0
		})
		s.unit(30)
		got := s.scan()
		want := []string{"20 9600 8N1 []", "30 9600 8N1 []"}
		if !slices.Equal(got, want) {
			s.Errorf("found %q, want %q", got, want)
		}
	}, overTCP, overRaw)
}

func TestScanProgressCountsOnlyTheTriesThatAreMade(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1)
		var shown []string
		scan := Scan{
			Link:   Link{Timeout: 100 * time.Millisecond},
			Lines:  []serialport.Line{{Baud: 9600}, {Baud: 19200}, {Baud: 38400}},
			Units:  []uint8{1, 2, 20, 21},
			Table:  Holding,
			Report: func(Finding) {},
			Progress: func(line serialport.Line, unit uint8, done, total int) {
				shown = append(shown, fmt.Sprintf("%d at %d: %d/%d", unit, line.Baud, done, total))
			},
		}
		_ = scan.URL.UnmarshalText([]byte(s.url))
		if _, err := scan.run(s.Context(), &bus{dial: s.bus.dial}); err != nil {
			s.Error(err)
		}
		want := []string{
			"1 at 9600: 1/12",
			"2 at 9600: 2/6",
			"2 at 19200: 3/6",
			"2 at 38400: 4/6",
			"20 at 9600: 5/6",
			"21 at 9600: 6/6",
		}
		if !slices.Equal(shown, want) {
			s.Errorf("showed %q, want %q", shown, want)
		}
	}, overRTU)
}
