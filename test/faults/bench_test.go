//go:build bench

package faults

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"tidegate/buffer"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// pileUp fills a gateway's buffer with readings of random numbers, which do not compress, and returns how many.
func pileUp(b *testing.B, g *lab.Gateway, size int64) (count int64) {
	backlog, err := buffer.Open(g.StateDir, buffer.Settings{
		MaxSize: 2 << 30,
		Sync:    time.Second,
	}, []string{"cloud"}, slog.New(slog.DiscardHandler))
	lab.Must(b, err)
	names := make([]string, 100)
	for i := range names {
		names[i] = fmt.Sprint("r", i)
	}
	schema := message.NewSchema(message.Telemetry, names...)
	r := rand.New(rand.NewPCG(1, 1))
	for backlog.Stats().Bytes < size {
		batch := make([]*message.Message, 4000)
		for i := range batch {
			batch[i] = &message.Message{
				Schema: schema,
				Device: "old",
				Stamp:  clock.Now(),
				Values: make([]message.Value, len(names)),
			}
			for j := range names {
				batch[i].Values[j] = message.IntValue(r.Int64())
			}
		}
		backlog.Append(batch)
		lab.Must(b, backlog.Flush())
		count += int64(len(batch))
	}
	lab.Must(b, backlog.Close())
	return count
}

// BenchmarkGibibyteBacklog measures the time to start on a backlog of 1 GiB,
// and the memory to drain it beside 20,000 live values a second.
func BenchmarkGibibyteBacklog(b *testing.B) {
	var old atomic.Int64
	s := newSink(b, nil, func(payload []byte) {
		old.Add(int64(bytes.Count(payload, []byte(`"old"`))))
	})
	var config strings.Builder
	fmt.Fprintf(&config,
		"buffer: {max_size: 2GiB}\nuplinks: {cloud: {mqtt: {url: \"mqtt://%s\"}}}\nprofiles:\n  meter:\n    poll: 100ms\n"+
			"    points:\n", s.address)
	for i := range 100 {
		fmt.Fprintf(&config, "      r%d: {holding: %[1]d}\n", i)
	}
	config.WriteString("devices:\n")
	for i := range 20 {
		_, url := lab.Modbus(b)
		fmt.Fprintf(&config, "  meter-%d: {profile: meter, modbus: {url: %q}}\n", i, url)
	}
	g := lab.NewGateway(b, "%s", &config).Start()
	time.Sleep(8 * time.Second)
	steady := float64(g.PeakRSS()) / (1 << 20)
	lab.Must(b, g.Stop())

	count := pileUp(b, g, 1<<30)
	began := time.Now()
	g.Start()
	opened := time.Since(began)
	for step := int64(1); step <= 20; step++ {
		lab.Eventually(b, "the drain to go on", func() bool { return old.Load() >= count*step/20 })
	}
	drained := time.Since(began)
	peak := float64(g.PeakRSS()) / (1 << 20)
	var stats buffer.Stats
	lab.Eventually(b, "the space to come back", func() bool {
		return g.Call("buffer", nil, &stats) == nil && stats.Bytes < 1<<20
	})
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(count), "readings")
	b.ReportMetric(opened.Seconds(), "start-s")
	b.ReportMetric(drained.Seconds(), "drain-s")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(peak-steady, "MiB-above-steady")
	if old.Load() != count {
		b.Errorf("%d readings arrived", old.Load())
	}
}

// slowConn reads at 256 kbit/s.
type slowConn struct {
	net.Conn
	free time.Time
}

func (c *slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p[:min(len(p), 1400)])
	if now := time.Now(); now.Sub(c.free) > 20*time.Millisecond {
		c.free = now
	}
	c.free = c.free.Add(time.Duration(n) * time.Second / 32_000)
	time.Sleep(time.Until(c.free))
	return n, err
}

// BenchmarkAlarmDelayInASlowDrain measures how long alarms and answers to commands take
// while a backlog drains at 256 kbit/s.
func BenchmarkAlarmDelayInASlowDrain(b *testing.B) {
	const span = 20 * time.Second
	var mu sync.Mutex
	var alarms, answers []time.Duration
	var carried int
	s := newSink(b, func(conn net.Conn) net.Conn { return &slowConn{Conn: conn} }, func(payload []byte) {
		mu.Lock()
		defer mu.Unlock()
		carried += len(payload)
		var answer struct{ ID int64 }
		if json.Unmarshal(payload, &answer) == nil {
			answers = append(answers, time.Since(time.UnixMilli(answer.ID)))
			return
		}
		var records []lab.Record
		if err := json.Unmarshal(payload, &records); err != nil {
			b.Error(err)
		}
		for _, r := range records {
			if r.Type == "alarm" {
				alarms = append(alarms, time.Since(time.UnixMilli(r.TS)))
			}
		}
	})
	device, url := lab.Modbus(b)
	lab.CountPolls(device, 0)
	g := lab.NewGateway(b, `
devices: {door: {modbus: {url: %q}, poll: 370ms, points: {n: {holding: 0}}}}
rules: {main: [{alarm: {type: open, when: n %% 2 == 1}}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`, url, s.address)
	pileUp(b, g, 1<<20)
	g.Start()
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(430 * time.Millisecond) {
		s.ping()
	}
	mu.Lock()
	defer mu.Unlock()
	if len(alarms) < 20 || len(answers) < 20 {
		b.Fatalf("%d alarms and %d answers arrived", len(alarms), len(answers))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slices.Max(alarms).Seconds(), "slowest-alarm-s")
	b.ReportMetric(slices.Max(answers).Seconds(), "slowest-answer-s")
	b.ReportMetric(float64(carried)*8/1000/span.Seconds(), "kbit/s")
}

// ping sends a command whose id is the time.
func (s *sink) ping() {
	s.mu.Lock()
	defer s.mu.Unlock()
	request := fmt.Appendf(nil, `{"id":%d,"method":"ping"}`, time.Now().UnixMilli())
	for conn := range s.conns {
		send(conn, &packets.Publish{Topic: "tidegate/lab/rpc/request", Payload: request, Properties: &packets.Properties{}})
	}
}
