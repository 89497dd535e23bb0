package hub

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"tidegate/internal/metrics"
	"tidegate/internal/web"
)

type counts struct {
	gateways, connects, turnedAway           atomic.Int64
	blocks, records, values, messages, bytes atomic.Int64
	duplicates, refusals, publishErrors      atomic.Int64
	commands, commandFailures                atomic.Int64
	healthReports                            atomic.Int64
	storeNanos, throttledNanos               atomic.Int64
}

func (m *counts) published(records, values, bytes int) {
	m.messages.Add(1)
	m.records.Add(int64(records))
	m.values.Add(int64(values))
	m.bytes.Add(int64(bytes))
}

// Handler serves /metrics, in Prometheus's text format, and /healthz.
// ofFleet adds what is the same on every hub. It is left out while NATS is away, or if the request says fleet=no.
func (h *Hub) Handler(ofFleet func(context.Context, *metrics.Page)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		var page metrics.Page
		h.addMetrics(&page)
		if ofFleet != nil && h.healthy() && r.URL.Query().Get("fleet") != "no" {
			ofFleet(r.Context(), &page)
		}
		_ = web.Serve(w, r, metrics.ContentType, func(out *bufio.Writer) error {
			_, err := out.Write(page.Bytes())
			return err
		})
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !h.healthy() {
			http.Error(w, "NATS is away", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}

func (h *Hub) addMetrics(page *metrics.Page) {
	counter := func(name, help string, value float64) { page.Counter("tidegate_hub_"+name+"_total", help).Add(value) }
	m := &h.counts
	page.Gauge("tidegate_hub_nats_connected", "1 while the hub is connected to NATS.").Add(metrics.Bool(h.healthy()))
	page.Gauge("tidegate_hub_gateways", "Gateways that are connected.").Add(float64(m.gateways.Load()))
	counter("connects", "Streams that were accepted.", float64(m.connects.Load()))
	counter("turned_away", "Streams that were not.", float64(m.turnedAway.Load()))
	counter("blocks", "Blocks that were decoded.", float64(m.blocks.Load()))
	counter("store_seconds", "Time that blocks spent being stored.", time.Duration(m.storeNanos.Load()).Seconds())
	counter("records", "Readings and events that were stored.", float64(m.records.Load()))
	counter("values", "Values in those records.", float64(m.values.Load()))
	counter("messages", "JetStream messages that hold them.", float64(m.messages.Load()))
	counter("stored_bytes", "Bytes of JSON in those messages.", float64(m.bytes.Load()))
	counter("duplicates", "Records that were dropped because JetStream had them.", float64(m.duplicates.Load()))
	counter("refusals", "Blocks that could never be stored.", float64(m.refusals.Load()))
	counter("publish_errors", "Attempts to store that failed.", float64(m.publishErrors.Load()))
	counter("throttled_seconds", "Time that gateways were held to the rate limit.",
		time.Duration(m.throttledNanos.Load()).Seconds())
	counter("commands", "Commands for gateways.", float64(m.commands.Load()))
	counter("command_failures", "Commands that the hub answered because the gateway did not.", float64(m.commandFailures.Load()))
	counter("health_reports", "Reports of health that were stored.", float64(m.healthReports.Load()))
	page.Process(metrics.ReadProcess(), h.began)
}
