//go:build bench

package e2e

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/edge/status"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

const (
	reactionPoll      = 100 * time.Millisecond
	reactionRegisters = 100
	// One poll in hotEvery finds a boiler hot, with its pump running.
	hotEvery = 6
)

// reactions are the times from replies that cross a threshold to the writes that they cause.
type reactions struct {
	mu            sync.Mutex
	times         []time.Duration
	missed, stray int
}

func (r *reactions) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.times)
}

func (r *reactions) report(b *testing.B, who string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.missed+r.stray > 0 || len(r.times) == 0 {
		b.Fatalf("%s: %d crossings led to a write and %d to none, and %d writes had no cause",
			who, len(r.times), r.missed, r.stray)
	}
	slices.Sort(r.times)
	micros := func(percentile int) float64 {
		return float64(r.times[(len(r.times)-1)*percentile/100].Microseconds())
	}
	b.ReportMetric(micros(50), who+"-median-µs")
	b.ReportMetric(micros(99), who+"-p99-µs")
	b.ReportMetric(micros(100), who+"-worst-µs")
}

// boiler is a device that is timed at its socket.
type boiler struct {
	net.Listener
	*reactions
	hot     bool
	crossed time.Time // when the reply that awaits its write was sent
}

func timedBoiler(b *testing.B, number int, r *reactions) (address string) {
	timed := &boiler{Listener: lab.Listen(b), reactions: r}
	device := &modbussim.Device{}
	random := rand.New(rand.NewPCG(1, uint64(number)))
	polls := number
	device.OnRead = func() {
		for address := uint16(2); address < reactionRegisters; address++ {
			device.Set(address, device.Get(address)+uint16(random.IntN(3)))
		}
		polls++
		timed.hot = polls%hotEvery == 0
		if timed.hot {
			device.Set(0, 90, 1)
		} else {
			device.Set(0, 70)
		}
	}
	go device.ServeTCP(timed)
	return timed.Addr().String()
}

func (b *boiler) Accept() (net.Conn, error) {
	conn, err := b.Listener.Accept()
	return timedConn{conn, b}, err
}

type timedConn struct {
	net.Conn
	boiler *boiler
}

func (c timedConn) Write(reply []byte) (int, error) {
	b := c.boiler
	now := time.Now()
	b.mu.Lock()
	read := reply[7] == 3
	switch {
	case read && b.hot:
		if !b.crossed.IsZero() {
			b.missed++
		}
		b.crossed = now
	case !read && b.crossed.IsZero():
		b.stray++
	case !read:
		b.times = append(b.times, now.Sub(b.crossed))
		b.crossed = time.Time{}
	}
	b.mu.Unlock()
	return c.Conn.Write(reply)
}

// BenchmarkRuleReactionTime measures the time from the reply that crosses a threshold
// to the write that it causes. The broker is down, and 20 devices with 100
// registers each are polled every 100 ms, all through the same rules. A bare
// client with 20 boilers of its own shows how much of that is the machine's.
func BenchmarkRuleReactionTime(b *testing.B) { timeReactions(b, "", "") }

func BenchmarkRuleReactionTimeBesideAnEndlessScript(b *testing.B) {
	timeReactionsBeside(b, `{script: {transform: "for (;;) {}", timeout: 1s}}`)
}

func BenchmarkRuleReactionTimeBesideAnEndlessExpression(b *testing.B) {
	timeReactionsBeside(b, `{filter: "let ns = 1..5000; count(ns, count(ns, count(ns, # > n) > 0) > 0) > 0"}`)
}

// timeReactionsBeside adds devices whose one node never returns. There are enough
// of them that one is always running, although a script rests after it has been stopped.
func timeReactionsBeside(b *testing.B, node string) {
	_, url := lab.Modbus(b)
	var devices strings.Builder
	for i := range 12 {
		fmt.Fprintf(&devices, "  endless%d: {chain: endless, poll: 50ms, modbus: {url: %q}, points: {n: {holding: 0}}}\n", i, url)
	}
	nodes := timeReactions(b, devices.String(), "  endless: ["+node+"]")
	endless := nodes[len(nodes)-1]
	b.ReportMetric(float64(endless.Failures), "stopped-runs")
	if endless.Failures == 0 {
		b.Error("the endless node never ran")
	}
}

// timeReactions runs the boilers beside other devices and their chain. It returns the state of the rules at the end.
func timeReactions(b *testing.B, otherDevices, otherChain string) []status.Node {
	const devices = 20
	const crossings = 1000
	var gateway, bare reactions
	var config strings.Builder
	config.WriteString(otherDevices)
	var addresses []string
	for i := range devices {
		fmt.Fprintf(&config, "  d%d: {profile: p, modbus: {url: 'tcp://%s'}}\n", i, timedBoiler(b, i, &gateway))
		addresses = append(addresses, timedBoiler(b, i, &bare))
	}
	fmt.Fprintf(&config,
		"profiles:\n  p:\n    poll: %v\n    points:\n      temp: {holding: 0}\n      pump: {holding: 1, writable: true}\n",
		reactionPoll)
	for address := 2; address < reactionRegisters; address++ {
		fmt.Fprintf(&config, "      r%d: {holding: %[1]d}\n", address)
	}
	g := lab.NewGateway(b, `
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
rules:
  main: [{compute: {f: temp * 1.8 + 32}}, {alarm: {type: hot, when: temp > 85, clear: temp < 80}, next: {active: stop}}]
  stop: [{write: {point: pump, value: 0}}]
%s
devices:
%s`, lab.FreeAddress(b), otherChain, &config).Start()
	client := exec.Command(os.Args[0], "-test.run=^TestBareInterlock$")
	client.Env = append(os.Environ(), "BOILERS="+strings.Join(addresses, " "))
	lab.Start(b, client)
	lab.Eventually(b, "enough crossings", func() bool { return gateway.count() >= crossings })
	nodes := g.Snapshot().Rules
	lab.Must(b, g.Stop())
	gateway.report(b, "tidegate")
	bare.report(b, "bare")
	b.ReportMetric(0, "ns/op")
	return nodes
}

// TestBareInterlock is the least that a program can do to stop the pumps. It runs until it is killed.
func TestBareInterlock(t *testing.T) {
	boilers := strings.Fields(os.Getenv("BOILERS"))
	if len(boilers) == 0 {
		t.Skip("BenchmarkRuleReactionTime runs it")
	}
	var all sync.WaitGroup
	for _, address := range boilers {
		conn, err := net.Dial("tcp", address)
		lab.Must(t, err)
		ask := func(function, register, operand byte, reply []byte) {
			_, _ = conn.Write([]byte{0, 0, 0, 0, 0, 6, 1, function, 0, register, 0, operand})
			_, err = io.ReadFull(conn, reply)
		}
		all.Go(func() {
			reply := make([]byte, 9+2*reactionRegisters)
			for tick := time.Tick(reactionPoll); err == nil; <-tick {
				ask(3, 0, reactionRegisters, reply)
				if reply[10] > 85 {
					ask(6, 1, 0, reply[:12])
				}
			}
		})
	}
	all.Wait()
}
