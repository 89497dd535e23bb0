package page

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"slices"

	"golang.org/x/time/rate"

	"tidegate/edge/status"
	"tidegate/internal/inert"
	"tidegate/internal/metrics"
)

//go:embed files
var embedded embed.FS

const (
	// snapshotRate bounds the CPU that all clients together can take, in snapshots a second. The rest wait.
	snapshotRate = 20
	// preview is how many points the page shows of a device that has not been opened.
	preview = 6
	// maxShown bounds the points in one answer.
	maxShown = 3000
)

func (s *Server) routes() http.Handler {
	limiter := rate.NewLimiter(snapshotRate, snapshotRate)
	paced := func(serve func(http.ResponseWriter, *http.Request, *status.Snapshot)) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if limiter.Wait(r.Context()) == nil {
				serve(w, r, s.env.Snapshot())
			}
		}
	}
	files, _ := fs.Sub(embedded, "files")
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.Handle("GET /view.json", paced(s.serveView))
	mux.Handle("GET /status.json", paced(serveStatus))
	mux.Handle("GET /metrics", paced(serveMetrics))
	mux.Handle("GET /healthz", paced(serveHealth))
	mux.HandleFunc("GET /livez", s.serveLive)
	return mux
}

func serveJSON(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(body)
}

func serveStatus(w http.ResponseWriter, _ *http.Request, snapshot *status.Snapshot) {
	serveJSON(w, snapshot)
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

// view is what the page draws: the snapshot, and the points of the devices on its screen.
type view struct {
	Status  *status.Snapshot `json:"status"`
	Shown   []shownDevice    `json:"shown"`
	Preview int              `json:"preview"`
	Period  status.Seconds   `json:"sample_period_s"`
}

type shownDevice struct {
	Name   string       `json:"name"`
	Points []shownPoint `json:"points"`
}

type shownPoint struct {
	status.Point
	// Value is text, since JavaScript would round a 64-bit number.
	Value string `json:"value"`
	Plot  *plot  `json:"plot,omitempty"`
}

// serveView adds the first points of each device named by `show`, and all of each named by `open`.
func (s *Server) serveView(w http.ResponseWriter, r *http.Request, snapshot *status.Snapshot) {
	v := view{Status: snapshot, Shown: []shownDevice{}, Preview: preview, Period: status.In(samplePeriod)}
	query := r.URL.Query()
	room := maxShown
	for _, d := range s.env.Catalog.Devices() {
		limit := room
		if !slices.Contains(query["open"], d.Name) {
			limit = min(room, preview)
			if !slices.Contains(query["show"], d.Name) {
				continue
			}
		}
		points := status.PointsOf(d, limit)
		shown := shownDevice{d.Name, make([]shownPoint, len(points))}
		for i, plot := range s.history.plots(d.BeforeRules(), len(points)) {
			shown.Points[i] = shownPoint{Point: points[i], Plot: plot}
			if points[i].Value.Good() {
				shown.Points[i].Value = points[i].Value.String()
			}
		}
		v.Shown = append(v.Shown, shown)
		room -= len(points)
	}
	serveJSON(w, v)
}
