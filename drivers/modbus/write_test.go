package modbus

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
	"tidegate/sim/modbussim"
)

func (s *site) writes() []seen {
	return slices.DeleteFunc(s.drain(), func(r seen) bool { return r.function <= 4 })
}

func TestWritesAreTheInverseOfReads(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1)
		u.Set(10, 0xF0F0, 0xAB00)
		u.Set(21, 0xFFFE)
		u.SetBit(6, true)
		d := s.open("order: CDAB", `
  t: {holding: 0, type: int16, scale: 0.1, writable: true}, f: {holding: 1, type: float32, writable: true},
  s: {holding: 3, type: string, length: 5, writable: true},
  bit: {holding: 10, bit: 0, writable: true}, field: {holding: 10, bit: 4, bits: 4, writable: true},
  half: {holding: 11, type: int8, byte: low, writable: true},
  pct: {holding: 20, exponent_from: sf, writable: true}, sf: {holding: 21, type: int16},
  coil: {coil: 1, writable: true}, list: {coil: 5, bit_list: [2, 0], writable: true}`)
		for _, w := range []struct{ point, value string }{
			{"t", "-21.5"},
			{"f", "21.5"},
			{"s", `"abc"`},
			{"bit", "true"},
			{"field", "5"},
			{"half", "-2"},
			{"pct", "12.34"},
			{"coil", "1"},
			{"list", "[true,false]"},
		} {
			d.wantWrite(w.point, w.value, nil)
		}
		d.wantRead("t=-21.5 f=21.5 s=abc bit=true field=5 half=-2 pct=12.34 sf=-2 coil=true list=[true,false]")
		for address, want := range map[uint16]uint16{
			0:  0xFF29,
			1:  0,
			2:  0x41AC,
			3:  0x6162,
			4:  0x6300,
			10: 0xF051,
			11: 0xABFE,
			20: 1234,
		} {
			if u.Get(address) != want {
				s.Errorf("register %d is %04X, want %04X", address, u.Get(address), want)
			}
		}
		if !u.Bit(6) || !u.Bit(7) {
			s.Error("the list changed a coil that is not in it, or missed one that is")
		}
		s.drain()
		for _, w := range []struct{ point, value string }{
			{"t", "3276.8"},
			{"t", "1.25"},
			{"t", `"1"`},
			{"field", "16"},
			{"half", "128"},
			{"pct", "-1"},
			{"coil", "2"},
			{"s", `"abcdef"`},
			{"list", "[true]"},
		} {
			d.wantWrite(w.point, w.value, drivers.ErrInvalidValue)
		}
		d.wantWrite("sf", "1", drivers.ErrNotWritable)
		if sent := s.writes(); len(sent) > 0 {
			s.Errorf("refused values were sent: %v", sent)
		}
	}, everyFraming...)
}

func TestWriteFunctionIsSelectable(t *testing.T) {
	for with, want := range map[string]string{
		"auto": "function 6 at 0 count 7; function 16 at 1 count 2; function 5 at 0 count 65280; function 16 at 5 count 1",
		"single": "function 6 at 0 count 7; function 6 at 1 count 1; function 6 at 2 count 2; function 5 at 0 count 65280; " +
			"function 16 at 5 count 1",
		"multiple": "function 16 at 0 count 1; function 16 at 1 count 2; function 15 at 0 count 1; function 16 at 5 count 1",
	} {
		onSite(t, func(s *site) {
			s.unit(1)
			d := s.open("write_with: "+with, `a: {holding: 0, writable: true}, b: {holding: 1, type: uint32, writable: true},
  c: {coil: 0, writable: true}, own: {holding: 5, writable: true, write_with: multiple}`)
			d.wantWrite("a", "7", nil)
			d.wantWrite("b", "65538", nil)
			d.wantWrite("c", "true", nil)
			d.wantWrite("own", "1", nil)
			s.wantRequests(want)
		}, overTCP)
	}
}

