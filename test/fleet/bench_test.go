//go:build bench

package fleet

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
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

// wireSite is a gateway's devices, and how long its uplink gathers their readings.
type wireSite struct {
	devices, points int
	poll, linger    string
}

// BenchmarkWireBytes counts the TCP payload, both ways and under TLS, between the real gateway and the real hub.
func BenchmarkWireBytes(b *testing.B) {
	for _, s := range []wireSite{
		{devices: 20, points: 100, poll: "100ms", linger: "1s"},
		{devices: 20, points: 100, poll: "100ms", linger: "500ms"},
		{devices: 20, points: 100, poll: "100ms", linger: "0s"},
		{devices: 4, points: 20, poll: "1s", linger: "500ms"},
		{devices: 4, points: 20, poll: "1s", linger: "10s"},
	} {
		b.Run(fmt.Sprintf("%dx%d/poll=%s/linger=%s", s.devices, s.points, s.poll, s.linger), s.measure)
	}
}

// startDevices returns the part of the config that declares them.
func (s wireSite) startDevices(b *testing.B) string {
	config := fmt.Sprintf("profiles:\n  meter:\n    poll: %s\n    points:\n", s.poll)
	for i := range s.points {
		config += fmt.Sprintf("      r%d: {holding: %[1]d}\n", i)
	}
	config += "devices:\n"
	for d := range s.devices {
		device, url := lab.Modbus(b)
		poll := 0
		device.OnRead = func() {
			poll++
			for address := range s.points {
				device.Set(uint16(address), register(d, poll, address))
			}
		}
		config += fmt.Sprintf("  dev%03d: {profile: meter, modbus: {url: %q}}\n", d, url)
	}
	return config
}

// traffic is what has passed up to a moment.
type traffic struct {
	at                    time.Time
	values, blocks, bytes float64
}

func (s wireSite) measure(b *testing.B) {
	ca := lab.NewAuthority(b)
	meter := &link.Meter{}
	h := lab.NewHub(b, ca, "").Start()
	g := lab.NewGateway(b, `
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: %s}}}
%s`, countedRelay(b, h.Address, meter), h.CLI("token", "issue", "lab"), ca.File, s.linger, s.startDevices(b)).Start()

	// Each sample is taken a little after a block, so that whole blocks and their acknowledgements are counted.
	sample := func() traffic {
		before := h.Metric("values_total")
		lab.Eventually(b, "a block", func() bool { return h.Metric("values_total") > before+float64(s.points) })
		time.Sleep(200 * time.Millisecond)
		metric := h.Scrape()
		return traffic{
			at:     time.Now(),
			values: metric("values_total"),
			blocks: metric("blocks_total"),
			bytes:  float64(meter.Sent.Load() + meter.Received.Load()),
		}
	}
	sample()
	first := sample()
	time.Sleep(9 * time.Second)
	last := sample()

	elapsed := last.at.Sub(first.at)
	bytes := last.bytes - first.bytes
	perValue := bytes / (last.values - first.values)
	if s.linger == "1s" && perValue > 2 {
		b.Errorf("%.2f bytes per value is over the target of 2", perValue)
	}
	cpu, rss := usage(g.Process)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(perValue, "bytes/value")
	b.ReportMetric(last.bytes/last.values, "bytes/value-from-the-start")
	b.ReportMetric((last.blocks-first.blocks)/elapsed.Seconds(), "blocks/s")
	b.ReportMetric(bytes/elapsed.Hours()*24/1e6, "MB/day")
	b.ReportMetric(cpu/last.values*1e6, "µs/value-from-the-start")
	b.ReportMetric(rss, "peak-MiB")
}

// load is a fleet of simulated gateways. Each uses the real uplink, with a TLS connection of its own.
type load struct {
	gateways, devices, points int
	every                     time.Duration // between blocks; 0 sends each as soon as the last is acknowledged
	nodes                     int           // of NATS; 0 is the embedded server
}

// BenchmarkSizing gives the figures of the fleet guide's table.
func BenchmarkSizing(b *testing.B) {
	for _, l := range []load{
		{gateways: 2000, devices: 4, points: 20, every: 10 * time.Second, nodes: 1},
		{gateways: 8000, devices: 4, points: 20, every: 10 * time.Second, nodes: 1},
		{gateways: 2000, devices: 4, points: 20, every: time.Second, nodes: 1},
		{gateways: 2000, devices: 4, points: 20, every: time.Second, nodes: 3},
		{gateways: 2000, devices: 10, points: 100, every: time.Second, nodes: 1},
		{gateways: 2000, devices: 20, points: 100, every: 0, nodes: 1},
		{gateways: 2000, devices: 20, points: 100, every: 0, nodes: 0},
		{gateways: 2000, devices: 20, points: 100, every: 0, nodes: 3},
	} {
		b.Run(fmt.Sprintf("%dx%d/%v/nodes=%d", l.gateways, l.devices*l.points, l.every, l.nodes), l.measure)
	}
}

