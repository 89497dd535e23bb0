package edge

import (
	"slices"
	"sync"
	"time"

	"tidegate/buffer"
	"tidegate/drivers"
	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/edge/trial"
	"tidegate/edge/uplink"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// watch describes the gateway to a trial.
type watch struct {
	previous *config.Config
	before   trial.Site
	began    time.Time
	flow     *trial.Flow

	owed     []string // the devices whose readings must go on
	flowing  bool     // readings were coming out of rules that have changed
	setAside int64

	readings   map[*drivers.Feed]int64 // of each device that was running
	deliveries map[*uplink.Delivery]bool
	places     map[string]places // by uplink
	commanded  sync.Map          // of the uplinks that a command has come by
}

// places is where an uplink was in the buffer when a trial began.
type places struct {
	cursor        *buffer.Cursor
	acked, newest [len(message.Lanes)]uint64
}

// noteReadings is given all that is buffered.
func (g *Gateway) noteReadings(batch []*message.Message) {
	for _, m := range slices.Backward(batch) {
		if m.Schema.Type == message.Telemetry {
			g.lastReading.Store(m.Stamp.Mono)
			break
		}
	}
	if w := g.watch.Load(); w != nil {
		w.flow.Left(batch)
	}
}

// newWatch notes how the site is doing before next is applied.
func (g *Gateway) newWatch(next *config.Config, terms trial.Terms) *watch {
	previous := g.config.Load()
	w := &watch{
		previous:   previous,
		flow:       trial.NewFlow(previous.Rules, next.Rules),
		setAside:   g.buffer.Stats().SetAside,
		readings:   map[*drivers.Feed]int64{},
		deliveries: map[*uplink.Delivery]bool{},
		places:     map[string]places{},
	}
	w.flowing = g.hasRecentReading(terms) && next.RulesDigest != previous.RulesDigest
	for _, d := range g.devices.list() {
		w.readings[d.feed] = d.feed.Status().Readings
		w.before.Devices = append(w.before.Devices, g.lookAtDevice(d))
	}
	for _, u := range g.uplinks.list() {
		w.deliveries[u.delivery] = true
		w.before.Uplinks = append(w.before.Uplinks, lookAtUplink(u))
	}
	for _, d := range next.Devices {
		if !terms.Excuses(d.Name) {
			w.owed = append(w.owed, d.Name)
		}
	}
	return w
}

func (g *Gateway) hasRecentReading(terms trial.Terms) bool {
	last := g.lastReading.Load()
	return last != 0 && clock.Now().Mono-last < terms.Limit.Milliseconds()/2
}

// beginWatch is called once the new uplinks and rules are in place, and before the new devices are.
func (g *Gateway) beginWatch(w *watch) {
	for _, u := range g.uplinks.list() {
		p := places{cursor: g.buffer.Cursor(u.Name)}
		for _, lane := range message.Lanes {
			p.acked[lane], p.newest[lane] = p.cursor.Place(lane)
		}
		w.places[u.Name] = p
	}
	// A device that keeps running may not be due for a long time, so its last reading stands for the next.
	running := g.devices.current.Load().byName
	for _, spec := range g.config.Load().Devices {
		if d := running[spec.Name]; d != nil && d.Digest == spec.Digest {
			w.flow.Entered(lastValues(d))
		}
	}
	w.began = time.Now()
	g.watch.Store(w)
}

func lastValues(d *device) *message.Message {
	var fields []message.Field
	for _, p := range d.feed.Latest().All {
		if p.Value.Good() {
			fields = append(fields, message.Field{Name: p.Name, Value: p.Value})
		}
	}
	return message.NewEvent(message.Telemetry, d.Name, d.Lane, fields...)
}

func (g *Gateway) lookAtDevice(d *device) trial.Device {
	now := d.feed.Status()
	var points status.Device
	if listed, found := g.catalog.Device(d.Name); found {
		points = status.DeviceOf(listed)
	}
	seen := trial.Device{Name: d.Name, Interval: d.Poll}
	switch {
	case now.State == drivers.Starting:
	case now.State != drivers.Online:
		seen.Asleep = now.State == drivers.Asleep
		seen.Problem = now.LastError
	case points.Points > 0 && points.BadPoints == points.Points:
		seen.Problem = points.BadReason
	case now.Readings > 0:
		seen.Reporting = true
		// A device that is not polled has a pace of its own.
		seen.Interval = max(d.Poll, time.Since(now.Since)/time.Duration(now.Readings), time.Since(now.LastGood))
	}
	return seen
}

func lookAtUplink(u *runningUplink) trial.Uplink {
	now := u.delivery.Status()
	return trial.Uplink{Name: u.Name, Connected: now.Connected && !now.Refusing, Problem: now.LastError}
}

// look describes the site during a trial.
func (g *Gateway) look(w *watch) trial.Site {
	w.flow.Rehearse()
	site := trial.Site{Silenced: w.flowing && len(w.owed) > 0 && w.flow.Silent()}
	for _, d := range g.devices.list() {
		seen := g.lookAtDevice(d)
		readings, untouched := w.readings[d.feed]
		seen.Untouched = untouched
		seen.Fresh = d.feed.Status().Readings > readings
		seen.Blocked = w.flow.Blocked(d.Name)
		site.Devices = append(site.Devices, seen)
	}
	setAside := g.buffer.Stats().SetAside > w.setAside
	for _, u := range g.uplinks.list() {
		seen := lookAtUplink(u)
		seen.Untouched = w.deliveries[u.delivery]
		seen.Acknowledged = u.delivery.Status().LastAck.After(w.began)
		_, seen.Commanded = w.commanded.Load(u.Name)
		seen.Waiting = w.waiting(u.Name)
		seen.Starved = w.flow.Starved(u.Name, w.owed)
		seen.Refused = setAside
		// What the data budget holds back is no fault of the change.
		seen.Waiting = seen.Waiting && !g.budget.Holds(u.Name, message.Normal)
		seen.Acknowledged = seen.Acknowledged || seen.Connected && g.budget.Holds(u.Name, message.High)
		if spec := g.config.Load().Uplink(u.Name); spec != nil {
			seen.Linger = spec.Linger
		}
		site.Uplinks = append(site.Uplinks, seen)
	}
	return site
}

// waiting reports whether an uplink has yet to deliver a reading of the trial.
// One that is working through an older backlog is not held to that.
func (w *watch) waiting(uplink string) bool {
	p, ok := w.places[uplink]
	if !ok {
		return false
	}
	for _, lane := range message.Lanes {
		acked, _ := p.cursor.Place(lane)
		catchingUp := acked > p.acked[lane] && acked < p.newest[lane]
		if acked < w.flow.First(uplink, lane) && !catchingUp {
			return true
		}
	}
	return false
}
