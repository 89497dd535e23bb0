package status

import (
	"maps"
	"slices"

	"tidegate/internal/metrics"
)

// Metrics is s in the Prometheus text format. Point values are not metrics: they go to the uplinks.
func (s *Snapshot) Metrics() []byte {
	p := &metrics.Page{}
	info := p.Gauge("tidegate_info", "The gateway's name, version and source of config.", "name", "version", "config")
	info.Add(1, s.Name, s.Version, s.Config)
	p.Gauge("tidegate_healthy", "1 unless there is a fault.").Add(metrics.Bool(s.Health != Fault))
	p.Gauge("tidegate_clock_synced", "1 if the wall clock is trusted.").Add(metrics.Bool(!s.Unsynced))
	s.deviceMetrics(p)
	s.busMetrics(p)
	s.queueMetrics(p)
	s.ruleMetrics(p)
	s.bufferMetrics(p)
	s.uplinkMetrics(p)
	p.Gauge("tidegate_month_used_bytes", "Bytes that the budget has counted this month, with headers.").Add(float64(s.Traffic.Used))
	if s.Traffic.Limit > 0 {
		p.Gauge("tidegate_month_limit_bytes", "The budget's limit.").Add(float64(s.Traffic.Limit))
	}
	p.Process(s.Process, s.Started)
	return p.Bytes()
}

func (s *Snapshot) deviceMetrics(p *metrics.Page) {
	up := p.Gauge("tidegate_device_up", "1 if the device is online, and otherwise 0.", "device", "driver")
	asleep := p.Gauge("tidegate_device_asleep", "1 if the device is silent, as its config expects.", "device", "driver")
	age := p.Gauge("tidegate_device_last_good_age_seconds", "Time since the device's last good reading.", "device")
	bad := p.Gauge("tidegate_device_bad_points", "Points whose latest read failed.", "device")
	readings := p.Counter("tidegate_device_readings_total", "Readings taken.", "device")
	failures := p.Counter("tidegate_device_failures_total", "Polls that failed.", "device")
	overruns := p.Counter("tidegate_device_overruns_total", "Polls skipped because the one before had not finished.", "device")
	rejects := p.Counter("tidegate_device_rejects_total", "Frames, messages and values that could not be used.", "device")
	for _, d := range s.Devices {
		up.Add(metrics.Bool(d.State == Online), d.Name, d.Driver)
		asleep.Add(metrics.Bool(d.State == Asleep), d.Name, d.Driver)
		if d.LastGood != nil {
			age.Add(float64(*d.LastGood), d.Name)
		}
		bad.Add(float64(d.BadPoints), d.Name)
		readings.Add(float64(d.Readings), d.Name)
		failures.Add(float64(d.Failures), d.Name)
		overruns.Add(float64(d.Overruns), d.Name)
		rejects.Add(float64(d.Rejects), d.Name)
	}
}

func (s *Snapshot) busMetrics(p *metrics.Page) {
	busy := p.Counter("tidegate_bus_busy_seconds_total", "Time spent on requests; its rate is the bus load.", "bus")
	requests := p.Counter("tidegate_bus_requests_total", "Requests made.", "bus")
	failures := p.Counter("tidegate_bus_failures_total", "Requests that got no valid answer.", "bus")
	for _, b := range s.Buses {
		busy.Add(b.Busy, b.Name)
		requests.Add(float64(b.Requests), b.Name)
		failures.Add(float64(b.Failures), b.Name)
	}
}

func (s *Snapshot) queueMetrics(p *metrics.Page) {
	length := p.Gauge("tidegate_queue_messages", "Messages waiting for the rules.", "lane")
	limit := p.Gauge("tidegate_queue_limit_messages", "Most messages that the lane holds.", "lane")
	pushed := p.Counter("tidegate_queue_pushed_total", "Messages that have entered the lane.", "lane")
	dropped := p.Counter("tidegate_queue_dropped_total", "Messages dropped by a full lane.", "lane")
	for _, l := range s.Lanes {
		length.Add(float64(l.Length), l.Name)
		limit.Add(float64(l.Limit), l.Name)
		pushed.Add(float64(l.Pushed), l.Name)
		dropped.Add(float64(l.Dropped), l.Name)
	}
}

