//go:build faults

package faults

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"tidegate/edge/status"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

// runBits is how many low bits of a sequence number count within one run of the daemon.
const runBits = 28

// times is the full count, or a tenth of it with -short.
func times(full int) int {
	if testing.Short() {
		return full / 10
	}
	return full
}

// plant is a gateway that polls a normal and a high-priority device, each of which numbers its polls.
type plant struct {
	*lab.Gateway
	t         *testing.T
	sink      *sink
	meter     *lab.Polls
	registers *modbussim.Device // of the meter
	owed      []uint64          // for each run, how many of its messages must arrive
}

func newPlant(t *testing.T, stateDir, more string) *plant {
	p := &plant{Gateway: lab.NewGateway(t, ""), t: t, sink: newSink(t, nil, nil)}
	meter, meterURL := lab.Modbus(t)
	door, doorURL := lab.Modbus(t)
	p.registers = meter
	p.meter = lab.CountPolls(meter, 0)
	lab.CountPolls(door, 0)
	if stateDir != "" {
		p.StateDir = stateDir
	}
	// On a busy machine, a poll that timed out would be taken for one that was lost.
	p.Configure(`
devices:
  meter: {modbus: {url: %q, timeout: 20s}, poll: 10ms, points: {n: {holding: 0}, temp: {holding: 1}}}
  door: {modbus: {url: %q}, poll: 70ms, priority: high, points: {n: {holding: 0}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
%s`, meterURL, doorURL, p.sink.address, more)
	return p
}

// buffered is how many messages have left the rules in this run.
func (p *plant) buffered() uint64 {
	var s status.Snapshot
	lab.Must(p.t, p.Call("status", nil, &s))
	return uint64(s.Flow.Buffered)
}

// drain waits until a reading newer than all before it has arrived, and an alarm too.
func (p *plant) drain() {
	p.sink.setDown(false)
	p.Start()
	for _, device := range []string{"meter", "door"} {
		lab.Eventually(p.t, "the backlog to drain", func() bool {
			return slices.ContainsFunc(p.sink.received(), func(r lab.Record) bool {
				return r.Device == device && r.Seq>>runBits >= uint64(len(p.owed))
			})
		})
	}
}

// missing checks identity and order, and counts the messages that are owed and have not arrived.
func (p *plant) missing() (count int) {
	seen := map[uint64]string{}
	latest := map[string]int64{}
	records := p.sink.received()
	for _, r := range records {
		content := fmt.Sprint(r.Epoch, r.Type, r.Device, r.TS, r.Values["n"])
		if earlier, repeat := seen[r.Seq]; repeat {
			if earlier != content {
				p.t.Fatalf("seq %d was used for %s and %s", r.Seq, earlier, content)
			}
			continue
		}
		seen[r.Seq] = content
		if r.Type != "" || !r.Values["n"].Good() {
			continue
		}
		if r.Values["n"].Int() <= latest[r.Device] {
			p.t.Fatalf("poll %v of %s first came after poll %d", r.Values["n"], r.Device, latest[r.Device])
		}
		latest[r.Device] = r.Values["n"].Int()
	}
	var total uint64
	for run, owed := range p.owed {
		for n := range owed {
			if _, ok := seen[uint64(run)<<runBits+n+1]; !ok {
				count++
			}
		}
		total += owed
	}
	p.t.Logf("%d runs owed %d messages: %d missing, %d repeats", len(p.owed), total, count, len(records)-len(seen))
	return count
}

func TestSIGKILLLosesNothingThatHasLeftTheRules(t *testing.T) {
	p := newPlant(t, "", "buffer: {sync: 100ms}"+statefulRules)
	r := rand.New(rand.NewPCG(1, 1))
	for range times(200) {
		down := r.IntN(3) > 0
		p.sink.setDown(down)
		p.heat(r.IntN(2) == 0)
		p.Start()
		p.meter.AwaitMore(t, 1+r.Int64N(25))
		if !down {
			p.awaitAgreement()
		}
		p.sink.setDown(r.IntN(4) > 0)
		p.heat(r.IntN(2) == 0)
		p.meter.AwaitMore(t, r.Int64N(5))
		p.owed = append(p.owed, p.buffered())
		p.Kill()
	}
	p.drain()
	p.awaitAgreement()
	if p.missing() > 0 {
		t.Error("messages were lost")
	}
	p.wantExactState()
}

// cutConn ends after a number of bytes, and swallows its last answers.
type cutConn struct {
	net.Conn
	left, mute int
	cuts       *atomic.Int64
}

func (c *cutConn) Read(p []byte) (int, error) {
	if c.left == 0 {
		c.cuts.Add(1)
		return 0, os.ErrClosed
	}
	n, err := c.Conn.Read(p[:min(len(p), c.left)])
	c.left -= n
	return n, err
}

func (c *cutConn) Write(p []byte) (int, error) {
	if c.left < c.mute {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestLinkCutsLoseNothingAndSetNothingAside(t *testing.T) {
	// An uplink whose link keeps failing waits longer and longer, so the cuts are shared out.
	const uplinks = 15
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	var cuts atomic.Int64
	var sinks []*sink
	var config strings.Builder
	for i := range uplinks {
		r := rand.New(rand.NewPCG(2, uint64(i)))
		due := times(300) / uplinks
		sinks = append(sinks, newSink(t, func(conn net.Conn) net.Conn {
			due--
			if due < 0 {
				return conn
			}
			left := 400 + r.IntN(8000)
			return &cutConn{conn, left, r.IntN(left/4) * r.IntN(2), &cuts}
		}, nil))
		fmt.Fprintf(&config, "  u%d: {mqtt: {url: \"mqtt://%s\", keepalive: 2s}}\n", i, sinks[i].address)
	}
	g := lab.NewGateway(t, "devices: {meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}}}}\nuplinks:\n%s",
		url, &config).Start()
	for _, s := range sinks {
		lab.Eventually(t, "a connection that lasts", func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return len(s.conns) > times(300)/uplinks
		})
	}
	for _, s := range sinks {
		polls.AwaitAll(t, "meter", "n", s.received)
	}
	if output, _ := g.CLI("buffer"); strings.Contains(output, "set aside") {
		t.Error(output)
	}
	t.Logf("%d connections were broken, %d in mid-stream and the rest by a missing answer; %d polls reached every uplink",
		times(300), cuts.Load(), polls.Load())
}
