//go:build system

package system

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"tidegate/test/lab"
)

// gpioSetup makes a chip whose line n is named GPIO(17+n).
const gpioSetup = `
mount -t tracefs trace /sys/kernel/tracing
for module in configfs irq_sim gpio-sim; do insmod /$module.ko; done
mount -t configfs config /sys/kernel/config
cd /sys/kernel/config/gpio-sim
mkdir -p chip/bank
echo 8 >chip/bank/num_lines
for n in 0 1 2 3 4 5 6 7; do mkdir chip/bank/line$n; echo GPIO$((17+n)) >chip/bank/line$n/name; done
echo 1 >chip/live
`

func TestGPIO(t *testing.T) {
	if !inGuest() {
		guest{kernel: os.Getenv("GPIO_KERNEL"), target: "test-gpio", setup: gpioSetup}.boot(t)
		return
	}
	t.Run("pulses are counted exactly", testPulses)
	t.Run("a relay holds through a reload", testRelay)
	t.Run("edges are debounced and dated by the kernel", testEdges)
	t.Run("commands without the daemon leave relays alone", testWithoutDaemon)
}

// pin is a line of the simulated chip, by the number in its name.
type pin int

func (p pin) file(name string) string {
	return fmt.Sprintf("/sys/devices/platform/gpio-sim.0/gpiochip0/sim_gpio%d/%s", p-17, name)
}

func (p pin) set(t *testing.T, high bool) {
	t.Helper()
	pull := "pull-down"
	if high {
		pull = "pull-up"
	}
	lab.Must(t, os.WriteFile(p.file("pull"), []byte(pull), 0))
}

func (p pin) high(t *testing.T) bool {
	t.Helper()
	value, err := os.ReadFile(p.file("value"))
	lab.Must(t, err)
	return value[0] == '1'
}

func (p pin) pulse(t *testing.T, n int) {
	t.Helper()
	for i := range 2 * n {
		p.set(t, i%2 == 0)
		time.Sleep(200 * time.Microsecond)
	}
}

// traceLevels returns a function that gives the levels that the kernel has driven any line to since its last call.
func traceLevels(t *testing.T) func() string {
	const tracing = "/sys/kernel/tracing/"
	lab.Must(t, os.WriteFile(tracing+"events/gpio/gpio_value/filter", []byte("get == 0"), 0))
	lab.Must(t, os.WriteFile(tracing+"events/gpio/gpio_value/enable", []byte("1"), 0))
	lab.Must(t, os.WriteFile(tracing+"trace", nil, 0))
	return func() (levels string) {
		trace, err := os.ReadFile(tracing + "trace")
		lab.Must(t, err)
		lab.Must(t, os.WriteFile(tracing+"trace", nil, 0))
		for _, after := range strings.Split(string(trace), " set ")[1:] {
			levels += after[:1]
		}
		return levels
	}
}

func testPulses(t *testing.T) {
	const meter = pin(17)
	const config = "devices: {meter: {gpio: {}, poll: %s, points: {total: {line: GPIO17, count: rising, " +
		"debounce: 0}, hertz: {rate: total}}}}"
	g := lab.NewGateway(t, config, "1s").Start()
	awaitValue(t, g, "meter", "total", "0")
	meter.pulse(t, 1000)
	awaitValue(t, g, "meter", "total", "1000")
	if hertz := read(t, g, "meter").Values["hertz"]; !(hertz.Float() > 0) {
		t.Errorf("the rate is %v", hertz)
	}

	// The line and its count carry on through reloads.
	pulsing := make(chan struct{})
	go func() {
		defer close(pulsing)
		meter.pulse(t, 1000)
	}()
	for i := range 5 {
		reload(t, g, config, fmt.Sprint(2+i, "s"))
	}
	<-pulsing
	awaitValue(t, g, "meter", "total", "2000")

	// These overflow the kernel's queue of 1024.
	g.Signal(syscall.SIGSTOP)
	meter.pulse(t, 1500)
	g.Signal(syscall.SIGCONT)
	awaitValue(t, g, "meter", "total", "3500")

	g.Kill()
	awaitValue(t, g.Start(), "meter", "total", "3500")
	meter.pulse(t, 7)
	lab.Must(t, g.Stop())
	awaitValue(t, g.Start(), "meter", "total", "3507")
}

