//go:build bench

package fleet

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"tidegate/edge/uplink"
	"tidegate/edge/uplink/grpc"
	"tidegate/hub"
	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// register is a plant's data: a quarter each of constants, slow ramps, counters and six bits of noise.
func register(device, poll, address int) uint16 {
	base := int(rand.NewPCG(uint64(device), uint64(address)).Uint64() % 30000)
	return uint16(base + [...]int{0, poll / 20, poll * (1 + address%7), rand.N(64)}[address%4])
}

// TestWireBytes counts the TCP payload, both ways and under TLS, between the real gateway and the real hub.
func TestWireBytes(t *testing.T) {
	fmt.Print("| Site | `linger` | Bytes per value | Blocks/s | MB per day |\n|---|---|---|---|---|\n")
	for _, c := range []struct {
		devices, points int
		poll, linger    string
	}{
		{20, 100, "100ms", "1s"},
		{20, 100, "100ms", "500ms"},
		{20, 100, "100ms", "0s"},
		{4, 20, "1s", "500ms"},
		{4, 20, "1s", "10s"},
	} {
		t.Run(fmt.Sprintf("%dx%d/%s", c.devices, c.points, c.linger), func(t *testing.T) {
			ca := lab.NewAuthority(t)
			meter := &link.Meter{}
			h := lab.NewHub(t, ca, "").Start()
			config := fmt.Sprintf("uplinks: {hub: {grpc: {url: \"grpcs://%s\", token: %q, tls: {ca_file: %q}, linger: %s}}}\n"+
				"profiles:\n  meter:\n    poll: %s\n    points:\n",
				countedRelay(t, h.Address, meter), h.CLI("token", "issue", "lab"), ca.File, c.linger, c.poll)
			for i := range c.points {
				config += fmt.Sprintf("      r%d: {holding: %[1]d}\n", i)
			}
			config += "devices:\n"
			for d := range c.devices {
				device, url := lab.Modbus(t)
				poll := 0
				device.OnRead = func() {
					poll++
					for address := range c.points {
						device.Set(uint16(address), register(d, poll, address))
					}
				}
				config += fmt.Sprintf("  dev%03d: {profile: meter, modbus: {url: %q}}\n", d, url)
			}
			g := lab.NewGateway(t, "%s", config).Start()
			// Each sample is taken a little after a block, so that whole blocks and their acknowledgements are counted.
			sample := func() (values, blocks, bytes float64, at time.Time) {
				before := h.Metric("values_total")
				lab.Eventually(t, "a block", func() bool { return h.Metric("values_total") > before+float64(c.points) })
				time.Sleep(200 * time.Millisecond)
				metric := h.Scrape()
				return metric("values_total"), metric("blocks_total"),
					float64(meter.Sent.Load() + meter.Received.Load()), time.Now()
			}
			sample()
			values0, blocks0, bytes0, began := sample()
			time.Sleep(9 * time.Second)
			values, blocks, bytes, ended := sample()
			perValue := (bytes - bytes0) / (values - values0)
			elapsed := ended.Sub(began)
			fmt.Printf("| %d devices × %d values every %s | %s | %.2f | %.1f | %.0f |\n", c.devices, c.points, c.poll, c.linger,
				perValue, (blocks-blocks0)/elapsed.Seconds(), (bytes-bytes0)/elapsed.Hours()*24/1e6)
			if c.linger == "1s" && perValue > 2 {
				t.Error("that is over the target of 2 bytes per value")
			}
			cpu, rss := usage(t, g.Pid)
			t.Logf("the gateway: %.2f µs of CPU per value, start included; peak RSS %.1f MiB; "+
				"%.2f bytes per value with the handshake and schemas", cpu/values*1e6, rss, bytes/values)
		})
	}
}

// load is a fleet of simulated gateways. Each uses the real uplink, with a TLS connection of its own.
type load struct {
	gateways, devices, points int
	every                     time.Duration // between blocks; 0 sends each as soon as the last is acknowledged
	nodes                     int           // of NATS; 0 is the embedded server
}

// TestSizing prints the fleet guide's table.
func TestSizing(t *testing.T) {
	fmt.Print("| Gateways | Block | NATS | Values/s | Blocks/s | Ack p99, "+
		"ms | Hub cores | Hub MiB | NATS cores | NATS MiB | Load cores | Stored bytes per value |\n",
		strings.Repeat("|---", 12), "|\n")
	for _, l := range []load{
		{2000, 4, 20, 10 * time.Second, 1},
		{8000, 4, 20, 10 * time.Second, 1},
		{2000, 4, 20, time.Second, 1},
		{2000, 4, 20, time.Second, 3},
		{2000, 10, 100, time.Second, 1},
		{2000, 20, 100, 0, 1},
		{2000, 20, 100, 0, 0},
		{2000, 20, 100, 0, 3},
	} {
		t.Run(fmt.Sprintf("%dx%d/%v/nodes=%d", l.gateways, l.devices*l.points, l.every, l.nodes), l.measure)
	}
}

