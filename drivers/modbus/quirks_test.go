package modbus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/modbus/wire"
	"tidegate/internal/message"
	"tidegate/sim/modbussim"
)

// oddity changes a reply, given as its body, into the frame that a device sends.
type oddity func(f modbussim.Framing, request, body []byte) []byte

func spare(bytes ...byte) oddity {
	return func(f modbussim.Framing, request, body []byte) []byte {
		return f.Frame(request, append(body, bytes...))
	}
}

func around(before, after string) oddity {
	return func(f modbussim.Framing, request, body []byte) []byte {
		return slices.Concat([]byte(before), f.Frame(request, body), []byte(after))
	}
}

func patched(patch func(frame []byte)) oddity {
	return func(f modbussim.Framing, request, body []byte) []byte {
		frame := f.Frame(request, body)
		patch(frame)
		return frame
	}
}

var oddDevices = []struct {
	name     string
	odd      oddity
	settings string
	urls     []string
}{
	{"a spare byte", spare(0x5F), "spare_bytes: 1", everyFraming},
	{"three spare bytes", spare(1, 2, 3), "spare_bytes: 3", everyFraming},
	{"a byte before", around("\xFF", ""), "skip_stray_bytes: true", []string{overTCP}},
	{"zeros before", around("\x00\x00\x00\x00", ""), "skip_stray_bytes: true", []string{overTCP}},
	{"a heartbeat before", around("www.example.com", ""), "skip_stray_bytes: true", []string{overTCP}},
	{"bytes on both sides", around("\x00", "\x12\x34"), "skip_stray_bytes: true", []string{overTCP}},
	{"too long a length", patched(func(f []byte) { f[5]++ }), "ignore_length: true", []string{overTCP}},
	{"too short a length", patched(func(f []byte) { f[5]-- }), "ignore_length: true", []string{overTCP}},
	{"another unit id", patched(func(f []byte) { f[6] = 255 }), "reply_unit: 255", []string{overTCP}},
	{"no transaction id", patched(func(f []byte) { clear(f[:2]) }), "ignore_transaction: true", []string{overTCP}},
	{"registers for a byte count", patched(func(f []byte) {
		if f[7] == 3 {
			f[8] /= 2
		}
	}), "ignore_byte_count: true", []string{overTCP}},
	{"two at once", func(f modbussim.Framing, request, body []byte) []byte {
		return append([]byte{0xFF}, spare(0)(f, request, body)...)
	}, "spare_bytes: 1, skip_stray_bytes: true", []string{overTCP}},
}

// bodyOf takes the unit id and PDU out of a frame.
func bodyOf(f modbussim.Framing, frame []byte) []byte {
	switch f {
	case modbussim.TCP:
		return bytes.Clone(frame[wire.MBAPHeader:])
	case modbussim.RTU:
		return bytes.Clone(frame[:len(frame)-2])
	}
	body, _ := wire.CutASCII(frame)
	return body
}

// advised reads until that fails, and returns the settings that the error names.
func (d *subject) advised() string {
	for range 3 {
		if _, err := d.Read(d.t.Context()); err != nil {
			var settings []string
			for _, match := range regexp.MustCompile("`(\\w+: \\w+)`").FindAllStringSubmatch(err.Error(), -1) {
				settings = append(settings, match[1])
			}
			return strings.Join(settings, ", ")
		}
	}
	return "no error"
}

func TestAnOddDeviceWorksWithTheSettingThatItsErrorNames(t *testing.T) {
	for _, c := range oddDevices {
		t.Run(c.name, func(t *testing.T) {
			onSite(t, func(s *site) {
				s.unit(1, missing(2, 900)).Set(0, 111)
				s.Deliver = func(w io.Writer, request, reply []byte) {
					for _, b := range c.odd(s.Framing, request, bodyOf(s.Framing, reply)) {
						_, _ = w.Write([]byte{b})
						time.Sleep(time.Millisecond)
					}
				}
				if got := s.open("", "a: {holding: 0}").advised(); got != c.settings {
					s.Errorf("the error names %q, want %q", got, c.settings)
				}
				d := s.open(c.settings+", max_gap: 0", "a: {holding: 0, writable: true}, lacking: {holding: 900}")
				d.wantRead("a=111 lacking=bad")
				d.wantWrite("a", "112", nil)
				d.wantRead("a=112 lacking=bad")
			}, c.urls...)
		})
	}
}

