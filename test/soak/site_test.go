//go:build soak

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
	"tidegate/sim/modbussim"
	"tidegate/sim/relay"
	"tidegate/test/lab"
)

// devicesConfig has every driver. The counting ones suffer no faults, so that each
// of their numbers must arrive. The GPIO chip and I2C bus do not exist, and are retried throughout.
const devicesConfig = `
devices:
  counter: {modbus: {url: $COUNTER, timeout: 1m}, poll: $POLL, points: {n: {holding: 0, type: uint32}}}
  scale:   {serial: {port: $SCALE, match: '^N=(?P<n>\d+)', frame: {start: 0x02, end: 0x03}}}
  room:    {mqtt: {url: "mqtt://$SITE_BROKER", topic: site/room}}
  boiler:
    modbus: {url: "tcp://$BOILER", timeout: 200ms}
    poll: 100ms
    points:
      temp:  {holding: 0}
      check: {holding: 1}
      pump:  {coil: 0, writable: true}
  meter:  {modbus: {url: "rtu://$BUS", unit: 1, timeout: 200ms}, poll: 200ms, points: {temp: {holding: 0}, check: {holding: 1}}}
  probes: {onewire: {dir: $PROBES}, poll: 1s}
  box:    {board: {}, poll: 2s}
  door:   {gpio: {chip: no-such-chip}, points: {open: {line: 1}}}
  chip:   {i2c: {bus: 250, address: 0x48}, points: {temp: {register: 0}}}
rules:
  main:
    - compute: {config: "$RELOADS"}
      for: [box]
    - script: "msg.double = msg.n * 2; return {msg: msg};"
      for: [scale]
    - total: {point: n}
      for: [counter]
    - stale: {after: 2s}
      for: [boiler, meter]
    - alarm: {type: hot, when: temp > 900, clear: temp < 800}
      for: [boiler]
      next: {active: stop, cleared: [start, notify]}
    - window: {every: 5s, keep: true, points: {temp: [min, max, mean]}}
      for: [meter]
    - deadband: {by: 20, whole: true, points: [temp]}
      for: [boiler]
    - delay: 300ms
      for: [probes]
  stop:   [{write: {point: pump, value: false}}]
  start:  [{write: {point: pump, value: true}}]
  notify: [{http: {url: "$HOOK"}}]
http: {listen: "127.0.0.1:0"}
`

// site is the simulated equipment.
type site struct {
	settings      []string // pairs of a name in devicesConfig and its value
	boiler, meter *modbussim.Device
	boilerLink    *relay.Relay
	scale         *os.File
	counts        map[string]*atomic.Int64 // how far each counting device has got
	stopCounting  func()
}

func newSite(t *testing.T) *site {
	s := &site{counts: map[string]*atomic.Int64{"counter": {}, "scale": {}, "room": {}}, meter: &modbussim.Device{}}
	counter, counterURL := lab.Modbus(t)
	counter.OnRead = func() {
		n := s.counts["counter"].Add(1)
		counter.Set(0, uint16(n>>16), uint16(n))
	}
	var boilerURL string
	s.boiler, boilerURL = lab.Modbus(t)
	s.boilerLink = lab.Relay(t, strings.TrimPrefix(boilerURL, "tcp://"))
	for _, d := range []*modbussim.Device{s.boiler, s.meter} {
		d.OnRead = func() {
			temp := uint16(time.Now().UnixMilli() / 10 % 1000)
			d.Set(0, temp, ^temp)
		}
	}
	bus, line := lab.SerialLine(t)
	go (&modbussim.Bus{Units: map[uint8]*modbussim.Device{1: s.meter}, Framing: modbussim.RTU}).Serve(line)
	var scalePort string
	scalePort, s.scale = lab.SerialLine(t)
	probes := t.TempDir()
	lab.Must(t, os.Mkdir(filepath.Join(probes, "28-0316a2790aff"), 0o700))
	const scratchpad = "72 01 4b 46 7f ff 0e 10 57"
	lab.Must(t, os.WriteFile(filepath.Join(probes, "28-0316a2790aff", "w1_slave"),
		[]byte(scratchpad+" : crc=57 YES\n"+scratchpad+" t=23125\n"), 0o600))
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(200 + 300*rand.IntN(2))
	}))
	t.Cleanup(hook.Close)
	s.settings = []string{
		"$COUNTER", fmt.Sprintf("%q", counterURL),
		"$SCALE", scalePort,
		"$BOILER", s.boilerLink.Address(),
		"$BUS", bus,
		"$PROBES", probes,
		"$HOOK", hook.URL,
	}
	return s
}

// count makes the sensors that speak by themselves count, until stopCounting.
func (s *site) count(t *testing.T, room *mqttconn.Conn) {
	ctx, cancel := context.WithCancel(t.Context())
	var counting sync.WaitGroup
	counting.Go(func() {
		for link.Sleep(ctx, 50*time.Millisecond) {
			_, err := fmt.Fprintf(s.scale, "\x02N=%d\x03", s.counts["scale"].Add(1))
			if err == nil {
				err = room.Publish(mqttconn.Publication{
					Topic:   "site/room",
					Payload: fmt.Appendf(nil, `{"n":%d}`, s.counts["room"].Add(1)),
				}, func(error) {})
			}
			if err != nil {
				t.Error(err)
				return
			}
		}
	})
	s.stopCounting = func() {
		cancel()
		counting.Wait()
	}
}
