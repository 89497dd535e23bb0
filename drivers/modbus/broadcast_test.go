package modbus

import (
	"errors"
	"io"
	"testing"

	"tidegate/drivers"
	"tidegate/sim/modbussim"
)

// broadcastLine has a unit 0 that, like the units of a serial line, carries out writes and answers nothing.
func broadcastLine(s *site) *modbussim.Device {
	everyone := s.unit(0)
	everyone.Silence(true)
	return everyone
}

func TestAWriteToUnit0IsNotBroadcastUnasked(t *testing.T) {
	onSite(t, func(s *site) {
		everyone := broadcastLine(s)
		want := drivers.ErrNotWritable
		if s.Framing == modbussim.TCP {
			want = errNotSent
		}
		d := s.open("unit: 0",
			"one: {holding: 0, writable: true}, two: {holding: 2, type: uint32, writable: true}, c: {coil: 0, writable: true}")
		for _, point := range []string{"one", "two", "c"} {
			d.wantWrite(point, "1", want)
		}
		if err := d.WriteRaw(s.Context(), "holding", 0, []uint16{1, 2}); !errors.Is(outcome(err), want) {
			s.Errorf("raw write: %v", err)
		}
		if everyone.Writes() != 0 {
			s.Errorf("%d writes went out", everyone.Writes())
		}
	}, overTCP, "udp://converter", overRaw, "rtu+udp://converter", "ascii+tcp://converter", "ascii+udp://converter")
}

func TestAConverterThatRefusesReadsOfUnit0GetsNoWrite(t *testing.T) {
	for _, code := range []byte{1, 2, 10, 11} {
		onSite(t, func(s *site) {
			everyone := s.unit(0, func(function byte, _, _ uint16) byte {
				if function <= 4 {
					return code
				}
				return 0
			})
			s.open("unit: 0", "a: {holding: 0, writable: true}").wantWrite("a", "1", errNotSent)
			if everyone.Writes() != 0 {
				s.Errorf("exception %d let a write go out", code)
			}
		}, overTCP)
	}
}

func TestADeviceThatAnswersAsUnit0OnTCPCanBeWritten(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(0)
		s.open("unit: 0", "a: {holding: 0, writable: true}").wantWrite("a", "1", nil)
		s.open("unit: 0, baud: 9600", "a: {holding: 0, writable: true}").wantWrite("a", "1", drivers.ErrNotWritable)
	}, overTCP)
}

func TestABroadcastThatIsAskedForIsSentOnceAndNeverConfirmed(t *testing.T) {
	onSite(t, func(s *site) {
		everyone := broadcastLine(s)
		s.unit(1).Set(0, 7)
		s.Deliver = func(w io.Writer, request, reply []byte) {
			if reply == nil {
				reply = request // as an adapter echoes it
			}
			_, _ = w.Write(reply)
		}
		d := s.open("unit: 0, broadcast: true", "a: {holding: 0, writable: true, send: never}")
		d.wantWrite("a", "1", drivers.ErrOutcomeUnknown)
		d.wantWrite("a", "2", drivers.ErrOutcomeUnknown)
		if everyone.Writes() != 2 || everyone.Get(0) != 2 {
			s.Errorf("%d writes left %d", everyone.Writes(), everyone.Get(0))
		}
		s.open("", "a: {holding: 0}").wantRead("a=7")
	}, everyFraming...)
}
