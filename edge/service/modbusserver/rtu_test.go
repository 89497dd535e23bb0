package modbusserver

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers/modbus/wire"
	"tidegate/edge/service"
	"tidegate/sim/modbussim"
)

func framed(body ...byte) []byte { return modbussim.RTU.Frame(nil, body) }

// split gives a splitter for unit 1 the pieces and then silence, and returns the requests that it finds.
func split(s *splitter, pieces ...[]byte) (requests [][]byte) {
	collect := func(quiet bool) {
		for body := s.next(quiet); body != nil; body = s.next(quiet) {
			requests = append(requests, body)
		}
	}
	for _, piece := range pieces {
		s.add(piece, time.Now())
		collect(false)
	}
	collect(true)
	return requests
}

func unitOne() *splitter { return new(newSplitter(func(id uint8) bool { return id == 1 }, nil)) }

func TestRequestsAreFoundAmongOtherUnitsTrafficHoweverItIsCut(t *testing.T) {
	hidden := framed(1, 6, 0, 0, 0, 99) // only ever the data of other units' frames
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		var line []byte
		var want [][]byte
		for range 20 {
			address := byte(random.IntN(256))
			switch random.IntN(5) {
			case 0:
				line = slices.Concat(line, framed(2, 3, 2, address, 0, 4), framed(append([]byte{2, 3, 8}, hidden...)...))
			case 1:
				line = slices.Concat(line, framed(append([]byte{9, 16, 0, address, 0, 4, 8}, hidden...)...))
				line = slices.Concat(line, framed(9, 16, 0, address, 0, 4))
			case 2:
				line = slices.Concat(line, framed(2, 4, 0, address, 0, 1), framed(2, 0x84, 2))
			case 3:
				want = append(want, []byte{0, 6, 0, address, 0, 1})
				line = slices.Concat(line, framed(want[len(want)-1]...))
			default:
				want = append(want, []byte{1, 3, 2, address, 0, 1})
				line = slices.Concat(line, framed(want[len(want)-1]...))
			}
		}
		var pieces [][]byte
		for len(line) > 0 {
			size := min(len(line), 1+random.IntN(30))
			pieces = append(pieces, line[:size])
			line = line[size:]
		}
		if got := split(unitOne(), pieces...); !slices.EqualFunc(got, want, bytes.Equal) {
			t.Fatalf("seed %d: found\n% X\nwant\n% X", seed, got, want)
		}
	}
}

func TestDamageHidesNoLaterRequestAndMakesUpNone(t *testing.T) {
	read := []byte{1, 3, 0, 0, 0, 1}
	spoiled := framed(append([]byte{2, 3, 8}, framed(1, 6, 0, 0, 0, 99)...)...)
	spoiled[len(spoiled)-1]++
	for name, before := range map[string][]byte{
		"a damaged frame that holds a request": spoiled,
		"half a long frame":                    {2, 3, 250, 1, 2},
		"a stray byte":                         {0xFF},
		"a function that is not known":         framed(2, 43, 14, 1, 0),
	} {
		if got := split(unitOne(), before, framed(read...)); len(got) != 1 || !bytes.Equal(got[0], read) {
			t.Errorf("after %s: % X", name, got)
		}
	}
}

func TestAnEchoOfAConfirmationIsNotAnotherWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		write := framed(1, 6, 0, 0, 0, 7)
		s := unitOne()
		s.sent(write, time.Now())
		if got := split(s, write[:3], write[3:]); got != nil {
			t.Errorf("the echo was taken for % X", got)
		}
		s.sent(write, time.Now())
		time.Sleep(time.Second)
		if got := split(s, write); len(got) != 1 {
			t.Errorf("with no echo, the same write a second later gave % X", got)
		}
	})
}

// slowUnit answers each read with zeros, after a second.
type slowUnit struct{ passThroughUnit }

func (slowUnit) read(x *exchange, data []byte) ([]byte, error) {
	time.Sleep(time.Second)
	return append(data, make([]byte, 2*x.Count)...), nil
}

func TestNoReplyIsSentOnceTheMasterHasMovedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Config{settings: settings{Serial: &serialSettings{}, Timeout: time.Minute}}
		s := newServer(c, service.Env{Log: slog.New(slog.DiscardHandler)})
		s.units[1] = &slowUnit{}
		master, port := net.Pipe()
		defer master.Close()
		go func() { _ = s.serveLine(context.Background(), port) }()

		_, _ = master.Write(framed(1, 3, 0, 0, 0, 1))
		time.Sleep(time.Second / 2)
		_, _ = master.Write(framed(1, 3, 0, 0, 0, 2))
		_ = master.SetReadDeadline(time.Now().Add(time.Minute))
		got, _ := io.ReadAll(master)
		if want := framed(1, 3, 4, 0, 0, 0, 0); !bytes.Equal(got, want) {
			t.Errorf("the line carried % X, want only % X", got, want)
		}
	})
}

// FuzzSplitter checks that only whole frames with a right CRC come out, and that nothing piles up.
func FuzzSplitter(f *testing.F) {
	f.Add(slices.Concat(framed(2, 3, 0, 0, 0, 1), framed(2, 3, 2, 0, 7), framed(1, 16, 0, 0, 0, 1, 2, 0, 7)), uint8(3))
	f.Add(framed(1, 17), uint8(0))
	f.Fuzz(func(t *testing.T, line []byte, size uint8) {
		s := unitOne()
		for _, body := range split(s, slices.Collect(slices.Chunk(line, int(size)+1))...) {
			if len(body) < wire.ShortestRequest || body[0] > 1 || !bytes.Contains(line, framed(body...)) {
				t.Fatalf("% X was found in % X", body, line)
			}
		}
		if s.midFrame() {
			t.Fatalf("% X is left after a silence", s.in)
		}
	})
}
