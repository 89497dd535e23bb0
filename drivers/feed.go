package drivers

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// State is whether a device answers.
type State string

// The states of a device.
const (
	Starting State = "starting"
	Online   State = "online"
	Offline  State = "offline"
)

// Status is a device's health.
type Status struct {
	State     State
	Since     time.Time // of the last change of State
	LastGood  time.Time
	OfflineAt int64 // when it last went offline or to sleep, on the monotonic clock; at first latest.Never
	LastError string
	Err       error // the one behind LastError, for its hint
	Readings  int64
	Failures  int64
	Overruns  int64 // polls skipped because the one before had not finished
	// RepeatedOverruns leaves out those of a lone slow poll, which any freeze of the gateway or the link causes.
	RepeatedOverruns int64

	Rejects      int64 // frames, messages and values that could not be used
	LastReject   time.Time
	RejectReason string // of the last reject
}

// maxKeptText bounds the bytes of long texts among the latest values of a feed and its members.
const maxKeptText = 2 << 20

// Feed takes one device's results. It turns them into messages, and changes of
// health into one event and one log line each. It is safe for concurrent use.
type Feed struct {
	device string
	lane   message.Lane
	push   func(*message.Message)
	log    *slog.Logger // without the device's name; see Log

	sleepLimit *sleepLimit // nil if the device never sleeps

	latest  *latest.Values
	budget  *latest.Budget
	changed func()
	rounds  *Rounds
	members memberFeeds
	entry   *Feed // set in a member

	mu         sync.Mutex
	status     Status
	busySince  time.Time                // when the poll in progress began
	overranAt  time.Time                // when polls were last skipped
	overran    int64                    // how many were then
	attributes map[string]message.Value // as last sent
	rejects    rejectSummary
	sleep      sleepWatch
}

// NewFeed returns a feed that hands messages to push, which must not block.
func NewFeed(device string, lane message.Lane, push func(*message.Message), log *slog.Logger) *Feed {
	budget := latest.NewBudget(maxKeptText)
	return &Feed{
		device:  device,
		lane:    lane,
		push:    push,
		log:     log,
		latest:  latest.New(nil, budget),
		budget:  budget,
		changed: func() {},
		status:  Status{State: Starting, Since: time.Now(), OfflineAt: latest.Never},
	}
}

// Declare names the points that the device, and each of its members, is known to have. Call it before the feed is used.
func (f *Feed) Declare(points []Point) {
	f.latest = latest.New(Schema(points), f.budget)
}

// OnChange has changed called when a member comes or goes, and when a point is new or has
// its first good value. changed must not block or use a feed. Call OnChange before the feed is used.
func (f *Feed) OnChange(changed func()) { f.changed = changed }

// PollIn makes the feed's polls part of the rounds. Call it before the feed is used.
func (f *Feed) PollIn(rounds *Rounds) { f.rounds = rounds }

// Name is the device's name.
func (f *Feed) Name() string { return f.device }

// Latest is what the device last said of each point, attributes included.
func (f *Feed) Latest() *latest.Values { return f.latest }

// Log returns a logger that names the device. It is made at each call, since most devices never log.
func (f *Feed) Log() *slog.Logger { return f.log.With("device", f.device) }

// Message returns a message from the device, stamped now.
func (f *Feed) Message(schema *message.Schema, values []message.Value) *message.Message {
	return &message.Message{Schema: schema, Device: f.device, Values: values, Stamp: clock.Now(), Lane: f.lane}
}

// Reading passes on what the device said, and so marks it online.
func (f *Feed) Reading(m *message.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.remember(m)
	f.send(m)
}

// remember keeps the values of a reading.
func (f *Feed) remember(m *message.Message) {
	if m.Schema.Type != message.Telemetry && m.Schema.Type != message.Attributes {
		return
	}
	if f.latest.Put(m, cmp.Or(m.Received, m.Stamp.Mono), nil) {
		f.changed()
	}
}

// send counts m as a reading, and passes it on. The caller holds f.mu.
func (f *Feed) send(m *message.Message) {
	f.revive()
	f.status.Readings++
	f.status.LastGood = time.Now()
	f.push(m)
}

// Heard marks the device online when it has shown life but given no reading.
func (f *Feed) Heard() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.revive()
}

func (f *Feed) revive() {
	if f.status.State == Offline {
		f.Log().Info("device is back", "after", time.Since(f.status.Since).Round(time.Second))
	}
	if f.status.State != Online {
		f.attributes = nil
		f.wake()
		f.enter(Online, message.Online)
	}
}

// Alert sends an event about the device in the high lane. It leaves the device's health as it is.
func (f *Feed) Alert(event string, fields ...message.Field) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.push(message.NewEvent(event, f.device, message.High, fields...))
}

// Failed marks the device offline, or asleep if that is expected. A failure is never sent as a reading.
func (f *Feed) Failed(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.status.Failures++
	f.status.LastError = err.Error()
	f.status.Err = err
	if !f.sleepsThrough(err) {
		f.goOffline(f.status.LastError)
	}
}

func (f *Feed) goOffline(reason string) {
	if f.status.State != Offline {
		f.Log().Warn("device is offline", "reason", reason)
		f.enter(Offline, message.Offline, message.TextField("reason", secret.Hide(reason)))
	}
}

// enter sends its event in the device's own lane, so that it keeps its place among the readings.
func (f *Feed) enter(state State, event string, fields ...message.Field) {
	f.status.State = state
	f.status.Since = time.Now()
	m := message.NewEvent(event, f.device, f.lane, fields...)
	if event == message.Offline {
		f.status.OfflineAt = m.Stamp.Mono
	}
	f.push(m)
}

// Status returns the device's health.
func (f *Feed) Status() Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status
}

// Busy is how long the poll in progress has taken, or 0 between polls.
func (f *Feed) Busy() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.busySince.IsZero() {
		return 0
	}
	return time.Since(f.busySince)
}

// Progress restarts Busy for a poll that is long but not stuck, such as one
// that waits its turn on a crowded bus.
func (f *Feed) Progress() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.busySince.IsZero() {
		f.busySince = time.Now()
	}
}
