//go:build !slim

package mbus

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/sim/mbussim"
)

// line carries replies in order, each after its delay. Closing it drops none, as with a converter that holds them.
type line struct {
	meters   *mbussim.Bus
	disturb  func(request, reply []byte) (_ []byte, delay time.Duration)
	coming   []arrival
	deadline time.Time
}

type arrival struct {
	at   time.Time
	data []byte
}

func newLine(meters ...*mbussim.Meter) *line {
	undisturbed := func(_, reply []byte) ([]byte, time.Duration) { return reply, 50 * time.Millisecond }
	return &line{meters: &mbussim.Bus{Meters: meters}, disturb: undisturbed}
}

func (l *line) dial(context.Context) (conn, error) { return l, nil }

func (l *line) Close() error { return nil }

func (l *line) SetDeadline(t time.Time) error {
	l.deadline = t
	return nil
}

func (l *line) Write(request []byte) (int, error) {
	reply, delay := l.disturb(request, l.meters.Answer(request))
	for part := range slices.Chunk(reply, 7) {
		l.coming = append(l.coming, arrival{at: time.Now().Add(delay), data: part})
	}
	return len(request), nil
}

func (l *line) Read(buffer []byte) (int, error) {
	if len(l.coming) == 0 || l.coming[0].at.After(l.deadline) {
		time.Sleep(time.Until(l.deadline))
		return 0, os.ErrDeadlineExceeded
	}
	next := l.coming[0]
	l.coming = l.coming[1:]
	time.Sleep(time.Until(next.at))
	return copy(buffer, next.data), nil
}

func (l *line) open(t *testing.T, host *drivers.Host, settings, rest string) *drivertest.Device {
	entry := fmt.Sprintf("mbus: {url: \"tcp://127.0.0.1:1\", %s}\n%s", settings, rest)
	d := drivertest.Open(t, drivertest.Parse(t, Driver, entry), host)
	d.Device.(*device).bus.dial = l.dial
	return d
}

func newMeter(address byte, id string, telegrams ...string) *mbussim.Meter {
	return &mbussim.Meter{Address: address, ID: id, Telegrams: mbussim.Fixed(telegrams...)}
}

func TestAMeterIsRead(t *testing.T) {
	const head = `meter_id="00345678" meter_status=0 `
	three := []string{"0106021F", "0113051F", "015B46"}
	for name, c := range map[string]struct {
		settings, points string
		telegrams        []string
		want             string
		reads            int
	}{
		"by primary":    {"address: 5", "", three, head + "energy_wh=2000 volume_m3=0.005 flow_temperature_c=70", 3},
		"by secondary":  {"secondary: 00345678", "", three, head + "energy_wh=2000 volume_m3=0.005 flow_temperature_c=70", 3},
		"up to a limit": {"address: 5, telegrams: 1", "", three, head + "energy_wh=2000", 1},
		"only as far as its points": {
			"address: 5", "points: {kwh: {record: energy_wh, scale: 0.001}, volume_m3: {}}", three, "kwh=2 volume_m3=0.005", 2,
		},
		"lacking a point":      {"address: 5", "points: {energy_j: {}, energy_wh: {}}", three, "energy_j=! energy_wh=2000", 3},
		"never finishing":      {"address: 5", "", three[:2], head + "energy_wh=2000 volume_m3=0.005", 3},
		"an error state first": {"address: 5", "", []string{"312B01012B02"}, head + "power_w=! power_w_2=2", 1},
		"with a past error":    {"address: 5", "", []string{"012B01312B02"}, head + "power_w=1", 1},
		"unless it is away":    {"address: 6", "", three, "error: address 6: " + errSilent.Error(), 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := newLine(newMeter(5, "00345678", c.telegrams...), newMeter(0, "00345679", "010609"))
				d := l.open(t, drivertest.Host(t), c.settings, c.points)
				for range 2 {
					if got := d.Now(); got != c.want {
						t.Errorf("got %s, want %s", got, c.want)
					}
				}
				if got := l.meters.Reads(); got != 2*c.reads {
					t.Errorf("two polls asked for %d telegrams, want %d", got, 2*c.reads)
				}
			})
		})
	}
}

func TestLateLostAndDamagedRepliesGiveNoWrongValue(t *testing.T) {
	for seed := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var round byte
			l := newLine()
			host := drivertest.Host(t)
			var devices []*drivertest.Device
			for i, settings := range []string{"address: 1", "address: 2", "secondary: 00000003", "secondary: 00000004"} {
				n := byte(i + 1)
				// Each value tells its meter, its poll and its telegram.
				telegrams := func() [][]byte {
					return [][]byte{{3, 0x03, 1, round, n, 0x1F}, {3, 0x2B, 2, round, n, 0x1F}, {3, 0x16, 3, round, n}}
				}
				meter := &mbussim.Meter{Address: n, ID: fmt.Sprintf("%08d", n), Telegrams: telegrams}
				l.meters.Meters = append(l.meters.Meters, meter)
				devices = append(devices, l.open(t, host, settings, ""))
			}
			l.disturb = func(request, reply []byte) ([]byte, time.Duration) { return disturbed(random, request, reply) }

			var whole, failed int
			for round = range 60 {
				for i, d := range devices {
					base := (i+1)<<16 | int(round)<<8
					want := fmt.Sprintf(`meter_id="%08d" meter_status=0 energy_wh=%d power_w=%d volume_m3=%d`,
						i+1, base+1, base+2, base+3)
					rejects := d.Feed.Status().Rejects
					switch got := d.Now(); {
					case got == want:
						whole++
					case strings.HasPrefix(got, "error: "):
						failed++
					case !strings.HasPrefix(want, got+" ") || d.Feed.Status().Rejects == rejects:
						t.Fatalf("seed %d: got %s, want %s", seed, got, want)
					}
				}
			}
			if whole < 160 || failed == 0 {
				t.Errorf("seed %d: %d polls of 240 were whole, and %d failed", seed, whole, failed)
			}
		})
	}
}

