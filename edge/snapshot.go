package edge

import (
	"slices"
	"time"

	"tidegate/drivers"
	"tidegate/edge/status"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/metrics"
	"tidegate/internal/secret"
	"tidegate/internal/version"
	"tidegate/rules"
)

// The least time that a rate spans. Loads are slower, so that one poll does not swing them.
const (
	rateWindow = 5 * time.Second
	loadWindow = 30 * time.Second
)

// snapshot describes the gateway now. It may be called from any goroutine.
func (g *Gateway) snapshot() *status.Snapshot {
	s := g.survey()
	s.Name, s.Version, s.Config = g.config.Load().Name, version.Version, g.configOrigin()
	s.Started, s.Uptime, s.Unsynced = g.started, status.In(time.Since(g.started)), clock.Now().Unsynced
	s.Alarms, s.Process = describeAlarms(g.rules.Alarms()), metrics.ReadProcess()
	if err := g.Stuck(stuckLimit); err != nil {
		s.Report(status.Fault, "The gateway is stuck", err.Error(), "Restart it.")
	}
	g.reportConfig(s)
	for _, demand := range g.config.Load().Demands {
		s.Report(status.Fault, "The config needs a change", demand.Text, "Edit it, and run `tidegate check`.")
	}
	if err := g.commands.StorageError(); err != nil {
		s.Report(status.Fault, "The ids of commands cannot be written to disk", err.Error(), status.DiskHint)
	}
	g.services.Report(s)
	s.Judge()
	return s
}

// survey returns the parts of a snapshot that have trends, and moves those on.
func (g *Gateway) survey() *status.Snapshot {
	o := &g.observer
	s := &status.Snapshot{}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.trends.Begin(time.Now())
	g.surveyDevices(s)
	g.surveyQueue(s)
	g.surveyRules(s)
	g.surveyDelivery(s)
	return s
}

// count looks at a counter. The caller holds o.mu.
func (o *observer) count(what, of string, n int64) *status.Trend {
	return o.trends.Counter(status.Key{What: what, Of: of}, float64(n), rateWindow)
}

func (g *Gateway) surveyDevices(s *status.Snapshot) {
	devices := g.catalog.Devices()
	opened := g.devices.current.Load().byName
	s.Devices = make([]status.Device, len(devices))
	s.Buses = []status.Bus{}
	buses := map[string]int{} // indexes of s.Buses
	for i, device := range devices {
		d := &s.Devices[i]
		*d = status.DeviceOf(device)
		if open := opened[d.Name]; open != nil {
			d.Skipping = g.observer.skipping(d, open.Poll)
			d.Bus = g.observer.surveyBus(s, buses, open.driver)
		}
	}
}

// skipping reports whether a device cannot keep its period. One skipped poll is a hiccup; a twentieth of them is not.
func (o *observer) skipping(d *status.Device, poll time.Duration) bool {
	skipped := o.trends.Counter(status.Key{What: "overruns", Of: d.Name}, float64(d.Overruns), loadWindow)
	return d.Overruns > 2 && skipped.Rate()*poll.Seconds() > 0.05
}

// surveyBus counts a device on its bus, if it has one, and returns the bus's name.
func (o *observer) surveyBus(s *status.Snapshot, buses map[string]int, device drivers.Device) string {
	onBus, ok := device.(drivers.OnBus)
	if !ok {
		return ""
	}
	use := onBus.BusUse()
	name := secret.Hide(use.Name)
	if _, known := buses[name]; !known {
		busy := use.Busy.Seconds()
		load := o.trends.Counter(status.Key{What: "busy", Of: name}, busy, loadWindow).Rate()
		buses[name] = len(s.Buses)
		s.Buses = append(s.Buses, status.Bus{Name: name, Load: min(load, 1), Busy: busy, Requests: use.Requests, Failures: use.Failures})
	}
	s.Buses[buses[name]].Devices++
	return name
}

func (g *Gateway) surveyQueue(s *status.Snapshot) {
	o := &g.observer
	var pushed, taken int64
	for _, lane := range message.Lanes {
		stats := g.queue.Stats(lane)
		s.Lanes = append(s.Lanes, status.Lane{
			Name: lane.String(), Length: stats.Length, Limit: stats.Limit, Pushed: stats.Pushed, Dropped: stats.Dropped,
			LastDrop: status.Ago(o.count("queue drops", lane.String(), stats.Dropped).Rose()),
		})
		pushed += stats.Pushed
		taken += stats.Pushed - stats.Dropped - int64(stats.Length)
	}
	s.Flow = status.Flow{ReadRate: o.count("pushed", "", pushed).Rate(), TakenRate: o.count("taken", "", taken).Rate(), Buffered: o.buffered.Load()}
	s.Flow.BufferedRate = o.count("buffered", "", s.Flow.Buffered).Rate()
}

