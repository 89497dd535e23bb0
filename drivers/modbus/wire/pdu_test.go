package wire

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
)

func TestRequestsAreCheckedAsTheStandardSays(t *testing.T) {
	coils := func(count, size int) []byte {
		return append([]byte{1, 15, 0, 0, byte(count >> 8), byte(count), byte(size)}, make([]byte, size)...)
	}
	for _, c := range []struct {
		name string
		body []byte
		want Exception
	}{
		{"125 registers", []byte{1, 3, 0, 0, 0, 125}, 0},
		{"126 registers", []byte{1, 3, 0, 0, 0, 126}, IllegalValue},
		{"no registers", []byte{1, 4, 0, 0, 0, 0}, IllegalValue},
		{"2000 coils", []byte{1, 1, 0, 0, 0x07, 0xD0}, 0},
		{"2001 inputs", []byte{1, 2, 0, 0, 0x07, 0xD1}, IllegalValue},
		{"the last address", []byte{1, 3, 0xFF, 0xFF, 0, 1}, 0},
		{"past the last address", []byte{1, 3, 0xFF, 0xFF, 0, 2}, IllegalAddress},
		{"the count before the address", []byte{1, 3, 0xFF, 0xFF, 0, 200}, IllegalValue},
		{"a coil that is neither on nor off", []byte{1, 5, 0, 0, 0, 1}, IllegalValue},
		{"1968 coils written", coils(1968, 246), 0},
		{"1969 coils written", coils(1969, 247), IllegalValue},
		{"too few bytes for the coils", coils(9, 1), IllegalValue},
		{"too few bytes for the registers", []byte{1, 16, 0, 0, 0, 2, 2, 0, 7}, IllegalValue},
		{"a short read", []byte{1, 3, 0}, IllegalValue},
		{"a write with no data", []byte{1, 16}, IllegalValue},
		{"report server id", []byte{1, 17}, IllegalFunction},
	} {
		if _, got := ParseRequest(c.body); got != c.want {
			t.Errorf("%s: exception %d, want %d", c.name, got, c.want)
		}
	}
}

func TestCoilsAreWrittenAsInTheStandardsExample(t *testing.T) {
	r, invalid := ParseRequest([]byte{1, 15, 0, 0x13, 0, 10, 2, 0xCD, 0x01})
	if invalid != 0 || r.Address != 19 || !slices.Equal(r.Values, []uint16{1, 0, 1, 1, 0, 0, 1, 1, 1, 0}) {
		t.Errorf("got %+v, exception %d", r, invalid)
	}
}

// FuzzRequest checks that a request which a server would carry out is within the limits, and is what its bytes say.
func FuzzRequest(f *testing.F) {
	for _, body := range [][]byte{
		{1, 3, 0, 0, 0, 2},
		{1, 5, 0, 1, 0xFF, 0},
		{1, 15, 0, 0, 0, 3, 1, 5},
		{1, 16, 0, 0, 0, 1, 2, 0, 7},
	} {
		f.Add(AppendMBAP(nil, 1, body))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		body, size := CutMBAP(frame, ShortestRequest)
		if body == nil {
			return
		}
		if again := AppendMBAP(nil, Transaction(frame), body); !bytes.Equal(again, frame[:size]) {
			t.Fatalf("% X was taken for % X", frame, again)
		}
		r, invalid := ParseRequest(body)
		switch {
		case invalid != 0:
		case r.Address != int(binary.BigEndian.Uint16(body[2:])), r.Count < 1, r.Count > MaxReadBits, r.Address+r.Count > 1<<16,
			r.Writes() && len(r.Values) != r.Count,
			r.Function == WriteRegisters && !bytes.Equal(PackWords(r.Values), body[7:]):
			t.Fatalf("% X gave %+v", body, r)
		}
	})
}