func disturbed(random *rand.Rand, request, reply []byte) (_ []byte, delay time.Duration) {
	delay = 50 * time.Millisecond
	switch fault := random.IntN(20); {
	case len(reply) == 0, fault == 0:
		reply = nil
	case fault <= 2:
		delay = time.Duration(random.IntN(7000)) * time.Millisecond
	case fault == 3:
		reply[random.IntN(len(reply))] ^= byte(1 + random.IntN(255))
	case fault == 4:
		reply = reply[:random.IntN(len(reply))]
	case fault == 5:
		reply = append([]byte{byte(random.IntN(256))}, reply...)
	case fault <= 10:
		reply = slices.Concat(request, reply)
	}
	return reply, delay
}

func TestPollsAreHourlyAndBeginOnceTheConverterIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		polls := 0
		meter := newMeter(5, "00000001")
		meter.Telegrams = func() [][]byte {
			polls++
			if polls == 1 {
				return [][]byte{{1, 0x2B, 7, 1, 0x03, 8}}
			}
			return [][]byte{{1, 0x2B, 7}}
		}
		l := newLine(meter)
		d := l.open(t, drivertest.Host(t), "address: 5", "")
		var up atomic.Bool
		d.Device.(*device).bus.dial = func(context.Context) (conn, error) {
			if !up.Load() {
				return nil, errors.New("refused")
			}
			return l, nil
		}
		d.Start()
		time.Sleep(time.Minute)
		up.Store(true)
		time.Sleep(time.Minute)
		if got := l.meters.Reads(); got != 1 {
			t.Errorf("%d reads soon after the converter came up", got)
		}
		time.Sleep(24 * time.Hour)
		const head = `meter_id="00000001" meter_status=0 power_w=7`
		d.Expect("offline", "online", head+" energy_wh=8", head+" energy_wh=!", head)
		if got := l.meters.Reads(); got < 24 || got > 26 {
			t.Errorf("%d reads in a day", got)
		}
	})
}

func scanned(t *testing.T, l *line) (string, error) {
	var out strings.Builder
	at, _ := parseEndpoint("mbus+tcp://127.0.0.1:1", defaultBaud, "even")
	b := newBus(at, nil)
	b.dial = l.dial
	request := drivers.ScanRequest{Out: &out, Notes: io.Discard}
	err := newScan(b, time.Second, request).run(t.Context(), []uint8{0, 1, 5}, true)
	return out.String(), err
}

func TestScanFindsMetersThatShareAnAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got, err := scanned(t, newLine(newMeter(5, "90000000", "010601"),
			newMeter(0, "12345678", "010602"), newMeter(0, "12345671", "011305"), newMeter(0, "1234567E", "012B09")))
		const url = `mbus: {url: "tcp://127.0.0.1:1", `
		for _, want := range []string{
			url + "address: 5}  # KAM heat, address 5, secondary 900000002D2C0104\n",
			url + `secondary: "123456782D2C0104"}`,
			url + `secondary: "123456712D2C0104"}`,
			url + `secondary: "1234567E2D2C0104"}`,
		} {
			if err != nil || !strings.Contains(got, want) || strings.Count(got, "\n") != 4 {
				t.Errorf("got %s and error %v, want %s", got, err, want)
			}
		}
	})
}

func TestScanGivesUpOnANoisyBus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLine()
		l.disturb = func(_, _ []byte) ([]byte, time.Duration) { return []byte{0xFE, 0}, time.Millisecond }
		if got, err := scanned(t, l); got != "" || err == nil || !strings.Contains(err.Error(), "too noisy") {
			t.Errorf("got %q and error %v", got, err)
		}
	})
}

func TestBadSettingsAreRefused(t *testing.T) {
	drivertest.Refuses(t, Driver, map[string]string{
		"mbus: {url: /dev/x}": "either `address` or `secondary`",
		"mbus: {url: /dev/x, address: 1, secondary: 12345678}": "either `address` or `secondary`",
		"mbus: {url: /dev/x, address: 12345678}":               "goes in `secondary`",
		"mbus: {url: /dev/x, secondary: 345678}":               "leading zeros",
		"mbus: {url: /dev/x, secondary: 1234FFFF}":             "another meter could answer",
		"mbus: {url: 'tcp://127.0.0.1', address: 1}":           "expected a converter",
		"mbus: {url: ttyUSB0, address: 1}":                     "expected a converter",
	})
}