func (l load) measure(t *testing.T) {
	var servers []int
	url := ""
	layout := "embedded"
	if l.nodes > 0 {
		var nodes []*natsNode
		nodes, url = startNATS(t, l.nodes)
		for _, n := range nodes {
			servers = append(servers, n.Pid)
		}
		layout = map[int]string{1: "1 node", 3: "3 nodes"}[l.nodes]
	}
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, url).Start()
	conns := l.connect(t, h, ca)

	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var acks tally
	for i, conn := range conns {
		running.Go(func() { l.send(ctx, conn, i, &acks) })
	}
	defer running.Wait()
	defer stop()
	time.Sleep(max(l.every, 3*time.Second))
	read := func() (counts [6]float64) {
		metric := h.Scrape()
		counts[0] = metric("values_total")
		counts[1] = metric("blocks_total")
		counts[2] = metric("stored_bytes_total")
		counts[3], _ = usage(t, h.Pid)
		counts[4], _ = usage(t, servers...)
		counts[5], _ = usage(t, os.Getpid())
		return counts
	}
	before := read()
	began := time.Now()
	acks.open.Store(true)
	time.Sleep(8 * time.Second)
	acks.open.Store(false)
	rates := read()
	elapsed := time.Since(began)
	for i := range rates {
		rates[i] = (rates[i] - before[i]) / elapsed.Seconds()
	}
	if held, errs := h.Metric("gateways"), h.Metric("refusals_total"); held != float64(l.gateways) || errs > 0 {
		t.Fatalf("the hub holds %v gateways, and refused %v blocks", held, errs)
	}
	_, hubRSS := usage(t, h.Pid)
	_, natsRSS := usage(t, servers...)
	pace := "flat out"
	if l.every > 0 {
		pace = fmt.Sprint("every ", l.every)
	}
	fmt.Printf("| %d | %d values, %s | %s | %.0f | %.0f | %d | %.2f | %.0f | %.2f | %.0f | %.2f | %.1f |\n",
		l.gateways, l.devices*l.points, pace, layout, rates[0], rates[1], acks.p99().Milliseconds(),
		rates[3], hubRSS, rates[4], natsRSS, rates[5], rates[2]/rates[0])
}

func (l load) connect(t *testing.T, h *lab.Hub, ca *lab.Authority) []uplink.Conn {
	fleet, err := hub.OpenFleet(t.Context(), h.Connect())
	lab.Must(t, err)
	conns := make([]uplink.Conn, l.gateways)
	var dialling errgroup.Group
	dialling.SetLimit(128)
	for i := range conns {
		dialling.Go(func() error {
			name := fmt.Sprint("plant-", i)
			token, err := fleet.Issue(t.Context(), name)
			if err != nil {
				return err
			}
			doc := conf.Parse("load.yaml",
				fmt.Appendf(nil, `{url: "grpcs://%s", token: %q, tls: {ca_file: %q}}`, h.Address, token, ca.File))
			spec := grpc.Kind.Parse(doc.Root(), &uplink.Site{Gateway: name})
			transport := spec.Open(uplink.Env{Gateway: name, Log: slog.Default(), Meter: &link.Meter{}})
			for range 5 { // a new cluster may still be settling its routes
				conns[i], err = transport.Dial(t.Context(), spec.Route().URL)
				if err == nil {
					break
				}
			}
			return err
		})
	}
	lab.Must(t, dialling.Wait())
	t.Cleanup(func() {
		h.Kill()
		for _, conn := range conns {
			conn.Close()
		}
	})
	return conns
}

// send plays one gateway, whose blocks hold one poll of each device.
func (l load) send(ctx context.Context, conn uplink.Conn, gateway int, acks *tally) {
	names := make([]string, l.points)
	for i := range names {
		names[i] = fmt.Sprint("r", i)
	}
	batch := make([]*message.Message, l.devices)
	for d := range batch {
		batch[d] = &message.Message{
			Schema: message.NewSchema(message.Telemetry, names...),
			Device: fmt.Sprintf("dev%03d", d),
			Epoch:  1,
			Values: make([]message.Value, l.points),
		}
	}
	due := time.Now().Add(l.every * time.Duration(gateway) / time.Duration(l.gateways))
	answered := make(chan error, 1)
	for poll := 0; link.Sleep(ctx, time.Until(due)) && ctx.Err() == nil; poll, due = poll+1, due.Add(l.every) {
		began := time.Now()
		for d, m := range batch {
			m.Seq = uint64(poll*l.devices + d + 1)
			m.Stamp.Unix = began.UnixMilli()
			for address := range m.Values {
				m.Values[address] = message.IntValue(int64(register(gateway*l.devices+d, poll, address)))
			}
		}
		_, _ = conn.Send(ctx, batch, conn.Limits().Bytes, func(err error) { answered <- err })
		select {
		case err := <-answered:
			if err != nil {
				return
			}
			acks.add(time.Since(began))
		case <-ctx.Done():
		}
	}
}

// tally collects how long acknowledgements take, while it is open.
type tally struct {
	open  atomic.Bool
	mu    sync.Mutex
	times []time.Duration
}

func (t *tally) add(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open.Load() {
		t.times = append(t.times, d)
	}
}

func (t *tally) p99() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	slices.Sort(t.times)
	return t.times[len(t.times)*99/100]
}

// usage sums the processes' CPU seconds and peak resident MiB.
func usage(t *testing.T, pids ...int) (cpu, rss float64) {
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		lab.Must(t, err)
		for _, ticks := range strings.Fields(string(stat))[13:15] {
			n, _ := strconv.ParseFloat(ticks, 64)
			cpu += n / 100
		}
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		lab.Must(t, err)
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		kib, _ := strconv.ParseFloat(strings.Fields(peak)[0], 64)
		rss += kib / 1024
	}
	return cpu, rss
}

// countedRelay returns an address that leads to target through meter.
func countedRelay(t *testing.T, target string, meter *link.Meter) string {
	listener := lab.Listen(t)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := meter.Dial(t.Context(), target); err == nil {
				go func() { _, _ = io.Copy(client, server) }()
				go func() { _, _ = io.Copy(server, client) }()
			}
		}
	}()
	return listener.Addr().String()
}