func (l load) measure(b *testing.B) {
	var servers []*lab.Process
	url := ""
	if l.nodes > 0 {
		var nodes []*natsNode
		nodes, url = startNATS(b, l.nodes)
		for _, n := range nodes {
			servers = append(servers, n.Process)
		}
	}
	ca := lab.NewAuthority(b)
	h := lab.NewHub(b, ca, url).Start()
	conns := l.connect(b, h, ca)

	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	var acks tally
	for i, conn := range conns {
		running.Go(func() { l.send(ctx, conn, i, &acks) })
	}
	defer running.Wait()
	defer stop()
	time.Sleep(max(l.every, 3*time.Second))
	before := readTotals(b, h, servers)
	began := time.Now()
	acks.open.Store(true)
	time.Sleep(8 * time.Second)
	acks.open.Store(false)
	after := readTotals(b, h, servers)
	seconds := time.Since(began).Seconds()

	held := h.Metric("gateways")
	refused := h.Metric("refusals_total")
	if held != float64(l.gateways) || refused > 0 {
		b.Fatalf("the hub holds %v gateways, and refused %v blocks", held, refused)
	}
	_, hubRSS := usage(h.Process)
	_, natsRSS := usage(servers...)
	values := after.values - before.values
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(values/seconds, "values/s")
	b.ReportMetric((after.blocks-before.blocks)/seconds, "blocks/s")
	b.ReportMetric(float64(acks.p99().Milliseconds()), "ack-p99-ms")
	b.ReportMetric((after.hubCPU-before.hubCPU)/seconds, "hub-cores")
	b.ReportMetric(hubRSS, "hub-MiB")
	b.ReportMetric((after.natsCPU-before.natsCPU)/seconds, "nats-cores")
	b.ReportMetric(natsRSS, "nats-MiB")
	b.ReportMetric((after.loadCPU-before.loadCPU)/seconds, "load-cores")
	b.ReportMetric((after.storedBytes-before.storedBytes)/values, "stored-bytes/value")
}

// totals is what the hub has taken so far, and the CPU seconds that each party has used.
type totals struct {
	values, blocks, storedBytes float64
	hubCPU, natsCPU, loadCPU    float64
}

func readTotals(b *testing.B, h *lab.Hub, servers []*lab.Process) totals {
	metric := h.Scrape()
	hubCPU, _ := usage(h.Process)
	natsCPU, _ := usage(servers...)
	var own syscall.Rusage
	lab.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &own))
	return totals{
		values:      metric("values_total"),
		blocks:      metric("blocks_total"),
		storedBytes: metric("stored_bytes_total"),
		hubCPU:      hubCPU,
		natsCPU:     natsCPU,
		loadCPU:     time.Duration(own.Utime.Nano() + own.Stime.Nano()).Seconds(),
	}
}

func (l load) connect(b *testing.B, h *lab.Hub, ca *lab.Authority) []uplink.Conn {
	fleet, err := hub.OpenFleet(b.Context(), h.Connect())
	lab.Must(b, err)
	tokens := make([]string, l.gateways)
	for i := range tokens {
		tokens[i], err = fleet.Issue(b.Context(), fmt.Sprint("plant-", i))
		lab.Must(b, err)
	}
	conns := make([]uplink.Conn, l.gateways)
	var answering sync.WaitGroup
	var dialling errgroup.Group
	dialling.SetLimit(128)
	for i := range conns {
		dialling.Go(func() error {
			site := &agreeableSite{answering: &answering}
			env := uplink.Env{Gateway: fmt.Sprint("plant-", i), Meter: &link.Meter{}, Submit: site.submit, Health: healthOf(i)}
			conn, err := dial(b.Context(), h, ca, tokens[i], env)
			conns[i] = conn
			return err
		})
	}
	lab.Must(b, dialling.Wait())
	b.Cleanup(func() {
		h.Kill()
		for _, conn := range conns {
			conn.Close()
		}
		answering.Wait()
	})
	return conns
}

// dial connects a simulated gateway.
func dial(ctx context.Context, h *lab.Hub, ca *lab.Authority, token string, env uplink.Env) (conn uplink.Conn, err error) {
	settings := fmt.Appendf(nil, `{url: "grpcs://%s", token: %q, tls: {ca_file: %q}}`, h.Address, token, ca.File)
	doc := conf.Parse("load.yaml", settings)
	spec := grpc.Kind.Parse(doc.Root(), &uplink.Site{Gateway: env.Gateway})
	env.Log = slog.Default()
	transport := spec.Open(env)
	for range 5 { // a new cluster may still be settling its routes
		conn, err = transport.Dial(ctx, spec.Route().URL)
		if err == nil {
			break
		}
	}
	return conn, err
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
	for poll := 0; link.Sleep(ctx, time.Until(due)) && ctx.Err() == nil; poll++ {
		due = due.Add(l.every)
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

func (a *tally) add(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.open.Load() {
		a.times = append(a.times, d)
	}
}

func (a *tally) p99() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	slices.Sort(a.times)
	return a.times[len(a.times)*99/100]
}

// usage sums the processes' CPU seconds and peak resident MiB.
func usage(processes ...*lab.Process) (cpu, rss float64) {
	for _, p := range processes {
		cpu += p.CPUTime().Seconds()
		rss += float64(p.PeakRSS()) / (1 << 20)
	}
	return cpu, rss
}

// countedRelay returns an address that leads to target through meter.
func countedRelay(b *testing.B, target string, meter *link.Meter) string {
	listener := lab.Listen(b)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := meter.Dial(b.Context(), target); err == nil {
				go func() { _, _ = io.Copy(client, server) }()
				go func() { _, _ = io.Copy(server, client) }()
			}
		}
	}()
	return listener.Addr().String()
}