func (g *Gateway) surveyRules(s *status.Snapshot) {
	graph := g.config.Load().Rules.Graph()
	stats := map[string]rules.NodeStats{}
	edges := map[string][]status.Edge{}
	for _, n := range g.rules.Stats() {
		stats[n.ID] = n
	}
	for _, e := range graph.Edges {
		edges[e.From] = append(edges[e.From], status.Edge{Relation: e.Relation, To: e.To})
	}
	for _, n := range graph.Nodes {
		now := stats[n.ID]
		s.Rules = append(s.Rules, status.Node{
			ID: n.ID, Chain: n.Chain, Kind: n.Kind, Summary: status.Clip(n.Summary), For: n.For, Root: n.Root, Edges: edges[n.ID],
			Messages: now.Messages, Dropped: now.Dropped, Waiting: now.Waiting, Failures: now.Failures, Busy: now.Time.Seconds(),
			LastError: status.Clip(now.LastError), Failing: g.observer.count("node failures", n.ID, now.Failures).RoseWithin(time.Minute),
		})
	}
}

func (g *Gateway) surveyDelivery(s *status.Snapshot) {
	o := &g.observer
	stats := g.buffer.Stats()
	dropped := int64(0)
	for _, n := range stats.Dropped {
		dropped += n
	}
	s.Buffer = status.Buffer{
		Messages: stats.Messages, Bytes: stats.Bytes, MaxBytes: stats.MaxBytes, OldestAge: status.In(stats.OldestAge), UntilFull: status.In(stats.UntilFull),
		Full: stats.Full, Error: status.Clip(stats.Error), Dropped: stats.Dropped, SetAside: stats.SetAside,
		Unmirrored: stats.Unmirrored,
		LastDrop:   status.Ago(o.count("buffer drops", "", dropped).Rose()),
	}
	s.Uplinks = []status.Uplink{}
	for _, running := range g.uplinks.list() {
		now := running.delivery.Status()
		cause, advice := status.ExplainUplink(now.Err)
		u := status.Uplink{
			Name: running.Name, Kind: running.Kind, URL: now.URL, State: status.Connecting, For: status.In(time.Since(now.Since)),
			LastAck: status.Ago(now.LastAck), LastError: cause, Connects: now.Connects,
			Delivered: now.Messages, Rate: o.count("delivered", running.Name, now.Messages).Rate(), Backlog: stats.Backlog[running.Name],
			Sent: now.BytesSent, Received: now.BytesReceived, SentToday: now.SentToday, ReceivedToday: now.ReceivedToday,
			Linger:       status.In(now.Linger),
			TodayPartial: now.TodayPartial,
			Flapping:     now.Flapping,
		}
		if now.Connected && !now.Unanswered.IsZero() {
			u.Unanswered = status.In(time.Since(now.Unanswered))
			u.Slow = now.Slow
		}
		if now.Connected {
			u.State = status.Connected
			u.Refusing = now.Refusing
			if u.Refusing {
				u.Hint = "Check the server's access rules and quotas."
			}
		} else if now.LastError != "" {
			u.State = status.Down
			u.Hint = advice
		}
		backlog := o.trends.Gauge(status.Key{What: "backlog", Of: u.Name}, float64(u.Backlog), loadWindow)
		u.Growth, u.Drain = backlog.Rate(), backlog.Drain(now.Connected, s.Flow.BufferedRate)
		s.Uplinks = append(s.Uplinks, u)
	}
	// The buffer's estimate is slow to notice the end of an outage.
	if len(s.Uplinks) > 0 && !slices.ContainsFunc(s.Uplinks, func(u status.Uplink) bool { return u.Drain == nil || u.Drain.Left == 0 }) {
		s.Buffer.UntilFull = 0
	}
}

func describeAlarms(active []rules.Alarm) []status.Alarm {
	alarms := make([]status.Alarm, len(active))
	for i, a := range active {
		age := max(0, time.Since(time.UnixMilli(a.Since)))
		alarms[i] = status.Alarm{Device: a.Device, Type: a.Type, Severity: a.Severity, For: status.In(age), Acknowledged: a.Acknowledged, Details: status.Details(a.Details)}
	}
	return alarms
}
