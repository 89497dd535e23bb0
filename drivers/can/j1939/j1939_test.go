package j1939

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestIDs(t *testing.T) {
	for id, want := range map[uint32]Header{
		0x0CF00400: {Priority: 3, PGN: 61444, Source: 0, Destination: Everyone},
		0x18EF2A05: {Priority: 6, PGN: 0xEF00, Source: 5, Destination: 0x2A},
		0x09F80103: {Priority: 2, PGN: 129025, Source: 3, Destination: Everyone},
	} {
		if got := Split(id); got != want || got.ID() != id {
			t.Errorf("%X is %+v, and back %X", id, got, got.ID())
		}
	}
}

func TestMarks(t *testing.T) {
	for _, c := range []struct {
		raw  uint64
		bits int
		want Mark
	}{
		{1, 1, Valid}, {1, 2, Valid}, {2, 2, Error}, {3, 2, NotAvailable}, {13, 4, Valid}, {15, 4, NotAvailable},
		{250, 8, Valid}, {251, 8, Reserved}, {0x3FE, 10, Error}, {0xFAFF, 16, Valid}, {0xFE00, 16, Error},
		{0xFF00, 16, NotAvailable}, {0xFAFFFFFF, 32, Valid}, {1<<64 - 1, 64, NotAvailable},
	} {
		if got := MarkOf(c.raw, c.bits); got != c.want {
			t.Errorf("%#x in %d bits is %d, want %d", c.raw, c.bits, got, c.want)
		}
	}
}

func TestLongMessages(t *testing.T) {
	const (
		announce = "1CECFF00#20090002FFCAFE00 "
		first    = "1CEBFF00#0101020304050607 "
		second   = "1CEBFF00#020809FFFFFFFFFF "
		whole    = "010203040506070809"
		request  = "1CEC0500#10090002FFCAFE00 1CEC0005#110201FFFFCAFE00 1CEB0500#0101020304050607 "
	)
	for frames, want := range map[string]string{
		announce + first + second:                                whole,
		announce + first + first + second + second:               whole,
		announce + "700ms " + first + "700ms " + second:          whole,
		announce + first + "1CEBFF01#02AAAAFFFFFFFFFF " + second: whole,
		request + "1s 1CEB0500#020809FFFFFFFFFF":                 whole,
		request + "1CEC0005#FF01FFFFFFCAFE00 1CEB0500#020809":    "the transfer was aborted",
		announce + second + first:                                "packet 2 came in place of packet 1",
		announce + first + "800ms " + second:                     "a packet came too late",
		announce + first + "1CEBFF00#0208":                       "a packet was too short",
		announce + first + "1CECFF00#20090002FF00FF00 " + second: "its last packets did not come",
		"1CECFF00#20090003FFCAFE00 " + first + second:            "its size does not match its number of packets",
		first + second: "",
	} {
		a := Assembler{Wanted: func(h Header) bool { return h.PGN == DM1 }}
		var now time.Time
		var got string
		for text := range strings.FieldsSeq(frames) {
			if pause, err := time.ParseDuration(text); err == nil {
				now = now.Add(pause)
				continue
			}
			id, _ := strconv.ParseUint(text[:8], 16, 32)
			data, _ := hex.DecodeString(text[9:])
			m, err := a.Take(Split(uint32(id)), data, now)
			if m != nil {
				got += hex.EncodeToString(m.Data)
			}
			if err != nil {
				got += strings.TrimPrefix(err.Error(), "PGN 65226 from source 0 was discarded: ")
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", frames, got, want)
		}
	}
}

func TestDM1(t *testing.T) {
	for text, want := range map[string]string{
		"00FF00000000FFFF":       "{{false false false false} []}",
		"FFFFFFFFFFFFFFFF":       "{{false false false false} []}",
		"44FFB804030AFFFF":       "{{true false true false} [1208/3]}",
		"10FF00F0E5016E000001":   "{{false true false false} [110/0 520192/5]}",
		"01FF00970381FFFF":       "{{false false false true} [0x009703/3]}",
		"00FF6E00":               "a DM1 of 4 bytes is too short",
		"00FF6E0000016400010164": "a DM1 of 11 bytes ends in the middle of a fault",
	} {
		data, _ := hex.DecodeString(text)
		diagnosis, err := ParseDM1(data)
		got := fmt.Sprint(diagnosis)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

// Each frame of the input is a byte for its kind and length, one for its source, and eight of data.
func FuzzLongMessages(f *testing.F) {
	seed, _ := hex.DecodeString("1000200A0002FFCAFE00" + "11000104FF6E00000264" + "110002000103FFFFFFFF")
	f.Add(seed)
	f.Fuzz(func(t *testing.T, input []byte) {
		a := Assembler{Wanted: func(Header) bool { return true }}
		for frame := range slices.Chunk(input[:len(input)/10*10], 10) {
			h := Header{PGN: Announcement - PGN(frame[0]&1)<<8, Source: frame[1], Destination: Everyone}
			m, _ := a.Take(h, frame[2:2+min(frame[0]>>1, 8)], time.Time{})
			if len(a.sessions) > maxSessions || m != nil && len(m.Data) > 255*packetBytes {
				t.Fatalf("%d sessions, and %+v", len(a.sessions), m)
			}
		}
	})
}

func FuzzDM1(f *testing.F) {
	f.Add([]byte("\x10\xFF\x00\xF0\xE5\x01\x6E\x00\x00\x01"))
	f.Fuzz(func(t *testing.T, data []byte) {
		diagnosis, _ := ParseDM1(data)
		for _, fault := range diagnosis.Faults {
			if !diagnosis.Has(fault.Code) {
				t.Errorf("%v is not found in %v", fault, diagnosis)
			}
		}
	})
}
