package sparkplug

import (
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/uplink"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

// The node's own metrics.
const (
	bdSeqMetric   = "bdSeq"
	rebirthMetric = "Node Control/Rebirth"
	eventsMetric  = "Events"
	countMetric   = "Alarms/Count"
	alarmsMetric  = "Alarms/Active"
)

const (
	// overhead is the most that a packet adds to its topic and metrics.
	overhead = 24
	// backlogGap is how long a device that was born only for its backlog waits for more of it.
	backlogGap = 2 * time.Second
	// maxAlarms bounds the list of alarms, though not their count.
	maxAlarms = 100
)

// node makes the messages of one connection, and remembers what they have told the host. It does no I/O.
type node struct {
	spec      *spec
	env       uplink.Env
	began     clock.Stamp
	bdSeq     int64
	maxPacket int
	aliases   aliases

	now       clock.Stamp // as of the Send under way
	scratch   []byte
	seq       uint8
	self      *device // has the node's own metrics, and the readings that belong to no device
	devices   map[string]*device
	removedAt int64     // just after a device last left the catalog, on the monotonic clock
	filled    []*device // those whose data has yet to be published
	payloads  []byte    // of made
	made      []mqttconn.Publication
}

func newNode(s *spec, env uplink.Env) *node {
	n := &node{spec: s, env: env, began: clock.Now(), maxPacket: mqttconn.MaxPayload, devices: map[string]*device{}}
	n.aliases.names = map[uint64]pointName{}
	n.self = &device{dataTopic: s.topic("NDATA"), metrics: map[string]*metric{}}
	n.metric(n.self, eventsMetric).datatype = stringType
	n.metric(n.self, countMetric).datatype = int64Type
	n.metric(n.self, alarmsMetric).datatype = stringType
	return n
}

// take returns the publications that have been made, in order. They hold until the next is made.
func (n *node) take() []mqttconn.Publication {
	n.flush()
	made := n.made
	n.made = nil
	n.payloads = n.payloads[:0]
	return made
}

func (n *node) publish(topic string, metrics []byte) {
	start := len(n.payloads)
	payload := appendNumber(n.payloads, payloadTimestamp, uint64(time.Now().UnixMilli()))
	payload = append(payload, metrics...)
	payload = appendNumber(payload, payloadSeq, uint64(n.seq))
	n.seq++
	n.made = append(n.made, mqttconn.Publication{Topic: topic, Payload: payload[start:]})
	n.payloads = payload
}

func (n *node) fits(topic string, metrics int) bool {
	return len(topic)+metrics+overhead <= n.maxPacket
}

// flush publishes the data that has been gathered.
func (n *node) flush() {
	for _, d := range n.filled {
		n.publish(d.dataTopic, d.data)
		d.data = d.data[:0]
	}
	n.filled = n.filled[:0]
}

// birth makes the node's birth, and then that of each device that is online.
func (n *node) birth() {
	n.flush()
	n.seq = 0
	now := clock.Now()
	bdSeq := entry{name: bdSeqMetric, unix: now.Unix, datatype: int64Type, value: message.IntValue(n.bdSeq)}
	rebirth := entry{name: rebirthMetric, unix: now.Unix, datatype: boolType, value: message.BoolValue(false)}
	metrics := rebirth.appendTo(bdSeq.appendTo(nil))
	for _, m := range n.self.ordered {
		m.liveFrom = max(m.liveFrom, n.began.Mono)
	}
	n.noteAlarms(now)
	n.publish(n.spec.topic("NBIRTH"), n.self.appendBirth(metrics, now))
	n.self.born = true
	n.self.live = true
	for _, d := range n.devices {
		d.born = false
	}
	n.survey(false)
	for _, d := range n.devices {
		if !d.born && d.live && d.entry == nil {
			n.birthOf(d, nil)
		}
	}
}

// noteAlarms brings the two metrics of the active alarms up to date, and returns them.
func (n *node) noteAlarms(now clock.Stamp) (count, list *metric) {
	alarms := []uplink.Alarm{}
	if n.env.Alarms != nil {
		alarms = append(alarms, n.env.Alarms()...)
	}
	count = n.self.metrics[countMetric]
	count.setCurrent(message.IntValue(int64(len(alarms))), now.Unix)
	// The list takes at most about a quarter of a packet.
	const alarmBytes = 150
	listed := min(len(alarms), maxAlarms, n.maxPacket/4/alarmBytes)
	list = n.self.metrics[alarmsMetric]
	list.setCurrent(message.Marshal(alarms[:listed]), now.Unix)
	return count, list
}

// survey makes the births and deaths that the catalog calls for. changed says that points may have changed.
func (n *node) survey(changed bool) {
	listed := map[string]bool{}
	for _, known := range n.env.Catalog.Devices() {
		if n.env.Only.TakesDevice(known.Name) {
			listed[known.Name] = true
			n.surveyDevice(known, changed)
		}
	}
	for name, d := range n.devices {
		madeByRules := d.entry == nil && d.live && time.Since(d.lastData) < forgetAfter
		if listed[name] || madeByRules || !d.live && time.Since(d.lastData) < backlogGap {
			continue
		}
		if d.entry != nil {
			n.removedAt = clock.Now().Mono + 1
		}
		n.deathOf(d)
		n.forgetMetrics(d)
		delete(n.devices, name)
	}
}

func (n *node) surveyDevice(known catalog.Device, changed bool) {
	status := known.Status()
	d := n.device(known.Name)
	if d.live && (status.State != drivers.Online || status.OfflineAt != d.offlineAt) {
		n.deathOf(d)
	}
	switch {
	case status.State != drivers.Online:
		if time.Since(d.lastData) > backlogGap {
			n.deathOf(d)
		}
	case d.tooLarge && !changed:
	case !d.born || !d.live || changed && n.outdated(d, known):
		n.birthOf(d, nil)
	}
}

func (n *node) deathOf(d *device) {
	if d.born {
		n.flush()
		n.publish(n.spec.topic("DDEATH")+"/"+deviceID(d.name), nil)
	}
	d.born = false
	d.live = false
}
