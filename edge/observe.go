package edge

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/drivers"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/edge/web"
	"tidegate/internal/conf"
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
	latest   sync.Map // *drivers.Feed → *status.Latest
	page     atomic.Pointer[web.Server]

	mu     sync.Mutex // held while a snapshot is taken
	trends status.Trends

	stopTrends, stopPage func()
	pageDigest           conf.Digest
}

// saw is called, from any goroutine, with messages that have just been buffered.
func (o *observer) saw(batch []*message.Message) {
	o.buffered.Add(int64(len(batch)))
	o.tails.Send(batch)
}

// latestFor returns the values of d, which start afresh when a reload reopens it.
func (o *observer) latestFor(d *device) *status.Latest {
	latest, known := o.latest.Load(d.feed)
	if !known {
		points, _ := d.Spec.Points()
		latest, _ = o.latest.LoadOrStore(d.feed, status.NewLatest(points))
	}
	return latest.(*status.Latest)
}

// openObserver runs before any device is opened.
func (g *Gateway) openObserver() {
	// Values are taken ahead of the rules, so that a filter or deadband hides none.
	push := g.devices.push
	g.devices.push = func(m *message.Message) {
		if d := g.devices.current.Load().byName[m.Device]; d != nil && (m.Schema.Type == message.Telemetry || m.Schema.Type == message.Attributes) {
			g.observer.latestFor(d).Put(m)
		}
		push(m)
	}
	g.commands.Handle("status", g.statusMethod)
	g.mux.HandleFunc("GET /tail", g.serveTail)
}

// applyObserver is called at the start and after each reload.
func (g *Gateway) applyObserver(c *config.Config) {
	o, open := &g.observer, map[any]bool{}
	for _, d := range g.devices.list() {
		open[d.feed] = true
	}
	for feed := range o.latest.Range {
		if !open[feed] {
			o.latest.Delete(feed)
		}
	}
	if o.stopTrends == nil {
		o.stopTrends = start(g.followTrends)
	}
	if c.HTTP.Digest == o.pageDigest {
		return
	}
	o.closePage()
	if o.pageDigest = c.HTTP.Digest; c.HTTP.Listen != "" {
		server := web.Open(c.HTTP, web.Source{Snapshot: g.snapshot, Devices: g.latestValues, Stuck: func() error { return g.Stuck(stuckLimit) }}, g.log)
		o.page.Store(server)
		o.stopPage = start(server.Run)
	}
}

func (o *observer) closePage() {
	if o.page.Swap(nil) != nil {
		o.stopPage()
	}
}

func (g *Gateway) closeObserver() {
	g.observer.closePage()
	g.observer.stopTrends()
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

func (g *Gateway) latestValues() []web.Device {
	list := g.devices.list()
	devices := make([]web.Device, len(list))
	for i, d := range list {
		devices[i] = web.Device{Name: d.Name, Online: d.feed.Status().State == drivers.Online, Latest: g.observer.latestFor(d)}
	}
	return devices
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
		byName := g.devices.current.Load().byName
		for i, d := range s.Devices {
			if open := byName[d.Name]; open != nil && status.Matches(params.Values, d.Name) {
				s.Devices[i].Values = g.observer.latestFor(open).Points(d.Points, d.State == status.Online)
			}
		}
	}
	if call.Caller.Uplink != "" && !params.All {
		s.Shorten(remoteLimit)
	}
	return s, nil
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
	var names []string
	for _, d := range g.devices.list() {
		names = append(names, d.Name)
	}
	for i, pattern := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return status.Matches(patterns[i:i+1], name) }) {
			return unknownDevice(pattern, names)
		}
	}
	return nil
}
