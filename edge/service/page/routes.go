package page

import (
	"embed"
	"fmt"
	"io/fs"
	"net/http"

	"golang.org/x/time/rate"

	"tidegate/edge/status"
	"tidegate/internal/inert"
	"tidegate/internal/metrics"
	"tidegate/internal/web"
)

//go:embed files
var embedded embed.FS

// snapshotRate bounds the CPU that all clients together can take, in snapshots a second. The rest wait.
const snapshotRate = 20

func (s *Server) routes() http.Handler {
	snapshots := rate.NewLimiter(snapshotRate, snapshotRate)
	withSnapshot := func(serve func(http.ResponseWriter, *http.Request, *status.Snapshot)) http.HandlerFunc {
		return web.Paced(snapshots, func(w http.ResponseWriter, r *http.Request) { serve(w, r, s.env.Snapshot()) })
	}
	// A slow download must not keep trends waiting, so each has places of its own.
	queries := make(chan struct{}, maxQueries)
	downloads := make(chan struct{}, maxQueries)
	files, _ := fs.Sub(embedded, "files")
	mux := http.NewServeMux()
	mux.Handle("GET /", web.Files(files))
	mux.Handle("GET /view.json", withSnapshot(s.serveView))
	mux.Handle("GET /points.json", web.Paced(snapshots, s.servePoints))
	mux.Handle("GET /trend.json", s.withHistory(queries, serveTrend))
	mux.Handle("GET /log.json", s.withHistory(queries, serveLog))
	mux.Handle("GET /trend.csv", s.withHistory(downloads, serveCSV))
	mux.Handle("GET /status.json", withSnapshot(web.ServeJSON[*status.Snapshot]))
	mux.Handle("GET /metrics", withSnapshot(serveMetrics))
	mux.Handle("GET /healthz", withSnapshot(serveHealth))
	mux.HandleFunc("GET /livez", s.serveLive)
	if s.config.Operate {
		mux.Handle("POST /action", web.Paced(rate.NewLimiter(actionRate, actionRate), s.serveAction))
	}
	return mux
}

func serveMetrics(w http.ResponseWriter, _ *http.Request, snapshot *status.Snapshot) {
	w.Header().Set("Content-Type", metrics.ContentType)
	_, _ = w.Write(snapshot.Metrics())
}

func serveHealth(w http.ResponseWriter, _ *http.Request, snapshot *status.Snapshot) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if snapshot.Health == status.Fault {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintln(w, snapshot.Health)
	for _, p := range snapshot.Problems {
		fmt.Fprintf(w, "%s: %s\n", p.Level, inert.Text(p.String()))
	}
}

func (s *Server) serveLive(w http.ResponseWriter, _ *http.Request) {
	if err := s.env.Stuck(); err != nil {
		http.Error(w, inert.Text(err.Error()), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, status.OK)
}
