package edge

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/internal/message"
)

const (
	// trendPeriod is the time between looks at the counters while nobody asks for them.
	trendPeriod = 10 * time.Second
	// remoteLimit is the length of the lists that an uplink gets unless it asks for all.
	remoteLimit = 20
	maxPatterns = 100
	// stuckLimit is how long one piece of work may take before the pipeline counts as stuck.
	stuckLimit = 2 * time.Minute
)

// observer shows what the gateway is doing.
type observer struct {
	buffered atomic.Int64
	tails    status.Tails

	mu     sync.Mutex // held while a snapshot is taken
	trends status.Trends
}

// showBuffered is called, from any goroutine, with messages that have just been buffered.
func (g *Gateway) showBuffered(batch []*message.Message) {
	g.observer.buffered.Add(int64(len(batch)))
	g.observer.tails.Send(batch)
	g.services.Buffered(batch)
}

func (g *Gateway) openObserver() {
	g.commands.Handle("status", g.statusMethod)
	g.mux.HandleFunc("GET /tail", g.serveTail)
}

// followTrends gives the first snapshot after a quiet spell something to reckon its rates from.
func (g *Gateway) followTrends(ctx context.Context) {
	ticker := time.NewTicker(trendPeriod)
	defer ticker.Stop()
	for {
		g.survey()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

func (g *Gateway) statusMethod(_ context.Context, call *command.Call) (any, error) {
	var params status.Params
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	if err := g.checkDevicePatterns(params.Values); err != nil {
		return nil, err
	}
	s := g.snapshot()
	if len(params.Values) > 0 {
		g.addValues(s, params.Values)
	}
	if call.Caller.Uplink != "" && !params.All {
		s.Shorten(remoteLimit)
	}
	return s, nil
}

// addValues gives their values to the devices that fit a pattern, or whose entry does.
func (g *Gateway) addValues(s *status.Snapshot, patterns []string) {
	for i, shown := range s.Devices {
		d, found := g.catalog.Device(shown.Name)
		if found && (status.Matches(patterns, d.Name) || status.Matches(patterns, d.Entry.Name)) {
			s.Devices[i].Values = status.PointsOf(d, shown.Points)
		}
	}
}

func (g *Gateway) serveTail(w http.ResponseWriter, r *http.Request) {
	filter := status.ParseFilter(r.URL.Query())
	// The devices ENTRY/id of an entry are not known in advance.
	entries := slices.Clone(filter.Devices)
	for i, pattern := range entries {
		if entry, ok := g.config.Load().Rules.Device(pattern); ok {
			entries[i] = entry.Name
		}
	}
	if err := g.checkDevicePatterns(entries); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	g.observer.tails.Serve(w, r, filter)
}

// checkDevicePatterns refuses a pattern that fits no device, since silence would hide the slip.
func (g *Gateway) checkDevicePatterns(patterns []string) error {
	if len(patterns) > maxPatterns {
		return command.Errorf(command.BadRequest, "name at most %d devices; a pattern such as meter-* can stand for many", maxPatterns)
	}
	names := g.catalog.Names()
	for i, pattern := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return status.Matches(patterns[i:i+1], name) }) {
			return unknownDevice(pattern, names)
		}
	}
	return nil
}