func TestNoSettingLetsALateReplyBecomeAValue(t *testing.T) {
	for _, c := range oddDevices {
		t.Run(c.name, func(t *testing.T) {
			onSite(t, func(s *site) {
				u := s.unit(1)
				u.Set(0, 10)
				u.Set(200, 20)
				var mu sync.Mutex
				replies := 0
				s.Deliver = func(w io.Writer, request, reply []byte) {
					mu.Lock()
					replies++
					late := replies%5 == 0
					mu.Unlock()
					if late {
						time.Sleep(1300 * time.Millisecond)
					}
					_, _ = w.Write(c.odd(s.Framing, request, bodyOf(s.Framing, reply)))
				}
				d := s.open(c.settings, "a: {holding: 0}, b: {holding: 200}")
				good := 0
				for range 100 {
					m, err := d.Read(s.Context())
					if err != nil {
						continue
					}
					if got := show(m); got == "a=10 b=20" {
						good++
					} else if got != "a=10 b=bad" && got != "a=bad b=20" {
						s.Fatalf("read %s", got)
					}
				}
				if good < 20 {
					s.Errorf("only %d whole readings of 100", good)
				}
			}, c.urls...)
		})
	}
}

// wideDevice has four bytes at each address from 30 on, holding 2500000 more than the address.
func wideDevice(s *site) (written *[][]byte) {
	written = new([][]byte)
	s.Deliver = func(w io.Writer, request, _ []byte) {
		asked := bodyOf(s.Framing, request)
		address := binary.BigEndian.Uint16(asked[2:])
		count := binary.BigEndian.Uint16(asked[4:])
		body := []byte{asked[0], asked[1], 0}
		for a := address; a < address+count; a++ {
			if a < 30 {
				body = binary.BigEndian.AppendUint16(body, a)
			} else {
				body = binary.BigEndian.AppendUint32(body, 2500000+uint32(a))
			}
		}
		body[2] = byte(len(body) - 3)
		switch asked[1] {
		case wire.WriteRegister:
			body = asked
		case wire.WriteRegisters:
			body = asked[:6]
		}
		if asked[1] > 4 {
			*written = append(*written, asked)
		}
		_, _ = w.Write(s.Framing.Frame(request, body))
	}
	return written
}

func TestRegistersOfFourBytes(t *testing.T) {
	onSite(t, func(s *site) {
		written := wideDevice(s)
		for _, point := range []string{"a: {input: 30}", "a: {input: 30, type: uint32}"} {
			d := s.open("", point)
			for range 4 {
				if got := d.advised(); got != "register_bytes: 4" {
					s.Errorf("the error names %q", got)
				}
			}
			time.Sleep(time.Minute)
		}
		d := s.open("register_bytes: 4", `a: {input: 30}, b: {input: 31, type: int32, scale: 0.1}, last: {input: 100},
  narrow: {input: 29, register_bytes: 2}, set: {holding: 40, writable: true, send: never}`)
		d.wantRead("a=2500030 b=250003.1 last=2500100 narrow=29 set=2500040")
		d.wantWrite("set", "65538", nil)
		const want = "[01 10 00 28 00 01 04 00 01 00 02]"
		if got := fmt.Sprintf("% X", *written); got != want {
			s.Errorf("wrote %s, want %s", got, want)
		}
		if values, err := d.ReadRaw(s.Context(), "input", 30, 1); err != nil || !slices.Equal(values, []uint16{0x26, 0x25BE}) {
			s.Errorf("raw read %X, %v", values, err)
		}
		if err := d.WriteRaw(s.Context(), "holding", 40, []uint16{1}); !errors.Is(err, drivers.ErrInvalidValue) {
			s.Errorf("half a register: %v", err)
		}
		if got := s.open("register_bytes: 4", "a: {input: 1}").advised(); got != "register_bytes: 2" {
			s.Errorf("for a usual register, the error names %q", got)
		}
	}, everyFraming...)
}

func TestFunction6WritesAWholeRegisterOfFourBytes(t *testing.T) {
	onSite(t, func(s *site) {
		written := wideDevice(s)
		s.open("register_bytes: 4, write_with: single", "set: {holding: 40, writable: true}").wantWrite("set", "65538", nil)
		got := fmt.Sprintf("% X", *written)
		want := "[01 06 00 28 00 01 00 02]"
		if got != want {
			s.Errorf("wrote %s, want %s", got, want)
		}
	}, overTCP, overASCII)
}

func TestAnOddReplyToOnePointNamesTheSettingToo(t *testing.T) {
	onSite(t, func(s *site) {
		wideDevice(s)
		m := s.open("max_gap: 0", "a: {input: 1}, b: {input: 30}").wantRead("a=1 b=bad")
		if why := m.Values[1]; why.Kind() != message.Bad || !strings.Contains(why.Text(), "`register_bytes: 4`") {
			s.Errorf("the reason is %v", why)
		}
	}, overTCP, overRTU)
}

func TestADeviceThatCutsReadsShortIsToldItsLimit(t *testing.T) {
	onSite(t, func(s *site) {
		s.Deliver = func(w io.Writer, request, _ []byte) {
			_, _ = w.Write(s.Framing.Frame(request, []byte{1, 3, 6, 0, 1, 0, 2, 0, 3}))
		}
		s.open("", "a: {holding: 0, type: uint64}").
			wantFailure("it has 6 bytes of data, not 8; if the device gives no more at a time, set `max_registers: 3`")
	}, overTCP)
}
