// Package watch describes a running gateway to a trial, before a change and after it.
package watch

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/buffer"
	"tidegate/drivers"
	"tidegate/edge/budget"
	"tidegate/edge/catalog"
	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/edge/survey"
	"tidegate/edge/trial"
	"tidegate/edge/uplink"
	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Watcher runs one Watch at a time. It is safe for concurrent use once its fields are set.
type Watcher struct {
	Catalog *catalog.Catalog
	Buffer  *buffer.Buffer
	Budget  *budget.Budget
	Uplinks func() []survey.Uplink

	current     atomic.Pointer[Watch] // set during a trial
	lastReading atomic.Int64          // the Mono of the last reading to leave the rules
}

// Watch follows one change.
type Watch struct {
	Previous *config.Config
	Before   trial.Site
	// Flowing says that readings were coming out of rules that have changed, and so must go on. It may be set until Begin.
	Flowing bool

	next  *config.Config
	began time.Time
	flow  *trial.Flow

	owed     []string // the devices whose readings must go on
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

// Entered is given each message on its way to the rules.
func (wr *Watcher) Entered(m *message.Message) {
	if w := wr.current.Load(); w != nil {
		w.flow.Entered(m)
	}
}

// Left is given all that is buffered.
func (wr *Watcher) Left(batch []*message.Message) {
	for _, m := range slices.Backward(batch) {
		if m.Schema.Type == message.Telemetry {
			wr.lastReading.Store(m.Stamp.Mono)
			break
		}
	}
	if w := wr.current.Load(); w != nil {
		w.flow.Left(batch)
	}
}

// Commanded is told of each command that comes by an uplink.
func (wr *Watcher) Commanded(uplink string) {
	if w := wr.current.Load(); w != nil {
		w.commanded.Store(uplink, true)
	}
}

// End ends the watch that has begun, if there is one.
func (wr *Watcher) End() { wr.current.Store(nil) }

// Prepare notes how the site is doing under previous, before next is applied.
func (wr *Watcher) Prepare(previous, next *config.Config, terms trial.Terms) *Watch {
	w := &Watch{
		Previous:   previous,
		next:       next,
		flow:       trial.NewFlow(previous.Rules, next.Rules),
		setAside:   wr.Buffer.Stats().SetAside,
		readings:   map[*drivers.Feed]int64{},
		deliveries: map[*uplink.Delivery]bool{},
		places:     map[string]places{},
	}
	w.Flowing = wr.HasRecentReading(terms) && next.RulesDigest != previous.RulesDigest
	for _, d := range wr.Catalog.Entries() {
		w.readings[d.Feed] = d.Feed.Status().Readings
		w.Before.Devices = append(w.Before.Devices, wr.lookAtDevice(d))
	}
	for _, u := range wr.Uplinks() {
		w.deliveries[u.Delivery] = true
		w.Before.Uplinks = append(w.Before.Uplinks, lookAtUplink(u))
	}
	for _, d := range next.Devices {
		if !terms.Excuses(d.Name) {
			w.owed = append(w.owed, d.Name)
		}
	}
	return w
}

// HasRecentReading reports whether a reading has left the rules within half of a trial's limit.
func (wr *Watcher) HasRecentReading(terms trial.Terms) bool {
	last := wr.lastReading.Load()
	return last != 0 && clock.Now().Mono-last < terms.Limit.Milliseconds()/2
}

// Begin is called once the new uplinks and rules are in place, and before the new devices are.
func (wr *Watcher) Begin(w *Watch) {
	for _, u := range wr.Uplinks() {
		p := places{cursor: wr.Buffer.Cursor(u.Name)}
		for _, lane := range message.Lanes {
			p.acked[lane], p.newest[lane] = p.cursor.Place(lane)
		}
		w.places[u.Name] = p
	}
	// A device that keeps running may not be due for a long time, so its last reading stands for the next.
	settings := map[string]conf.Digest{}
	for _, d := range w.Previous.Devices {
		settings[d.Name] = d.Digest
	}
	for _, d := range w.next.Devices {
		if running, found := wr.Catalog.Device(d.Name); found && settings[d.Name] == d.Digest {
			w.flow.Entered(lastValues(running.Entry, d.Lane))
		}
	}
	w.began = time.Now()
	wr.current.Store(w)
}

func lastValues(d *catalog.Entry, lane message.Lane) *message.Message {
	var fields []message.Field
	for _, p := range d.Feed.Latest().All {
		if p.Value.Good() {
			fields = append(fields, message.Field{Name: p.Name, Value: p.Value})
		}
	}
	return message.NewEvent(message.Telemetry, d.Name, lane, fields...)
}

func (wr *Watcher) lookAtDevice(d *catalog.Entry) trial.Device {
	now := d.Feed.Status()
	var points status.Device
	if listed, found := wr.Catalog.Device(d.Name); found {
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

func lookAtUplink(u survey.Uplink) trial.Uplink {
	now := u.Delivery.Status()
	return trial.Uplink{Name: u.Name, Connected: now.Taking(), Problem: now.LastError}
}

// Look describes the site during a trial.
func (wr *Watcher) Look(w *Watch) trial.Site {
	w.flow.Rehearse()
	site := trial.Site{Silenced: w.Flowing && len(w.owed) > 0 && w.flow.Silent()}
	for _, d := range wr.Catalog.Entries() {
		seen := wr.lookAtDevice(d)
		readings, untouched := w.readings[d.Feed]
		seen.Untouched = untouched
		seen.Fresh = d.Feed.Status().Readings > readings
		seen.Blocked = w.flow.Blocked(d.Name)
		site.Devices = append(site.Devices, seen)
	}
	setAside := wr.Buffer.Stats().SetAside > w.setAside
	for _, u := range wr.Uplinks() {
		seen := lookAtUplink(u)
		seen.Untouched = w.deliveries[u.Delivery]
		seen.Acknowledged = u.Delivery.Status().LastAck.After(w.began)
		_, seen.Commanded = w.commanded.Load(u.Name)
		seen.Waiting = w.waiting(u.Name)
		seen.Starved = w.flow.Starved(u.Name, w.owed)
		seen.Refused = setAside
		// What the data budget holds back is no fault of the change.
		seen.Waiting = seen.Waiting && !wr.Budget.Holds(u.Name, message.Normal)
		seen.Acknowledged = seen.Acknowledged || seen.Connected && wr.Budget.Holds(u.Name, message.High)
		if spec := w.next.Uplink(u.Name); spec != nil {
			seen.Linger = spec.Linger
		}
		site.Uplinks = append(site.Uplinks, seen)
	}
	return site
}

// waiting reports whether an uplink has yet to deliver a reading of the trial.
// One that is working through an older backlog is not held to that.
func (w *Watch) waiting(uplink string) bool {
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
