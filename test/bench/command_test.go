//go:build bench

package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"tidegate/buffer"
	"tidegate/edge/command"
	"tidegate/internal/clock"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/test/lab"
)

// BenchmarkWriteDuringADrain times commands from publication to answer, under
// the steady load, for as long as a backlog of 100 MB on disk takes to drain.
func BenchmarkWriteDuringADrain(b *testing.B) {
	broker := lab.NewMosquitto(b).Start()
	g := lab.NewGateway(b, "%suplinks: {cloud: {mqtt: {url: \"mqtt://%s\"}}}", steady.serve(b).config, broker.Address)
	fill(b, g, 100e6)

	arrivals := make(chan []byte, 16)
	var url link.URL
	lab.Must(b, url.UnmarshalText([]byte("mqtt://"+broker.Address)))
	cloud, err := mqttconn.Dial(b.Context(), url, mqttconn.Options{
		Settings: mqttconn.Settings{ClientID: "cloud", Keepalive: time.Hour},
		Handle: func(m mqttconn.Incoming) {
			m.Ack()
			arrivals <- m.Payload
		},
	})
	lab.Must(b, err)
	defer cloud.Abort()
	lab.Must(b, cloud.Subscribe(b.Context(), "tidegate/lab/rpc/response"))
	lab.Must(b, cloud.Subscribe(b.Context(), "tidegate/lab/status"))
	g.Start()
	<-arrivals

	var waits []time.Duration
	began := time.Now()
	for id := 0; id%10 != 0 || g.Snapshot().Uplinks[0].Backlog > 1000; id++ {
		request := fmt.Appendf(nil, `{"id":%d,"method":"write","params":{"device":"d%d","point":"r1","value":%[1]d}}`,
			id, id%steady.devices)
		sent := time.Now()
		lab.Must(b, cloud.Publish(mqttconn.Publication{Topic: "tidegate/lab/rpc/request", Payload: request}, func(error) {}))
		var response command.Response
		lab.Must(b, json.Unmarshal(<-arrivals, &response))
		waits = append(waits, time.Since(sent))
		lab.Must(b, response.Decode(nil))
		time.Sleep(20*time.Millisecond - time.Since(sent))
	}
	slices.Sort(waits)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(waits)), "writes")
	b.ReportMetric(float64(g.Snapshot().Uplinks[0].Delivered), "messages")
	b.ReportMetric(time.Since(began).Seconds(), "drain-s")
	b.ReportMetric(waits[len(waits)/2].Seconds()*1e3, "p50-ms")
	b.ReportMetric(waits[len(waits)*99/100].Seconds()*1e3, "p99-ms")
}

// fill gives a stopped gateway a backlog of random registers.
func fill(b *testing.B, g *lab.Gateway, bytes int64) {
	b.Setenv("RUNTIME_DIRECTORY", g.Dir)
	log, err := buffer.Open(g.StateDir, buffer.Defaults, []string{"cloud"}, slog.New(slog.DiscardHandler))
	lab.Must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		log.Run(ctx)
	}()
	names := make([]string, steady.points)
	for i := range names {
		names[i], _, _ = integers(i)
	}
	schema := message.NewSchema(message.Telemetry, names...)
	for log.Stats().Bytes < bytes {
		batch := make([]*message.Message, 200)
		for i := range batch {
			values := make([]message.Value, len(names))
			for j := range values {
				values[j] = message.IntValue(rand.Int64N(1 << 16))
			}
			batch[i] = &message.Message{
				Schema: schema,
				Device: fmt.Sprint("d", i%steady.devices),
				Values: values,
				Stamp:  clock.Now(),
			}
		}
		log.Append(batch)
	}
	cancel()
	<-stopped
	lab.Must(b, log.Close())
}