func (s *Snapshot) ruleMetrics(p *metrics.Page) {
	messages := p.Counter("tidegate_rule_messages_total", "Messages that have entered the node.", "node", "kind")
	failures := p.Counter("tidegate_rule_failures_total", "Messages that the node has failed on.", "node", "kind")
	dropped := p.Counter("tidegate_rule_dropped_total", "Messages that the node has filtered out.", "node", "kind")
	busy := p.Counter("tidegate_rule_busy_seconds_total", "Time that the node has spent working.", "node", "kind")
	for _, n := range where(s.Rules, func(n Node) bool { return n.Chain != "" }) {
		dropped.Add(float64(n.Dropped), n.ID, n.Kind)
		busy.Add(n.Busy, n.ID, n.Kind)
		messages.Add(float64(n.Messages), n.ID, n.Kind)
		failures.Add(float64(n.Failures), n.ID, n.Kind)
	}
	p.Gauge("tidegate_alarms", "Alarms that are active.").Add(float64(len(s.Alarms)))
	active := p.Gauge("tidegate_alarm_active", "1 for each alarm that is active.", "device", "type", "severity")
	for _, a := range s.Alarms {
		active.Add(1, a.Device, a.Type, a.Severity)
	}
}

func (s *Snapshot) bufferMetrics(p *metrics.Page) {
	b := s.Buffer
	p.Counter("tidegate_buffer_appended_total", "Messages that have entered the buffer.").Add(float64(s.Flow.Buffered))
	p.Gauge("tidegate_buffer_messages", "Messages that some uplink has yet to acknowledge.").Add(float64(b.Messages))
	p.Gauge("tidegate_buffer_bytes", "Size of the buffer on disk.").Add(float64(b.Bytes))
	p.Gauge("tidegate_buffer_max_bytes", "Size at which the buffer drops its oldest messages.").Add(float64(b.MaxBytes))
	p.Gauge("tidegate_buffer_oldest_age_seconds", "Age of the oldest message that is waiting.").Add(float64(b.OldestAge))
	p.Gauge("tidegate_buffer_writable", "1 unless the disk refuses writes.").Add(metrics.Bool(b.Error == ""))
	p.Gauge("tidegate_buffer_set_aside_messages", "Messages that a server would not take.").Add(float64(b.SetAside))
	if b.UntilFull > 0 {
		p.Gauge("tidegate_buffer_until_full_seconds", "Time until the buffer is full, while it grows.").Add(float64(b.UntilFull))
	}
	// The total has no label, so that it is there at 0 and the first loss shows as an increase.
	var total int64
	byReason := p.Counter("tidegate_buffer_dropped_by_reason_total", "Messages that the buffer has lost, by reason.", "reason")
	for _, reason := range slices.Sorted(maps.Keys(b.Dropped)) {
		byReason.Add(float64(b.Dropped[reason]), reason)
		total += b.Dropped[reason]
	}
	p.Counter("tidegate_buffer_dropped_total", "Messages that the buffer has lost.").Add(float64(total))
}

func (s *Snapshot) uplinkMetrics(p *metrics.Page) {
	up := p.Gauge("tidegate_uplink_up", "1 if the uplink is connected and its server takes messages.", "uplink", "kind")
	backlog := p.Gauge("tidegate_uplink_backlog_messages", "Messages that the uplink has yet to acknowledge.", "uplink")
	delivered := p.Counter("tidegate_uplink_delivered_total", "Messages that the server has acknowledged.", "uplink")
	connects := p.Counter("tidegate_uplink_connects_total", "Connections made.", "uplink")
	sent := p.Counter("tidegate_uplink_sent_bytes_total", "TCP payload sent.", "uplink")
	received := p.Counter("tidegate_uplink_received_bytes_total", "TCP payload received.", "uplink")
	today := p.Gauge("tidegate_uplink_sent_today_bytes", "TCP payload sent since midnight UTC.", "uplink")
	for _, u := range s.Uplinks {
		up.Add(metrics.Bool(u.Delivering()), u.Name, u.Kind)
		backlog.Add(float64(u.Backlog), u.Name)
		delivered.Add(float64(u.Delivered), u.Name)
		connects.Add(float64(u.Connects), u.Name)
		sent.Add(float64(u.Sent), u.Name)
		received.Add(float64(u.Received), u.Name)
		today.Add(float64(u.SentToday), u.Name)
	}
}
