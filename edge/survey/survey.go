// Package survey reads the parts of a running gateway into a status.Snapshot, and follows their rates.
package survey

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"tidegate/buffer"
	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/queue"
	"tidegate/edge/status"
	"tidegate/edge/uplink"
	"tidegate/internal/message"
	"tidegate/internal/secret"
	"tidegate/rules"
)

const (
	// The least time that a rate spans. Loads are slower, so that one poll does not swing them.
	rateWindow = 5 * time.Second
	loadWindow = 30 * time.Second
	// trendPeriod is the time between looks at the counters while nobody asks for them.
	trendPeriod = 10 * time.Second
)

// Surveyor is safe for concurrent use once its fields are set.
type Surveyor struct {
	Catalog *catalog.Catalog
	Queue   *queue.Queue
	Rules   *rules.Engine
	Buffer  *buffer.Buffer
	// Driver returns the open device of an entry of the config, and nil for any other name.
	Driver  func(name string) drivers.Device
	Program func() *rules.Program
	Uplinks func() []Uplink
	// Buffered counts the messages that have entered the buffer.
	Buffered func() int64

	mu     sync.Mutex // held during a survey
	trends status.Trends
	// earlierFailures are each rule node's failures under the configs before the present one.
	earlierFailures map[string]int64
}

// Uplink is a running uplink.
type Uplink struct {
	Name, Kind string
	Delivery   *uplink.Delivery
}

// Run looks at the counters from time to time, so that even the first snapshot in a while has rates.
func (o *Surveyor) Run(ctx context.Context) {
	ticker := time.NewTicker(trendPeriod)
	defer ticker.Stop()
	for {
		o.measure()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// Take returns a snapshot of the pipeline and its alarms, which has yet to be judged.
func (o *Surveyor) Take() *status.Snapshot {
	s := o.measure()
	s.Alarms = describeAlarms(o.Rules.Alarms())
	return s
}

// ConfigChanged keeps the failures so far from marking a rule node as failing, since the change may have mended them.
func (o *Surveyor) ConfigChanged() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.earlierFailures = map[string]int64{}
	for _, n := range o.Rules.Stats() {
		if n.Failures > 0 {
			o.earlierFailures[n.ID] = n.Failures
		}
	}
}

// measure returns the parts of a snapshot that have trends, and moves those on.
func (o *Surveyor) measure() *status.Snapshot {
	s := &status.Snapshot{}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.trends.Begin(time.Now())
	o.surveyDevices(s)
	o.surveyQueue(s)
	o.surveyRules(s)
	stats := o.Buffer.Stats()
	o.surveyBuffer(s, stats)
	o.surveyUplinks(s, stats.Backlog)
	return s
}

// count looks at a counter. The caller holds o.mu.
func (o *Surveyor) count(what, of string, n int64) *status.Trend {
	return o.trends.Counter(status.Key{What: what, Of: of}, float64(n), rateWindow)
}

func (o *Surveyor) surveyDevices(s *status.Snapshot) {
	devices := o.Catalog.Devices()
	s.Devices = make([]status.Device, len(devices))
	s.Buses = []status.Bus{}
	buses := map[string]int{} // indexes of s.Buses
	for i, device := range devices {
		d := &s.Devices[i]
		*d = status.DeviceOf(device)
		if open := o.Driver(d.Name); open != nil {
			d.Skipping = o.skipping(device)
			d.Bus = o.surveyBus(s, buses, open)
		}
	}
}

// skipping reports whether a device cannot keep its period. That takes more than one slow poll: a twentieth must be skipped.
func (o *Surveyor) skipping(device catalog.Device) bool {
	overruns := device.Status().RepeatedOverruns
	skipped := o.trends.Counter(status.Key{What: "overruns", Of: device.Name}, float64(overruns), loadWindow)
	return overruns > 2 && skipped.Rate()*device.Entry.Poll.Seconds() > 0.05
}

// surveyBus counts a device on its bus, if it has one, and returns the bus's name.
func (o *Surveyor) surveyBus(s *status.Snapshot, buses map[string]int, device drivers.Device) string {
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
		s.Buses = append(s.Buses, status.Bus{
			Name:     name,
			Load:     min(load, 1),
			Busy:     busy,
			Requests: use.Requests,
			Failures: use.Failures,
		})
	}
	s.Buses[buses[name]].Devices++
	return name
}

func (o *Surveyor) surveyQueue(s *status.Snapshot) {
	var pushed, taken int64
	for _, lane := range message.Lanes {
		stats := o.Queue.Stats(lane)
		s.Lanes = append(s.Lanes, status.Lane{
			Name:     lane.String(),
			Length:   stats.Length,
			Limit:    stats.Limit,
			Pushed:   stats.Pushed,
			Dropped:  stats.Dropped,
			LastDrop: status.Ago(o.count("queue drops", lane.String(), stats.Dropped).Rose()),
		})
		pushed += stats.Pushed
		taken += stats.Pushed - stats.Dropped - int64(stats.Length)
	}
	s.Flow = status.Flow{
		ReadRate:  o.count("pushed", "", pushed).Rate(),
		TakenRate: o.count("taken", "", taken).Rate(),
		Buffered:  o.Buffered(),
	}
	s.Flow.BufferedRate = o.count("buffered", "", s.Flow.Buffered).Rate()
}

