package modbus

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"

	"tidegate/drivers/modbus/wire"
	"tidegate/sim/modbussim"
)

func TestAnASCIIFrameMatchesTheStandard(t *testing.T) {
	r := request{unit: 17, function: 3, address: 107, count: 3}
	if got := string(ascii.appendFrame(nil, r.appendBody(nil), 0)); got != ":1103006B00037E\r\n" {
		t.Errorf("ASCII frame %q", got)
	}
}

// fuzzCut checks that whatever is taken for a frame is, by the simulator's own encoder, exactly one.
func fuzzCut(f *testing.F, framing modbussim.Framing, cut func([]byte) ([]byte, int)) {
	for _, body := range [][]byte{{1, 3, 2, 0, 7}, {1, 0x83, 2}, {1, 16, 0, 1, 0, 2}} {
		frame := framing.Frame([]byte{0, 1}, body)
		f.Add(frame)
		f.Add(append(frame[:4:4], frame...))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if len(b) == 0 {
			return
		}
		body, size := cut(b)
		if size > len(b) || size == 0 && (body != nil || len(b) >= wire.MaxASCIIFrame) {
			t.Fatalf("size %d of %d bytes", size, len(b))
		}
		if body == nil {
			return
		}
		got := b[:size]
		want := framing.Frame(b, body)
		if framing == modbussim.ASCII {
			got = bytes.ToUpper(bytes.TrimRight(got, "\r\n"))
			want = bytes.TrimRight(want, "\r\n")
		}
		if len(body) < 3 || !bytes.Equal(got, want) {
			t.Fatalf("% X was taken for % X", got, want)
		}
	})
}

func FuzzMBAP(f *testing.F)  { fuzzCut(f, modbussim.TCP, cutMBAP) }
func FuzzRTU(f *testing.F)   { fuzzCut(f, modbussim.RTU, wire.CutRTUReply) }
func FuzzASCII(f *testing.F) { fuzzCut(f, modbussim.ASCII, wire.CutASCII) }

// FuzzExchange answers a read with any bytes, in two pieces. A value may come only from a whole reply among them.
func FuzzExchange(f *testing.F) {
	for i, framing := range []modbussim.Framing{modbussim.TCP, modbussim.RTU, modbussim.ASCII} {
		f.Add(uint8(i), uint8(3), framing.Frame([]byte{0, 1}, []byte{1, 3, 2, 0, 7}))
		f.Add(uint8(i), uint8(0), bytes.Repeat([]byte(":01"), 600))
	}
	f.Fuzz(func(t *testing.T, which, split uint8, reply []byte) {
		synctest.Test(t, func(t *testing.T) {
			s := newSite(t, everyFraming[int(which)%len(everyFraming)])
			s.Deliver = func(w io.Writer, _, _ []byte) {
				at := min(int(split), len(reply))
				_, _ = w.Write(reply[:at])
				synctest.Wait()
				_, _ = w.Write(reply[at:])
			}
			values, err := s.open("retries: 0", "a: {holding: 0}").ReadRaw(t.Context(), "holding", 0, 1)
			if whole := s.Framing.Frame([]byte{0, 1}, []byte{1, 3, 2, 0, 7}); err != nil && bytes.Equal(reply, whole) {
				t.Fatalf("a good reply, split at %d, was refused: %v", split, err)
			} else if err != nil {
				return
			}
			want := s.Framing.Frame([]byte{0, 1}, []byte{1, 3, 2, byte(values[0] >> 8), byte(values[0])})
			if s.Framing == modbussim.ASCII {
				reply = bytes.ToUpper(reply)
				want = bytes.TrimSpace(want)
			}
			// A retry after "busy" has a later transaction id.
			if s.Framing == modbussim.TCP {
				want = want[2:]
			}
			if !bytes.Contains(reply, want) {
				t.Fatalf("%d came from % X", values[0], reply)
			}
		})
	})
}
