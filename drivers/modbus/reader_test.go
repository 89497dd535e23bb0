package modbus

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/sim/modbussim"
)

// onSite runs a test once for each URL, on a fake clock.
func onSite(t *testing.T, test func(*site), urls ...string) {
	for _, url := range urls {
		t.Run(strings.Split(url, ":")[0], func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(newSite(t, url)) })
		})
	}
}

var everyFraming = []string{overTCP, overRTU, overASCII, overRaw}

func TestPointsDecodeFromTheirSettings(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1)
		u.Set(0, 0x0000, 0x41AC, 0x41AC, 0x0000, 0x80FE, 0x4869, 0x2100, 0x8000)
		u.SetBit(0, true)
		u.SetBit(9, true)
		s.open("order: CDAB", `
  device: {register: 40001, type: float32}, own: {register: 300003, type: float32, order: ABCD},
  high: {holding: 4, type: int8, byte: high}, low: {holding: 4, type: uint8, byte: low}, bit: {holding: 4, bit: 15},
  field: {holding: 4, bit: 1, bits: 3},
  text: {holding: 5, type: string, length: 4}, none: {holding: 7, type: int16, scale: 0.1, no_value: 0x8000},
  coil: {register: 00001, enum: {0: shut, 1: open}}, number: {register: 10010, type: uint16},
  list: {coil: 0, bit_list: [9, 1, 0]}`,
		).wantRead("device=21.5 own=21.5 high=-128 low=254 bit=true field=7 text=Hi! none=bad coil=open number=1 " +
			"list=[true,false,true]")
	}, everyFraming...)
}

func TestPlanBridgesOnlyGapsThatAreCheaperThanARequest(t *testing.T) {
	const points = "a: {holding: 0}, b: {holding: 10, type: uint32}, c: {holding: 40}, d: {holding: 124, type: uint32}, " +
		"e: {input: 1}"
	for _, c := range []struct{ url, settings, want string }{
		{overTCP, "", "function 3 at 0 count 41; function 3 at 124 count 2; function 4 at 1 count 1"},
		{
			overTCP,
			"baud: 9600",
			"function 3 at 0 count 12; function 3 at 40 count 1; function 3 at 124 count 2; function 4 at 1 count 1",
		},
		{overRTU, "", "function 3 at 0 count 12; function 3 at 40 count 1; function 3 at 124 count 2; function 4 at 1 count 1"},
		{overRTU, "baud: 115200", "function 3 at 0 count 41; function 3 at 124 count 2; function 4 at 1 count 1"},
		{overRTU, "gap: 100ms", "function 3 at 0 count 41; function 3 at 124 count 2; function 4 at 1 count 1"},
		{
			overTCP,
			"max_gap: 0",
			"function 3 at 0 count 1; function 3 at 10 count 2; function 3 at 40 count 1; function 3 at 124 count 2; " +
				"function 4 at 1 count 1",
		},
		{
			overTCP,
			"max_registers: 11",
			"function 3 at 0 count 1; function 3 at 10 count 2; function 3 at 40 count 1; function 3 at 124 count 2; " +
				"function 4 at 1 count 1",
		},
	} {
		onSite(t, func(s *site) {
			s.unit(1)
			s.open(c.settings, points).wantRead("a=0 b=0 c=0 d=0 e=0")
			s.wantRequests(c.want)
		}, c.url)
	}
}

func TestRefusedGapIsSplitOnceAndRemembered(t *testing.T) {
	for _, code := range []byte{2, 3, 4, modbussim.Ignore} {
		onSite(t, func(s *site) {
			s.unit(1, missing(code, 3)).Set(0, 1, 2, 0, 0, 5, 6)
			d := s.open("", "a: {holding: 0}, b: {holding: 1}, c: {holding: 4}, d: {holding: 5}")
			d.wantRead("a=1 b=2 c=5 d=6")
			s.drain()
			d.wantRead("a=1 b=2 c=5 d=6")
			s.wantRequests("function 3 at 0 count 2; function 3 at 4 count 2")
		}, overTCP, overRTU)
	}
}

func TestPassingRefusalIsForgotten(t *testing.T) {
	onSite(t, func(s *site) {
		var refused atomic.Bool
		s.unit(1, func(byte, uint16, uint16) byte {
			if refused.Swap(true) {
				return 0
			}
			return 4
		})
		d := s.open("", "a: {holding: 0}, b: {holding: 1}")
		d.wantRead("a=0 b=0")
		s.drain()
		d.wantRead("a=0 b=0")
		s.wantRequests("function 3 at 0 count 1; function 3 at 1 count 1")
		time.Sleep(forgetAfter + time.Second)
		d.wantRead("a=0 b=0")
		s.wantRequests("function 3 at 0 count 2")
	}, overTCP)
}

