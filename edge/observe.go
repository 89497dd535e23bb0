package edge

import (
	"context"
	"net/http"
	"slices"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/edge/survey"
	"tidegate/internal/message"
	"tidegate/rules"
)

const (
	// remoteLimit is the length of the lists that an uplink gets unless it asks for all.
	remoteLimit = 20
	maxPatterns = 100
	// stuckLimit is how long one piece of work may take before the pipeline counts as stuck.
	stuckLimit = 2 * time.Minute
)

// showBuffered is called, from any goroutine, with messages that have just been buffered.
func (g *Gateway) showBuffered(batch []*message.Message) {
	g.buffered.Add(int64(len(batch)))
	g.tails.Send(batch)
	g.services.Buffered(batch)
}

func (g *Gateway) openObserver() {
	g.surveyor = &survey.Surveyor{
		Catalog:  &g.catalog,
		Queue:    g.queue,
		Rules:    g.rules,
		Buffer:   g.buffer,
		Driver:   g.devices.driver,
		Program:  func() *rules.Program { return g.config.Load().Rules },
		Uplinks:  g.uplinks.surveyed,
		Buffered: g.buffered.Load,
	}
	g.commands.Handle("status", g.statusMethod)
	g.mux.HandleFunc("GET /tail", g.serveTail)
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
	g.tails.Serve(w, r, filter)
}

// checkDevicePatterns refuses a pattern that fits no device, since silence would hide the slip.
func (g *Gateway) checkDevicePatterns(patterns []string) error {
	if len(patterns) > maxPatterns {
		return command.Errorf(command.BadRequest,
			"name at most %d devices; a pattern such as meter-* can stand for many", maxPatterns)
	}
	names := g.catalog.Names()
	for i, pattern := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return status.Matches(patterns[i:i+1], name) }) {
			return unknownDevice(pattern, names)
		}
	}
	return nil
}
