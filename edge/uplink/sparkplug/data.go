package sparkplug

import (
	"fmt"
	"time"

	"tidegate/edge/uplink"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// readingsFolder keeps the readings that belong to no device apart from the node's own metrics.
const readingsFolder = "Values/"

// data makes the data of the first message, and of as many more as fit in maxBytes, each after any birth that it needs.
// It returns a refusal if the first cannot be sent.
func (n *node) data(batch []*message.Message, maxBytes int) (uplink.Sent, error) {
	var sent uplink.Sent
	now := time.Now()
	n.now = clock.Now()
	alarmsChanged := false
	for _, m := range batch {
		bytes, refusal := n.add(m, now)
		if refusal != nil && sent.Messages == 0 {
			return sent, refusal
		}
		if refusal != nil {
			break
		}
		alarmsChanged = alarmsChanged || m.Schema.Type == message.AlarmEvent
		sent.Messages++
		sent.Bytes += bytes
		// The next message is likely to be about as large.
		if sent.Bytes+bytes > maxBytes {
			break
		}
	}
	if alarmsChanged {
		count, list := n.noteAlarms(clock.Now())
		metrics := count.appendData(nil, count.current, clock.Stamp{Unix: count.unix}, false)
		n.gather(n.self, list.appendData(metrics, list.current, clock.Stamp{Unix: list.unix}, false))
	}
	return sent, nil
}

func (n *node) add(m *message.Message, now time.Time) (bytes int, refusal error) {
	d := n.self
	metrics := n.scratch[:0]
	if m.Schema.Type == message.Telemetry || m.Schema.Type == message.Attributes {
		d = n.device(m.Device)
		d.lastData = now
		if err := n.prepare(d, m); err != nil {
			return 0, err
		}
		metrics = n.appendReading(metrics, d, m)
	} else {
		record := message.TextValue(string(m.AppendJSON(nil)))
		events := d.metrics[eventsMetric]
		live := n.advance(events, m.Stamp)
		metrics = events.appendData(metrics, record, m.Stamp, !live)
	}
	n.scratch = metrics
	if !n.fits(d.dataTopic, len(metrics)) {
		return 0, n.tooLarge("it")
	}
	n.gather(d, metrics)
	return len(metrics), nil
}

func (n *node) tooLarge(what string) error {
	reason := fmt.Sprintf("%s is larger than the %d bytes that can go in one publication", what, n.maxPacket)
	return &uplink.Refusal{Reason: reason, Permanent: true}
}

// gather adds metrics to the device's next publication.
func (n *node) gather(d *device, metrics []byte) {
	if len(metrics) == 0 {
		return
	}
	if !n.fits(d.dataTopic, len(d.data)+len(metrics)) {
		n.flush()
	}
	if len(d.data) == 0 {
		n.filled = append(n.filled, d)
	}
	d.data = append(d.data, metrics...)
}

// prepare makes the birth that a reading needs, if it needs one.
func (n *node) prepare(d *device, m *message.Message) error {
	if d.born && !d.live {
		if known, found := n.env.Catalog.Device(d.name); found {
			n.surveyDevice(known, false) // it may be back
		} else if n.madeByRules(d, m) {
			d.born = false
		}
	}
	announced := n.learn(d, m)
	if announced && d.born {
		return nil
	}
	if d == n.self {
		n.birth()
		return nil
	}
	n.birthOf(d, m)
	if d.tooLarge {
		return n.tooLarge("the birth of " + d.name)
	}
	return nil
}

// learn gives d a metric that holds each value of m. It reports whether its last birth had them all.
func (n *node) learn(d *device, m *message.Message) (announced bool) {
	if d.schema != m.Schema {
		d.schema = m.Schema
		d.slots = append(d.slots[:0], make([]*metric, len(m.Values))...)
	}
	announced = true
	for slot, v := range m.Values {
		if v.Kind() == message.Absent {
			continue
		}
		if d.slots[slot] == nil {
			name := m.Schema.Names[slot]
			if d == n.self {
				name = readingsFolder + name
			}
			d.slots[slot] = n.metric(d, name)
		}
		metric := d.slots[slot]
		metric.datatype = metric.datatype.widen(v)
		announced = announced && metric.bornAs == metric.announcedType()
	}
	return announced
}

func (n *node) appendReading(b []byte, d *device, m *message.Message) []byte {
	for slot, v := range m.Values {
		if v.Kind() == message.Absent {
			continue
		}
		metric := d.slots[slot]
		live := false
		if d.live {
			live = n.advance(metric, m.Stamp)
		}
		if live && d.entry == nil {
			metric.setCurrent(v, m.Stamp.Unix) // the catalog cannot give it for the next birth
		}
		b = metric.appendData(b, v, m.Stamp, !live)
	}
	return b
}

// advance reports whether a value read at that time is the newest that the host has of the metric, and notes it if so.
func (n *node) advance(m *metric, read clock.Stamp) bool {
	if read.Boot != n.began.Boot || read.Mono < m.liveFrom {
		return false
	}
	// A device whose clock is ahead must not make its next readings historical.
	m.liveFrom = min(read.Mono, n.now.Mono)
	return true
}

func (m *metric) appendData(b []byte, v message.Value, read clock.Stamp, historical bool) []byte {
	e := entry{alias: m.alias, unix: read.Unix, unsynced: read.Unsynced, datatype: m.bornAs, historical: historical, value: v}
	return e.appendTo(b)
}