func TestWriteSaysWhatBecameOfItAndIsSentOnce(t *testing.T) {
	for code, want := range map[byte]error{
		1:                drivers.ErrRefused,
		2:                drivers.ErrRefused,
		6:                drivers.ErrRefused,
		10:               drivers.ErrRefused,
		4:                drivers.ErrOutcomeUnknown,
		5:                drivers.ErrOutcomeUnknown,
		11:               drivers.ErrOutcomeUnknown,
		modbussim.Ignore: drivers.ErrOutcomeUnknown,
	} {
		onSite(t, func(s *site) {
			s.unit(1, missing(code, 0))
			s.open("retries: 3", "a: {holding: 0, type: uint32, writable: true}").wantWrite("a", "1", want)
			time.Sleep(time.Minute)
			s.wantRequests("function 16 at 0 count 2")
		}, overTCP, overRTU)
	}
}

func TestHalfAWriteIsUnknown(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1, func(_ byte, address, _ uint16) byte { return byte(2 * address) })
		s.open("write_with: single", "a: {holding: 0, type: uint32, writable: true}").
			wantWrite("a", "1", drivers.ErrOutcomeUnknown)
	}, overTCP)
}

func TestFailedReadBeforeAWriteSendsNothing(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1, func(function byte, _, _ uint16) byte {
			if function == 3 {
				return 2
			}
			return 0
		})
		s.open("", "a: {holding: 0, bit: 1, writable: true}").wantWrite("a", "true", errNotSent)
		if u.Writes() != 0 {
			s.Error("the other bits were overwritten")
		}
	}, overTCP)
}

func TestExpiredWriteIsNotSent(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1)
		d := s.open("settle: 5s", "a: {holding: 0, writable: true}")
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		// The command layer takes only the bare error as "expired".
		if err := d.Write(ctx, "a", message.IntValue(1)); !errors.Is(err, context.DeadlineExceeded) || errors.Unwrap(err) != nil {
			s.Errorf("write: %v", err)
		}
		time.Sleep(time.Minute)
		if u.Writes() != 0 {
			s.Error("it was sent")
		}
	}, overTCP, overRTU)
}

func TestWriteAfterTheDeviceHungUpGoesOnANewConnection(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1)
		d := s.open("", "a: {holding: 0, writable: true}")
		d.wantRead("a=0")
		s.hangUp(false)
		d.wantWrite("a", "5", nil)
		s.hangUp(false)
		d.wantRead("a=5")
	}, overTCP, overRaw)
}

func TestEchoIsNeverAConfirmation(t *testing.T) {
	for _, settings := range []string{"", "echo: true"} {
		onSite(t, func(s *site) {
			s.Deliver = func(w io.Writer, request, reply []byte) { _, _ = w.Write(slices.Concat(request, reply)) }
			s.unit(1, func(function byte, address, _ uint16) byte {
				if function > 4 {
					return []byte{0, modbussim.Ignore, 3}[address]
				}
				return 0
			})
			d := s.open(settings,
				"taken: {holding: 0, writable: true}, ignored: {holding: 1, writable: true}, refused: {holding: 2, "+
					"writable: true}")
			d.wantWrite("ignored", "1", drivers.ErrOutcomeUnknown)
			d.wantWrite("refused", "1", drivers.ErrRefused)
			d.wantWrite("taken", "1", nil)
			d.wantRead("taken=1 ignored=0 refused=0")
			s.open("unit: 9, "+settings, "a: {holding: 0, writable: true}").wantWrite("a", "1", drivers.ErrOutcomeUnknown)
		}, overRTU, overASCII, overRaw)
	}
}

func TestLateConfirmationDoesNotConfirmTheNextWrite(t *testing.T) {
	onSite(t, func(s *site) {
		writes := 0
		s.unit(1, func(function byte, _, _ uint16) byte {
			if function <= 4 {
				return 0
			}
			writes++
			if writes == 1 {
				time.Sleep(1500 * time.Millisecond)
				return 0
			}
			return 3
		})
		d := s.open("", "a: {holding: 0, type: uint32, writable: true}")
		d.wantWrite("a", "1", drivers.ErrOutcomeUnknown)
		d.wantWrite("a", "2", drivers.ErrRefused)
	}, overRTU, overASCII)
}

