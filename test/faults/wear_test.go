//go:build faults

package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/buffer"
	"tidegate/test/lab"
)

var wearSpan = flag.Duration("wear-span", 10*time.Minute, "how long BenchmarkWear counts")

const (
	// wearWarmUp leaves out what a gateway writes only once after a start.
	wearWarmUp = 3 * time.Minute
	wearLimit  = 0.7 // GB a day, for eight readings a second
)

// wearRules give each device two totals, a window, and an alarm that changes every ten minutes or so.
const wearRules = `
history: {}
rules:
  main:
    - total: {point: r0}
    - total: {point: r1, of: value, as: sum}
    - alarm: {type: high, when: r2 > 0}
    - window: {every: 1m, points: {r3: [min, max, mean]}, keep: true}
`

type wearCase struct {
	name            string
	devices, points int
	poll            time.Duration
	linger          string // of an uplink that works, if there is one
	dead            bool   // there is an uplink that cannot connect
}

var wearCases = []wearCase{
	{name: "outage", devices: 8, points: 20, poll: time.Second, dead: true},
	{name: "outage-one-device", devices: 1, points: 20, poll: 125 * time.Millisecond, dead: true},
	{name: "outage-100-points", devices: 8, points: 100, poll: time.Second, dead: true},
	{name: "outage-of-one-uplink", devices: 8, points: 20, poll: time.Second, linger: "0s", dead: true},
	{name: "linger-2m", devices: 8, points: 20, poll: time.Second, linger: "2m"},
	{name: "linger-2m-one-device", devices: 1, points: 20, poll: 125 * time.Millisecond, linger: "2m"},
	{name: "linger-10m", devices: 8, points: 20, poll: time.Second, linger: "10m"},
	{name: "healthy", devices: 8, points: 20, poll: time.Second, linger: "0s"},
	{name: "outage-80-readings", devices: 80, points: 20, poll: time.Second, dead: true},
}

func (c wearCase) readingsPerSecond() float64 { return float64(c.devices) / c.poll.Seconds() }

// wanderingMeter has a counter, a flag that changes at every period of reads if that is not 0, and values that drift.
func wanderingMeter(b *testing.B, seed, points, period int) (url string) {
	device, url := lab.Modbus(b)
	r := rand.New(rand.NewPCG(uint64(seed), 1))
	for i := range uint16(points) {
		device.Set(i, uint16(2000+r.IntN(20000)))
	}
	device.Set(2, 0)
	reads := 0
	device.OnRead = func() {
		reads++
		device.Set(0, uint16(reads))
		if period > 0 && reads%period == period/2 {
			device.Set(2, 1-device.Get(2))
		}
		for i := uint16(3); i < uint16(points); i++ {
			device.Set(i, device.Get(i)+uint16(r.IntN(7))-3)
		}
	}
	return url
}

// start runs the case on a card of its own, which is mounted with ext4's defaults.
func (c wearCase) start(b *testing.B) *lab.Gateway {
	dir := mountPoint(b)
	run(b, "mount", "-o", "loop", newImage(b, "512M"), dir)
	var config strings.Builder
	fmt.Fprintf(&config, "profiles:\n  meter:\n    poll: %v\n    points:\n", c.poll)
	for i := range c.points {
		fmt.Fprintf(&config, "      r%d: {holding: %[1]d}\n", i)
	}
	config.WriteString("devices:\n")
	for i := range c.devices {
		period := 0
		if i == 0 {
			period = int(10 * time.Minute / c.poll)
		}
		fmt.Fprintf(&config, "  meter-%d: {profile: meter, modbus: {url: %q}}\n", i, wanderingMeter(b, i, c.points, period))
	}
	config.WriteString("uplinks:\n")
	if c.linger != "" {
		live := newSink(b, nil, func([]byte) {})
		fmt.Fprintf(&config, "  live: {mqtt: {url: \"mqtt://%s\", linger: %s}}\n", live.address, c.linger)
	}
	if c.dead {
		dead := newSink(b, nil, nil)
		dead.setDown(true)
		fmt.Fprintf(&config, "  dead: {mqtt: {url: \"mqtt://%s\"}}\n", dead.address)
	}
	g := lab.NewGateway(b, "")
	g.StateDir = filepath.Join(dir, "state")
	g.Configure("%s%s", &config, wearRules)
	return g.Start()
}

// deviceWrites syncs the filesystem that holds dir, and returns the bytes that its block device has ever been given.
func deviceWrites(b *testing.B, dir string) int64 {
	const sectorsWritten = 6 // the field of the kernel's statistics
	file, err := os.Open(dir)
	lab.Must(b, err)
	defer file.Close()
	lab.Must(b, unix.Syncfs(int(file.Fd())))
	var info unix.Stat_t
	lab.Must(b, unix.Stat(dir, &info))
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(info.Dev), unix.Minor(info.Dev)))
	lab.Must(b, err)
	sectors, err := strconv.ParseInt(strings.Fields(string(text))[sectorsWritten], 10, 64)
	lab.Must(b, err)
	return 512 * sectors
}

// BenchmarkWear measures the gigabytes a day that reach the block device, with ext4's journal. The cases run side by side.
func BenchmarkWear(b *testing.B) {
	var gateways []*lab.Gateway
	for _, c := range wearCases {
		gateways = append(gateways, c.start(b))
	}
	time.Sleep(wearWarmUp)
	var before []int64
	for _, g := range gateways {
		before = append(before, deviceWrites(b, g.StateDir))
	}
	time.Sleep(*wearSpan)
	b.ReportMetric(0, "ns/op")
	for i, c := range wearCases {
		g := gateways[i]
		perDay := float64(deviceWrites(b, g.StateDir)-before[i]) / 1e9 * float64(24*time.Hour) / float64(*wearSpan)
		b.ReportMetric(perDay, c.name+"-GB/day")
		var stats buffer.Stats
		lab.Must(b, g.Call("buffer", nil, &stats))
		if c.dead && float64(stats.Messages) < c.readingsPerSecond()*wearSpan.Seconds() || stats.Error != "" {
			b.Errorf("%s did not buffer its load: %+v", c.name, stats)
		}
		b.Logf("%s: %.2f GB a day, and a backlog of %d messages in %d KiB", c.name, perDay, stats.Messages, stats.Bytes>>10)
		if c.readingsPerSecond() == 8 && perDay > wearLimit {
			b.Errorf("%s is over %v GB a day", c.name, wearLimit)
		}
	}
}