func testRelay(t *testing.T) {
	const relay = pin(18)
	const config = "devices: {%s: {gpio: {}, poll: %s, points: {pump: {line: GPIO18, invert: true, " +
		"writable: true}}}}"
	relay.set(t, true) // the board's resistor, which holds the relay off
	levels := traceLevels(t)
	expect := func(after, want string, high bool) {
		t.Helper()
		if got := levels(); got != want || relay.high(t) != high {
			t.Fatalf("after %s the line was driven to %q and is high: %v; want %q and %v", after, got, relay.high(t), want, high)
		}
	}
	g := lab.NewGateway(t, config, "relays", "1s").Start()
	awaitValue(t, g, "relays", "pump", "false")
	expect("the start", "1", true)
	run(t, g, "write", "relays", "pump", "true")
	expect("a write", "0", false)

	reload(t, g, config, "relays", "2s")
	awaitValue(t, g, "relays", "pump", "true")
	expect("a reload", "", false)
	reload(t, g, config, "renamed", "2s")
	awaitValue(t, g, "renamed", "pump", "true")
	expect("a rename", "", false)

	lab.Must(t, g.Stop())
	expect("the stop", "1", true)
}

func testEdges(t *testing.T) {
	const door = pin(19)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `
devices:
  door: {priority: high, poll: 1h, gpio: {}, points: {open: {line: GPIO19, pull: up, debounce: 500ms}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`, broker).Start()
	readings := func() (records []lab.Record, levels []bool) {
		for _, r := range cloud.Records() {
			if r.Type == "" && !slices.ContainsFunc(records, func(seen lab.Record) bool { return seen.Seq == r.Seq }) {
				records = append(records, r)
				levels = append(levels, r.Values["open"].Bool())
			}
		}
		return records, levels
	}
	lab.Eventually(t, "the first reading", func() bool {
		records, _ := readings()
		return len(records) > 0
	})

	// The contact bounces, and both changes are over before the gateway sees either.
	g.Signal(syscall.SIGSTOP)
	door.pulse(t, 5)
	time.Sleep(1500 * time.Millisecond)
	between := time.Now().UnixMilli()
	door.pulse(t, 5)
	door.set(t, true)
	time.Sleep(1500 * time.Millisecond)
	resumed := time.Now().UnixMilli()
	g.Signal(syscall.SIGCONT)

	lab.Eventually(t, "both changes", func() bool {
		records, _ := readings()
		return len(records) >= 3
	})
	records, levels := readings()
	if !slices.Equal(levels, []bool{true, false, true}) {
		t.Fatalf("got %v, want the pull-up's level and one change each way", levels)
	}
	closed := records[1].TS
	opened := records[2].TS
	if closed > between || opened < between || opened > resumed {
		t.Errorf("the changes are dated %d and %d, want either side of %d and before %d", closed, opened, between, resumed)
	}
}

func testWithoutDaemon(t *testing.T) {
	pin(20).set(t, true)
	levels := traceLevels(t)
	g := lab.NewGateway(t, `
devices:
  io:
    gpio: {}
    points:
      button: {line: GPIO20, invert: true}
      pump:   {line: GPIO21, writable: true, initial: true}
      gate:   {line: GPIO22, writable: true, pulse: 50ms}
      typo:   {line: GPIO99}`)
	var record lab.Record
	lab.Must(t, json.Unmarshal([]byte(run(t, g, "read", "io", "--json")), &record))
	if record.Values["button"].String() != "false" || record.Errors["pump"] == "" ||
		!strings.Contains(record.Errors["typo"], "no line `GPIO99`") {
		t.Errorf("read gave %+v", record)
	}
	if output, err := g.CLI("write", "io", "pump", "true"); err == nil || !strings.Contains(output, "not running") {
		t.Errorf("a state that nothing would hold was not refused: %s", output)
	}
	if got := levels(); got != "" {
		t.Errorf("lines were driven to %q", got)
	}
	run(t, g, "write", "io", "gate", "true")
	if got := levels(); string(slices.Compact([]byte(got))) != "10" {
		t.Errorf("a pulse drove the line to %q", got)
	}
}