// Whatever addresses a device lacks, and whatever its limit, exactly the points that it has are read.
func TestPlannerKeepsEveryReadablePoint(t *testing.T) {
	for seed := range uint64(150) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			s := newSite(t, overTCP)
			holes := make([]uint16, random.IntN(8))
			most := uint16(2 + random.IntN(150))
			for i := range holes {
				holes[i] = uint16(random.IntN(300))
			}
			var refusals atomic.Int32
			u := s.unit(1, func(function byte, address, count uint16) byte {
				if count > most || missing(2, holes...)(function, address, count) != 0 {
					refusals.Add(1)
					return 2
				}
				return 0
			})
			var points, want []string
			bad := 0
			for i, address := range random.Perm(150)[:1+random.IntN(80)] {
				at := uint16(2 * address)
				u.Set(at, 1, at)
				points = append(points, fmt.Sprintf("p%d: {holding: %d, type: uint32}", i, at))
				want = append(want, fmt.Sprintf("p%d=%d", i, 1<<16+int(at)))
				if slices.Contains(holes, at) || slices.Contains(holes, at+1) {
					want[i] = fmt.Sprintf("p%d=bad", i)
					bad = bad + 1
				}
			}
			d := s.open("", strings.Join(points, ", "))
			for range 10 {
				refusals.Store(0)
				d.wantRead(strings.Join(want, " "))
			}
			if int(refusals.Load()) != bad {
				t.Errorf("seed %d: after ten polls, %d requests are refused for %d bad points", seed, refusals.Load(), bad)
			}
		})
	}
}

func TestRefusedPointRestsAndRecovers(t *testing.T) {
	onSite(t, func(s *site) {
		var present atomic.Bool
		s.unit(1, func(f byte, address, count uint16) byte {
			if present.Load() {
				return 0
			}
			return missing(2, 1)(f, address, count)
		})
		d := s.open("", "a: {holding: 0}, b: {holding: 1}, c: {holding: 2}")
		d.start()
		time.Sleep(30 * time.Minute)
		last := d.taken(message.Telemetry)
		if why := last[len(last)-1].Get("b").Text(); !strings.Contains(why, "holding 1: exception 2 (illegal data address)") {
			s.Errorf("the reason is %q", why)
		}
		if tries := len(slices.DeleteFunc(s.drain(), func(r seen) bool { return r.address != 1 })); tries > 100 {
			s.Errorf("the refused point was tried %d times in 1800 polls", tries)
		}
		present.Store(true)
		time.Sleep(2 * time.Minute)
		s.drain()
		d.wantRead("a=0 b=0 c=0")
		if got := s.drain(); got[len(got)-1].count != 3 {
			s.Errorf("the points are still read apart: %v", got)
		}
	}, overTCP)
}

func TestIgnoredReadDoesNotTakeTheDeviceOffline(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1, missing(modbussim.Ignore, 0)).Set(500, 7, 8)
		d := s.open("", "a: {holding: 0}, b: {holding: 500}, c: {holding: 501}")
		d.start()
		time.Sleep(time.Hour)
		got := d.taken(message.Telemetry)
		if len(got) < 3000 || show(got[len(got)-1]) != "a=bad b=7 c=8" || len(d.taken(message.Offline)) > 1 {
			s.Errorf("%d readings in 3600 polls", len(got))
		}
	}, overTCP, overRTU)
}

func TestScaleIsReadWithItsValue(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1)
		d := s.open("", "w: {holding: 0, exponent_from: sf}, sf: {holding: 60, type: int16, no_value: 0x8000, send: never}")
		d.start()
		for _, c := range []struct {
			raw, sf uint16
			want    string
		}{{1234, 0xFFFF, "w=123.4"}, {124, 2, "w=12400"}, {5, 0x8000, "w=bad"}, {5, 11, "w=bad"}} {
			u.Set(0, c.raw)
			u.Set(60, c.sf)
			time.Sleep(3 * time.Second)
			if got := d.taken(message.Telemetry); show(got[len(got)-1]) != c.want {
				s.Errorf("%s, want %s", show(got[len(got)-1]), c.want)
			}
		}
		if r := s.drain(); slices.ContainsFunc(r, func(r seen) bool { return r.count != 61 }) {
			s.Errorf("requests %v", r)
		}
	}, overRTU)
}

func TestDistantScaleThatMovesMakesTheValueBad(t *testing.T) {
	onSite(t, func(s *site) {
		var moving atomic.Bool
		u := s.unit(1, func(_ byte, address, _ uint16) byte {
			if address == 0 && moving.Load() {
				s.Units[1].Set(500, 20)
			}
			return 0
		})
		u.Set(0, 3)
		u.Set(500, 10)
		d := s.open("", "i: {holding: 0, scale_from: ratio, scale: 0.5}, ratio: {holding: 500}")
		d.wantRead("i=15 ratio=10")
		moving.Store(true)
		d.wantRead("i=bad ratio=20")
	}, overTCP)
}

