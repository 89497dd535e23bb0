package sparkplug

import (
	"cmp"
	"math"
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
)

const (
	// forgetAfter is how long a device that only rules know stays alive without data.
	forgetAfter = 25 * time.Hour
	// firstReadTime is how long before a device counts as online its first reading may be stamped.
	firstReadTime = time.Second
)

// device is what the host has been told of a device.
type device struct {
	name      string
	dataTopic string
	entry     *catalog.Entry // nil if the catalog has never had it
	offlineAt int64          // as of its birth

	born     bool
	live     bool // it was online at its birth; otherwise it was born only to carry its backlog
	tooLarge bool // its birth is, for the broker
	lastData time.Time

	metrics map[string]*metric
	ordered []*metric
	schema  *message.Schema // of its last reading
	slots   []*metric       // for each name of schema; nil until it is looked up
	data    []byte          // metrics that have yet to be published
}

type metric struct {
	name     string
	alias    uint64
	unit     string
	datatype datatype // unknown until a value or the config tells
	bornAs   datatype // unknown if it was in no birth

	current message.Value
	unix    int64 // of current
	// liveFrom is when the host's current value was read, on the monotonic clock. What was read before is historical.
	liveFrom int64
}

func (m *metric) setCurrent(v message.Value, unix int64) {
	m.current = v
	m.unix = unix
}

// announcedType is a guess for a point that has had no value. Its first one brings a new birth if the guess was wrong.
func (m *metric) announcedType() datatype { return cmp.Or(m.datatype, doubleType) }

func (n *node) device(name string) *device {
	if name == "" {
		return n.self
	}
	d := n.devices[name]
	if d == nil {
		d = &device{name: name, dataTopic: n.spec.topic("DDATA") + "/" + deviceID(name), metrics: map[string]*metric{}}
		n.devices[name] = d
	}
	return d
}

func (n *node) metric(d *device, name string) *metric {
	m := d.metrics[name]
	if m == nil {
		m = &metric{name: name, alias: n.aliases.assign(pointName{d.name, name}), liveFrom: n.began.Mono}
		d.metrics[name] = m
		d.ordered = append(d.ordered, m)
	}
	return m
}

func (n *node) forgetMetrics(d *device) {
	for _, m := range d.ordered {
		n.aliases.release(m.alias)
	}
	clear(d.metrics)
	d.ordered = nil
	d.schema = nil
}

func typeOf(kind drivers.Kind) datatype {
	switch kind {
	case "":
		return unknownType
	case drivers.Number:
		return doubleType
	case drivers.Bool:
		return boolType
	default:
		return stringType
	}
}

// outdated reports whether the catalog has something to say that the device's birth did not.
func (n *node) outdated(d *device, known catalog.Device) bool {
	if !d.sameEntry(known.Entry) {
		return true
	}
	for _, p := range known.Points() {
		if n.env.Only.TakesPoint(p.Name) && d.metrics[p.Name] == nil {
			return true
		}
	}
	return false
}

// sameEntry reports whether the device has not been reopened, as it is when a reload changes its settings.
func (d *device) sameEntry(e *catalog.Entry) bool { return d.entry != nil && d.entry.Feed == e.Feed }

// describe takes a device's metrics and their current values from the catalog, and so never from the backlog.
func (n *node) describe(d *device, known catalog.Device, now clock.Stamp) {
	if !d.sameEntry(known.Entry) {
		n.forgetMetrics(d)
	}
	status := known.Status()
	d.entry = known.Entry
	d.live = status.State == drivers.Online
	d.offlineAt = status.OfflineAt
	onlineAt := now.Mono - (time.Since(status.Since) + firstReadTime).Milliseconds()
	values := known.AfterRules()
	for _, m := range d.ordered {
		m.current = message.Value{}
	}
	for _, p := range known.Points() {
		if !n.env.Only.TakesPoint(p.Name) {
			continue
		}
		m := n.metric(d, p.Name)
		m.unit = p.Unit
		m.liveFrom = max(onlineAt, status.OfflineAt)
		sample := values.Get(p.Name)
		if p.Computed && sample.At < onlineAt {
			sample = latest.Sample{} // it may be a point that a reload has taken out
		}
		if sample.Value.Kind() != message.Absent && sample.At > status.OfflineAt {
			m.liveFrom = readAt(sample, now)
		}
		// A value does not age while its device is online, since rules may pass only changes.
		if d.live && sample.Usable(now.Mono, status.OfflineAt, math.MaxInt64) == nil {
			m.setCurrent(sample.Value, sample.Unix)
		}
		m.datatype = cmp.Or(m.datatype.widen(m.current), typeOf(p.Kind))
	}
}

// readAt is when a sample was read, on the monotonic clock.
func readAt(s latest.Sample, now clock.Stamp) int64 {
	if s.OwnTime {
		return min(s.At, now.Mono-(now.Unix-s.Unix))
	}
	return s.At
}

// madeByRules tells a present reading of a device that only rules know from the backlog of one that has left the catalog.
func (n *node) madeByRules(d *device, reading *message.Message) bool {
	return d.entry == nil && reading.Stamp.Boot == n.began.Boot && reading.Stamp.Mono >= max(n.began.Mono, n.removedAt)
}

// birthOf makes a device's birth, with the metrics of reading too, if that is set. It leaves d unborn if that is too large.
func (n *node) birthOf(d *device, reading *message.Message) {
	n.flush()
	now := clock.Now()
	if known, found := n.env.Catalog.Device(d.name); found {
		n.describe(d, known, now)
	} else if reading != nil && n.madeByRules(d, reading) {
		d.live = true
	}
	if reading != nil {
		n.learn(d, reading)
	}
	topic := n.spec.topic("DBIRTH") + "/" + deviceID(d.name)
	metrics := d.appendBirth(nil, now)
	d.tooLarge = !n.fits(topic, len(metrics))
	if d.tooLarge {
		n.deathOf(d)
		n.forgetMetrics(d) // which may be many that only the backlog had
		return
	}
	n.publish(topic, metrics)
	d.born = true
}

func (d *device) appendBirth(b []byte, now clock.Stamp) []byte {
	for _, m := range d.ordered {
		m.bornAs = m.announcedType()
		e := entry{name: m.name, alias: m.alias, unit: m.unit, unix: now.Unix, datatype: m.bornAs}
		if m.current.Good() && m.bornAs.holds(m.current) {
			e.value = m.current
			e.unix = m.unix
		}
		b = e.appendTo(b)
	}
	return b
}