func (o *Surveyor) surveyRules(s *status.Snapshot) {
	graph := o.Program().Graph()
	stats := map[string]rules.NodeStats{}
	edges := map[string][]status.Edge{}
	for _, n := range o.Rules.Stats() {
		stats[n.ID] = n
	}
	activity := o.Rules.Activity()
	for _, e := range graph.Edges {
		edge := status.Edge{Relation: e.Relation, To: e.To, Messages: stats[e.To].Messages}
		if e.Relation != "" {
			edge.Messages = activity[e.From].Taken[e.Relation]
			edge.Last = status.Ago(o.count("taken by "+e.Relation, e.From, edge.Messages).Rose())
		}
		edges[e.From] = append(edges[e.From], edge)
	}
	for _, n := range graph.Nodes {
		now := stats[n.ID]
		failedLately := o.count("node failures", n.ID, now.Failures).RoseWithin(time.Minute)
		s.Rules = append(s.Rules, status.Node{
			ID:        n.ID,
			Chain:     n.Chain,
			Kind:      n.Kind,
			Summary:   status.Clip(n.Summary),
			For:       n.For,
			Root:      n.Root,
			Edges:     edges[n.ID],
			Alarms:    activity[n.ID].Alarms,
			Severity:  activity[n.ID].Severity,
			Messages:  now.Messages,
			Dropped:   now.Dropped,
			Waiting:   now.Waiting,
			Failures:  now.Failures,
			Busy:      now.Time.Seconds(),
			LastError: status.Clip(now.LastError),
			Failing:   failedLately && now.Failures > o.earlierFailures[n.ID],
		})
	}
}

func (o *Surveyor) surveyBuffer(s *status.Snapshot, stats buffer.Stats) {
	var dropped int64
	for _, n := range stats.Dropped {
		dropped += n
	}
	s.Buffer = status.Buffer{
		Messages:   stats.Messages,
		Bytes:      stats.Bytes,
		MaxBytes:   stats.MaxBytes,
		OldestAge:  status.In(stats.OldestAge),
		UntilFull:  status.In(stats.UntilFull),
		Full:       stats.Full,
		Error:      status.Clip(stats.Error),
		Dropped:    stats.Dropped,
		SetAside:   stats.SetAside,
		Unmirrored: stats.Unmirrored,
		LastDrop:   status.Ago(o.count("buffer drops", "", dropped).Rose()),
	}
}

// surveyUplinks follows surveyQueue and surveyBuffer, whose figures it uses.
func (o *Surveyor) surveyUplinks(s *status.Snapshot, backlogs map[string]int64) {
	s.Uplinks = []status.Uplink{}
	for _, running := range o.Uplinks() {
		now := running.Delivery.Status()
		cause, advice := status.ExplainUplink(now.Err)
		u := status.Uplink{
			Name:          running.Name,
			Kind:          running.Kind,
			URL:           now.URL,
			State:         status.Connecting,
			For:           status.In(time.Since(now.Since)),
			LastAck:       status.Ago(now.LastAck),
			LastError:     cause,
			Connects:      now.Connects,
			Delivered:     now.Messages,
			Rate:          o.count("delivered", running.Name, now.Messages).Rate(),
			Backlog:       backlogs[running.Name],
			Sent:          now.BytesSent,
			Received:      now.BytesReceived,
			SentToday:     now.SentToday,
			ReceivedToday: now.ReceivedToday,
			Linger:        status.In(now.Linger),
			TodayPartial:  now.TodayPartial,
			Flapping:      now.Flapping,
		}
		if now.Connected && !now.Unanswered.IsZero() {
			u.Unanswered = status.In(time.Since(now.Unanswered))
			u.Slow = now.Slow
		}
		if now.Connected {
			u.State = status.Connected
			u.Refusing = now.Refusing
			if u.Refusing {
				u.Hint = cmp.Or(advice, "Check the server's access rules and quotas.")
			}
		} else if now.LastError != "" {
			u.State = status.Down
			u.Hint = advice
		}
		backlog := o.trends.Gauge(status.Key{What: "backlog", Of: u.Name}, float64(u.Backlog), loadWindow)
		u.Growth = backlog.Rate()
		u.Drain = backlog.Drain(now.Connected, s.Flow.BufferedRate*(1+now.Linger.Seconds()))
		s.Uplinks = append(s.Uplinks, u)
	}
	// The buffer's estimate is slow to notice the end of an outage, and takes each `linger` for the start of one.
	fills := func(u status.Uplink) bool { return fillsBuffer(u, s.Buffer.OldestAge) }
	if len(s.Uplinks) > 0 && !slices.ContainsFunc(s.Uplinks, fills) {
		s.Buffer.UntilFull = 0
	}
}

// fillsBuffer reports whether an uplink's backlog would grow without end if nothing changed.
func fillsBuffer(u status.Uplink, oldest status.Seconds) bool {
	const sendingTime status.Seconds = 10
	switch {
	case u.Drain != nil && u.Drain.Left > 0:
		return false
	case !u.Delivering():
		return true
	}
	return oldest > u.Linger+sendingTime
}

func describeAlarms(active []rules.Alarm) []status.Alarm {
	alarms := make([]status.Alarm, len(active))
	for i, a := range active {
		age := max(0, time.Since(time.UnixMilli(a.Since)))
		alarms[i] = status.Alarm{
			Device:       a.Device,
			Type:         a.Type,
			Severity:     a.Severity,
			For:          status.In(age),
			Acknowledged: a.Acknowledged,
			Details:      status.Details(a.Details),
		}
	}
	return alarms
}