func TestSkipUnchangedSparesTheFlash(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1)
		d := s.open("",
			"a: {holding: 0, writable: true, skip_unchanged: true}, c: {coil: 0, writable: true, skip_unchanged: true}, "+
				"reset: {holding: 1, writable: true}")
		for range 3 {
			d.wantWrite("a", "5", nil)
			d.wantWrite("c", "true", nil)
			d.wantWrite("reset", "1", nil)
		}
		if u.Writes() != 5 {
			s.Errorf("%d writes, want 1 + 1 + 3", u.Writes())
		}
	}, overTCP)
}

func TestRenewalRepeatsTheLastWriteAndIsNeverReplayed(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1)
		d := s.open("", "limit: {holding: 0, writable: true, renew: 10s}, plain: {holding: 1, writable: true}")
		d.start()
		time.Sleep(time.Minute)
		d.wantWrite("plain", "1", nil)
		d.wantWrite("limit", "50", nil)
		d.wantWrite("limit", "60", nil)
		time.Sleep(95 * time.Second)
		sent := s.writes()[2:]
		for i, w := range sent[1:] {
			if w.address != 0 || w.count != 60 || w.at.Sub(sent[i].at) > 10*time.Second {
				s.Errorf("renewal %v after %v", w, w.at.Sub(sent[i].at))
			}
		}
		if len(sent) < 10 || len(sent) > 12 {
			s.Errorf("%d writes in 95 s", len(sent))
		}
		u.Silence(true) // a hiccup between two renewals
		time.Sleep(1500 * time.Millisecond)
		u.Silence(false)
		time.Sleep(time.Minute)
		if len(s.writes()) < 6 {
			s.Error("one failed poll ended the renewals")
		}
		u.Silence(true)
		time.Sleep(time.Minute)
		u.Silence(false)
		s.drain()
		if len(d.taken("renewal_stopped")) != 1 {
			s.Error("the end of the renewals was not reported once")
		}
		time.Sleep(time.Minute)
		d.wantWrite("limit", "70", nil)
		if err := d.WriteRaw(s.Context(), "holding", 0, []uint16{0}); err != nil {
			s.Error(err)
		}
		time.Sleep(time.Minute)
		if len(s.writes()) != 2 {
			s.Error("a write was renewed after an outage, or over a raw write")
		}
	}, overTCP)
}

func TestRawAccess(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1)
		d := s.open("", "a: {holding: 0}")
		for table, values := range map[string][]uint16{"holding": {1, 0xFFFF, 3}, "coil": {1, 0, 0, 1, 1, 0, 1, 0, 1}} {
			err := d.WriteRaw(s.Context(), table, 65000, values)
			if got, errRead := d.ReadRaw(s.Context(), table, 65000, uint16(len(values))); !slices.Equal(got, values) {
				s.Errorf("%s: %v, %v, %v", table, got, err, errRead)
			}
		}
		s.drain()
		_, tooMany := d.ReadRaw(s.Context(), "input", 0, 126)
		for i, err := range []error{
			tooMany, d.WriteRaw(s.Context(), "coil", 0, []uint16{2}), d.WriteRaw(s.Context(), "input", 0, []uint16{1}),
			d.WriteRaw(s.Context(), "holding", 65535, []uint16{1, 2}), d.WriteRaw(s.Context(), "holding", 0, make([]uint16, 124)),
		} {
			if err == nil {
				s.Errorf("case %d was accepted", i)
			}
		}
		s.wantRequests("")
	}, everyFraming...)
}

func TestARenewalIsNeverLateWhereverTheWriteFellBetweenPolls(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1)
		d := s.open("", "limit: {holding: 0, writable: true, renew: 5s}")
		d.start()
		for range 20 {
			d.wantWrite("limit", "50", nil)
			time.Sleep(7050 * time.Millisecond)
			if sent := s.writes(); len(sent) != 2 || sent[1].at.Sub(sent[0].at) > 5*time.Second {
				s.Fatalf("the writes were %v, over %v", sent, sent[len(sent)-1].at.Sub(sent[0].at))
			}
		}
	}, overTCP)
}
