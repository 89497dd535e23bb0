//go:build bench

// Package bench times the real binary, at a usual size and at ten times that.
// Each benchmark measures a span of its own choosing, so run them with -benchtime 1x.
package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/test/lab"
)

// load is a plant of identical Modbus TCP devices.
type load struct {
	devices, points int
	poll            time.Duration
	shape           shape
}

// shape gives the name and settings of a point, and the registers that it takes.
type shape func(i int) (name, settings string, registers int)

func integers(i int) (string, string, int) { return fmt.Sprint("r", i), "type: uint16", 1 }
func floats(i int) (string, string, int)   { return fmt.Sprint("r", i), "type: float32", 2 }

func mixed(i int) (string, string, int) {
	name := fmt.Sprintf("Hauptverteilung Süd / feeder %d / active energy imported since the last reset", i)
	switch i % 5 {
	case 0:
		return name, "type: int16, scale: 0.1", 1
	case 1:
		return name, "type: float32", 2
	case 2:
		return name, "type: uint64", 4
	case 3:
		return name, "type: bool, bit: 3", 1
	default:
		return name, "type: int32, order: CDAB, scale: 0.001, offset: -40", 2
	}
}

var steady = load{20, 100, 100 * time.Millisecond, integers}

func (l load) times(n int) load {
	l.devices *= n
	return l
}

// pointsYAML returns the `points` of a profile or device.
func (l load) pointsYAML() string {
	registers := 0
	var b strings.Builder
	b.WriteString("    points:\n")
	for i := range l.points {
		name, settings, width := l.shape(i)
		fmt.Fprintf(&b, "      %q: {holding: %d, writable: true, %s}\n", name, registers, settings)
		registers += width
	}
	return b.String()
}

// plant is a load being served.
type plant struct {
	config    string   // the `profiles` and `devices` sections
	addresses []string // of each device
	values    atomic.Int64
}

// serve simulates the devices, several to an endpoint if there are over 200.
// Every value changes at every read, by noise around a level of its own.
func (l load) serve(t testing.TB) *plant {
	p := &plant{}
	points := l.pointsYAML()
	var config strings.Builder
	fmt.Fprintf(&config, "profiles:\n  meter:\n    poll: %v\n%sdevices:\n", l.poll, points)
	for i := range l.devices {
		if i >= 200 {
			p.addresses = append(p.addresses, p.addresses[i%200])
		} else {
			p.addresses = append(p.addresses, p.endpoint(t, l))
		}
		fmt.Fprintf(&config, "  d%d: {profile: meter, modbus: {url: \"tcp://%s\", unit: %d, timeout: 10s}}\n",
			i, p.addresses[i], 1+i/200)
	}
	p.config = config.String()
	return p
}

func (p *plant) endpoint(t testing.TB, l load) string {
	device, url := lab.Modbus(t)
	device.Refuse = func(function byte, address, count uint16) byte {
		if function != 3 {
			return 0
		}
		if address == 0 {
			p.values.Add(int64(l.points))
		}
		words := make([]uint16, count+1)
		for i := 0; i < int(count); i += 2 {
			bits := math.Float32bits(float32(200 + i%50 + rand.IntN(4000)/1000))
			words[i] = uint16(bits >> 16)
			words[i+1] = uint16(rand.Uint32())
		}
		device.Set(address, words[:count]...)
		return 0
	}
	return strings.TrimPrefix(url, "tcp://")
}