func TestScaleBeyondARefusedGapIsStillApplied(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1, missing(2, 1)).Set(0, 215, 0, 0xFFFF)
		d := s.open("", "t: {holding: 0, exponent_from: sf}, sf: {holding: 2, type: int16}")
		d.wantRead("t=21.5 sf=-1")
		d.wantRead("t=21.5 sf=-1")
	}, overTCP)
}

func TestPointsKeepTheirOwnPeriodsAndAttributesGoOnChange(t *testing.T) {
	onSite(t, func(s *site) {
		u := s.unit(1)
		d := s.open("",
			"fast: {holding: 0, poll: 100ms}, usual: {holding: 1}, slow: {holding: 2, poll: 10s}, model: {holding: 3, "+
				"send: attribute}, cmd: {holding: 9, send: never}")
		d.start()
		time.Sleep(50 * time.Second)
		u.Set(3, 7)
		time.Sleep(50*time.Second - 20*time.Millisecond)
		counts := make([]int, 5)
		for _, m := range d.taken(message.Telemetry) {
			for slot, v := range m.Values {
				if v.Good() {
					counts[slot]++
				}
			}
		}
		for slot, want := range []int{1000, 100, 10, 0, 0} {
			if counts[slot] < want || counts[slot] > want+min(want, 1) {
				s.Errorf("%s was sent %d times, want %d", d.points[slot].Name, counts[slot], want)
			}
		}
		if got := d.taken(message.Attributes); len(got) != 2 || show(got[0]) != "model=0" || show(got[1]) != "model=7" {
			s.Errorf("%d attribute messages", len(got))
		}
		if slices.ContainsFunc(s.drain(), func(r seen) bool { return r.address+r.count > 9 }) {
			s.Error("a point that is never sent was polled")
		}
	}, overTCP)
}

func TestFallenTotalIsBadUntilItCountsAgain(t *testing.T) {
	onSite(t, func(s *site) {
		s.host.Store = state.NewStore()
		u := s.unit(1)
		const points = "e: {holding: 0, rising: true}, quick: {holding: 0, rising: true, reset_after: 1h}"
		expect := func(d *subject, raw uint16, want string) {
			s.Helper()
			u.Set(0, raw)
			d.wantRead(want)
		}
		d := s.open("", points)
		expect(d, 0, "e=0 quick=0")
		expect(d, 500, "e=500 quick=500")
		expect(d, 0, "e=bad quick=bad")
		expect(d, 501, "e=501 quick=501")
		d.start()()

		d = s.open("", points) // a restart while the inverter sleeps
		expect(d, 0, "e=bad quick=bad")
		time.Sleep(2 * time.Hour)
		expect(d, 0, "e=bad quick=0")
		expect(d, 1, "e=bad quick=1")
		expect(d, 2, "e=bad quick=2")
		expect(d, 3, "e=3 quick=3")
	}, overTCP)
}

func TestASpikeOfATotalIsOneBadReadingAndANewScaleIsNone(t *testing.T) {
	onSite(t, func(s *site) {
		s.host.Store = state.NewStore()
		u := s.unit(1)
		expect := func(d *subject, raw uint16, want string) {
			s.Helper()
			u.Set(0, raw)
			d.wantRead(want)
		}
		d := s.open("", "e: {holding: 0, rising: true}")
		expect(d, 1500, "e=1500")
		expect(d, 1501, "e=1501")
		expect(d, 41501, "e=bad")
		expect(d, 1501, "e=1501")

		d = s.open("", "e: {holding: 0, rising: true, unit: Wh}, other: {holding: 1, send: attribute}")
		expect(d, 0, "e=bad other=0")
		d = s.open("", "e: {holding: 0, rising: true, scale: 0.1}")
		expect(d, 1502, "e=150.2")
	}, overTCP)
}

func TestNumbersInQuotesAreTaken(t *testing.T) {
	onSite(t, func(s *site) {
		s.unit(1).Set(0, 215, 0x8000)
		d := s.open("", `a: {holding: "0", scale: "0.1", offset: "1", valid: {max: "50"}, writable: true, min: "0", max: "30"},
  b: {holding: 1, divide: "3", no_value: ["0x8000"]}`)
		d.wantRead("a=22.5 b=bad")
		if err := d.points[0].Admit(message.IntValue(31)); err == nil {
			s.Error("31 passes a maximum of 30")
		}
	}, overTCP)
}
