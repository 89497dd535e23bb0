//go:build !slim

package can

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

// framesOfRound has the round's number in every byte of every value, plus 100 for the second page and the second node.
func framesOfRound(round byte) (frames []string) {
	repeat := func(b byte, n int) []byte { return bytes.Repeat([]byte{b}, n) }
	frames = append(frames, fmt.Sprintf("005#00%X", repeat(round, 2)), fmt.Sprintf("005#01%X", repeat(round+100, 2)),
		"1CECFF00#20150003FF00FF00", "1CECFF01#20150003FF00FF00")
	for packet := 1; packet <= 3; packet++ {
		frames = append(frames, fmt.Sprintf("1CEBFF00#%02X%X", packet, repeat(round, 7)),
			fmt.Sprintf("1CEBFF01#%02X%X", packet, repeat(round+100, 7)))
	}
	return frames
}

// The controller's checksum drops a frame with wrong bits, so what reaches a program is lost, late, repeated or short.
func TestLateLostAndDamagedFramesGiveNoWrongValue(t *testing.T) {
	const points = `page0: {id: 5, byte: 1, bits: 16, type: hex, mux: {byte: 0, bits: 8, is: 0}},
		page1: {id: 5, byte: 1, bits: 16, type: hex, mux: {byte: 0, bits: 8, is: 1}},
		long0: {pgn: 0xFF00, source: 0, byte: 0, bits: 168, type: hex},
		long1: {pgn: 0xFF00, source: 1, byte: 0, bits: 168, type: hex}`
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			d, n := openFake(t, entry(plain+", timeout: 3s", points))
			d.Start()
			var ended []int64 // by round
			for round := range byte(100) {
				disturb(random, n, framesOfRound(round))
				ended = append(ended, time.Now().UnixMilli())
				time.Sleep(time.Second)
			}
			d.Halt()
			good := map[string]int{}
			for _, m := range d.Messages() {
				for i, name := range m.Schema.Names {
					if m.Schema.Type == message.Telemetry && m.Values[i].Good() {
						checkRound(t, name, m.Values[i].Text(), m.Stamp.Unix, ended)
						good[name]++
					}
				}
			}
			if good["long0"] < 10 || good["page1"] < 10 || d.Feed.Status().Rejects == 0 {
				t.Errorf("seed %d: good values %v, rejects %d", seed, good, d.Feed.Status().Rejects)
			}
		})
	}
}

func disturb(random *rand.Rand, n *fakeNetwork, frames []string) {
	for len(frames) > 0 {
		text := frames[0]
		frames = frames[1:]
		switch random.IntN(40) {
		case 0, 1:
			continue
		case 2:
			frames = frames[random.IntN(len(frames)+1):]
		case 3:
			n.put(text)
		case 4:
			text = text[:len(text)-2*(1+random.IntN(3))]
		case 5:
			time.Sleep(time.Duration(random.IntN(5000)) * time.Millisecond)
		case 6:
			frames = slices.Insert(frames, random.IntN(len(frames)+1), text)
			continue
		}
		n.put(text)
	}
}

func checkRound(t *testing.T, name, value string, at int64, ended []int64) {
	var round int
	_, _ = fmt.Sscanf(value[:2], "%x", &round)
	if strings.HasSuffix(name, "1") {
		round -= 100
	}
	switch {
	case value != strings.Repeat(value[:2], len(value)/2), round < 0, round >= len(ended):
		t.Errorf("%s is %s, which was never sent for it", name, value)
	case at > ended[round]+3000:
		t.Errorf("%s was reported %d ms after its round", name, at-ended[round])
	}
}

func FuzzFrames(f *testing.F) {
	var seed []byte
	for _, text := range []string{"1CECFF00#200A0002FFCAFE00", "1CEBFF00#0104FF6E00000264", "1CEBFF00#02000103FFFFFFFF",
		"106#0103010000000000", "103#0000803F3FC00000", "20000004#0020000000000000"} {
		seed = append(seed, new(frameOf(text)).record()...)
	}
	f.Add(seed)
	s := drivertest.Parse(f, Driver, entry(layouts+", j1939: true", "")).(*spec)
	s.network = newFakeNetwork()
	d := drivertest.Open(f, s, drivertest.Host(f)).Device.(*device)
	d.setRunning(true)
	f.Fuzz(func(t *testing.T, data []byte) {
		for record := range slices.Chunk(data, classicRecord) {
			if in := (frame{at: time.Now()}); in.load(record) {
				_ = d.bus.deliver([]frame{in})
			}
		}
		if m, _ := d.news(); m != nil && len(m.Values) != len(s.points) {
			t.Errorf("%d values for %d points", len(m.Values), len(s.points))
		}
		_, _ = describeLink("can0", append(make([]byte, 16), data...))
	})
}
