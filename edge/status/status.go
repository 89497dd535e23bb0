// Package status describes a running gateway at one moment. The command line,
// the page, the metrics and the status command all read the same Snapshot.
//
// Ages are measured on the monotonic clock, so they are right on a board whose date is not.
package status

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/metrics"
	"tidegate/internal/order"
)

// Params is the parameters of the status command.
type Params struct {
	Values []string `json:"values,omitempty"` // devices, or patterns, whose point values are wanted
	All    bool     `json:"all,omitempty"`    // gives an uplink the whole lists and the rule graph
}

// Snapshot is the result of the status command.
type Snapshot struct {
	Name     string    `json:"name"`
	Version  string    `json:"version"`
	Config   string    `json:"config"` // local, remote or trial
	Started  time.Time `json:"started"`
	Uptime   Seconds   `json:"uptime_s"`
	Unsynced bool      `json:"clock_unsynced,omitempty"`
	Page     string    `json:"page,omitempty"` // the URL that is being served

	Health   Level     `json:"health"`
	Problems []Problem `json:"problems"`

	Counts  Counts          `json:"counts"`
	Flow    Flow            `json:"flow"`
	Devices []Device        `json:"devices"`
	Buses   []Bus           `json:"buses"`
	Lanes   []Lane          `json:"lanes"`
	Buffer  Buffer          `json:"buffer"`
	Uplinks []Uplink        `json:"uplinks"`
	Traffic Traffic         `json:"traffic"`
	Alarms  []Alarm         `json:"alarms"`
	Rules   []Node          `json:"rules,omitempty"`
	Process metrics.Process `json:"process"`
	// Services holds what each service says of itself, by its key in the config.
	Services map[string]any `json:"services,omitempty"`
	// Shortened says that the lists hold only what matters most. Counts is always whole.
	Shortened bool `json:"shortened,omitempty"`
}

// Seconds is a duration as JSON carries it.
type Seconds float64

// In returns d to the nearest tenth of a second.
func In(d time.Duration) Seconds { return Seconds(math.Round(d.Seconds()*10) / 10) }

// Ago is the age of t, or nil if t is zero.
func Ago(t time.Time) *Seconds {
	if t.IsZero() {
		return nil
	}
	return new(In(time.Since(t)))
}

// Counts sums up the lists.
type Counts struct {
	Devices int `json:"devices"`
	Online  int `json:"online"`
	Offline int `json:"offline"`
	Asleep  int `json:"asleep,omitempty"`
	Alarms  int `json:"alarms"`
}

// OfDevices says how many devices answer, as in "3 of 4 online, 1 asleep".
func (c Counts) OfDevices() string {
	text := fmt.Sprintf("%d of %d online", c.Online, c.Devices)
	if c.Asleep > 0 {
		text += fmt.Sprintf(", %d asleep", c.Asleep)
	}
	return text
}

// Flow is the messages that pass from stage to stage. Rates are per second.
type Flow struct {
	ReadRate     float64 `json:"read_rate"`  // into the queue
	TakenRate    float64 `json:"taken_rate"` // from the queue into the rules
	Buffered     int64   `json:"buffered"`
	BufferedRate float64 `json:"buffered_rate"`
}

// The states of devices and uplinks.
const (
	Starting   = "starting"
	Online     = "online"
	Offline    = "offline"
	Asleep     = "asleep" // silent, as its config expects
	Connecting = "connecting"
	Connected  = "connected"
	Down       = "down"
)

// Device is one device's health.
type Device struct {
	Name     string   `json:"name"`
	Driver   string   `json:"driver"`
	Entry    string   `json:"entry,omitempty"` // the one that discovered it
	Bus      string   `json:"bus,omitempty"`
	State    string   `json:"state"`
	For      Seconds  `json:"state_age_s"`
	LastGood *Seconds `json:"last_good_age_s,omitempty"`
	// LastError stays after the device has recovered.
	LastError string `json:"last_error,omitempty"`
	Hint      string `json:"hint,omitempty"` // what to check, while it is not online
	Readings  int64  `json:"readings"`
	Failures  int64  `json:"failures"`
	Overruns  int64  `json:"overruns,omitempty"`
	Rejects   int64  `json:"rejects,omitempty"`
	Points    int    `json:"points"`
	BadPoints int    `json:"bad_points,omitempty"`
	BadReason string `json:"bad_reason,omitempty"` // names the first of them
	// LastReject and RejectReason are about the last input that the driver could not use.
	LastReject   *Seconds `json:"last_reject_age_s,omitempty"`
	RejectReason string   `json:"reject_reason,omitempty"`
	// Skipping says that polls are falling due faster than they finish.
	Skipping bool    `json:"skipping,omitempty"`
	Values   []Point `json:"values,omitzero"` // only if they were asked for
}

// Rejecting reports whether the device has lately sent something that could not be used.
func (d Device) Rejecting() bool { return recent(d.LastReject) }

// Trouble ranks devices for attention: 2 if offline, 1 if there is a warning, and otherwise 0.
func (d Device) Trouble() int {
	switch {
	case d.State == Offline:
		return 2
	case d.State == Asleep:
		return 0
	case d.State == Starting, d.BadPoints > 0, d.Skipping, d.Rejecting():
		return 1
	}
	return 0
}

// The qualities of a point.
const (
	Good   = "good"
	Stale  = "stale"  // the last value of a device that is not online
	Bad    = "bad"    // the latest attempt to read it failed
	Unread = "unread" // it has never been reported
)

// Point is the latest that a device has said of one point.
type Point struct {
	Name    string        `json:"name"`
	Value   message.Value `json:"value"`
	Unit    string        `json:"unit,omitempty"`
	Quality string        `json:"quality"`
	Error   string        `json:"error,omitempty"`
	Age     *Seconds      `json:"age_s,omitempty"`
	// DeviceTime is the time that the device itself gave the value, in Unix milliseconds.
	DeviceTime int64 `json:"device_ts,omitempty"`
}

// Bus is a line that carries one request at a time.
type Bus struct {
	Name     string  `json:"name"`
	Devices  int     `json:"devices"`
	Load     float64 `json:"load"` // the share of the last minute that it was busy, from 0 to 1
	Busy     float64 `json:"busy_s"`
	Requests int64   `json:"requests"`
	Failures int64   `json:"failures"`
}

// Lane is one lane of the queue.
type Lane struct {
	Name     string   `json:"name"`
	Length   int      `json:"length"`
	Limit    int      `json:"limit"`
	Pushed   int64    `json:"pushed"`
	Dropped  int64    `json:"dropped"`
	LastDrop *Seconds `json:"last_drop_age_s,omitempty"`
}

// Buffer is the backlog.
type Buffer struct {
	Messages   int64            `json:"messages"`
	Bytes      int64            `json:"bytes"`
	MaxBytes   int64            `json:"max_bytes"`
	OldestAge  Seconds          `json:"oldest_age_s"`
	UntilFull  Seconds          `json:"until_full_s,omitempty"` // left out while it is not growing
	Full       bool             `json:"full,omitempty"`
	Error      string           `json:"error,omitempty"`
	Dropped    map[string]int64 `json:"dropped,omitempty"` // by reason
	LastDrop   *Seconds         `json:"last_drop_age_s,omitempty"`
	Unmirrored bool             `json:"unmirrored,omitempty"` // tmpfs cannot be written
	SetAside   int64            `json:"set_aside,omitempty"`
}

// Uplink is one uplink's health.
type Uplink struct {
	Name      string   `json:"name"`
	Kind      string   `json:"kind"`
	URL       string   `json:"url"`
	State     string   `json:"state"`
	For       Seconds  `json:"state_age_s"`
	LastAck   *Seconds `json:"last_ack_age_s,omitempty"`
	LastError string   `json:"last_error,omitempty"`
	Hint      string   `json:"hint,omitempty"`
	Refusing  bool     `json:"refusing,omitempty"` // the server is connected and does not take messages
	// Unanswered is how long messages have been sent with no answer.
	// Slow says that a large one, or a rate limit, accounts for that.
	Unanswered Seconds `json:"unanswered_s,omitempty"`
	Slow       bool    `json:"slow,omitempty"`
	Flapping   bool    `json:"flapping,omitempty"` // its connections keep ending within seconds
	Health     Level   `json:"health"`             // the level of its problem, or ok
	Linger     Seconds `json:"linger_s,omitempty"`
	Connects   int64   `json:"connects"`
	Delivered  int64   `json:"delivered"`
	Rate       float64 `json:"rate"`
	Backlog    int64   `json:"backlog"`
	Growth     float64 `json:"backlog_growth"` // messages a second over the last minute
	Drain      *Drain  `json:"drain,omitempty"`

	Sent          int64 `json:"bytes_sent"`
	Received      int64 `json:"bytes_received"`
	SentToday     int64 `json:"bytes_sent_today"`
	ReceivedToday int64 `json:"bytes_received_today"`
	TodayPartial  bool  `json:"bytes_today_partial,omitempty"` // a power cut took part of the day's count
	BilledMonth   int64 `json:"bytes_billed_month"`            // both ways, with headers
}

// Stalled reports whether the server has left messages unanswered for longer than a working link would.
func (u Uplink) Stalled() bool { return u.Unanswered >= stalledAfter }

// Delivering reports whether the uplink is connected and its server takes messages.
func (u Uplink) Delivering() bool {
	return u.State == Connected && !u.Refusing && (!u.Stalled() || u.Slow)
}

// Drain is how far an uplink has caught up after an outage.
type Drain struct {
	From int64   `json:"from"`             // the backlog at its largest
	Done float64 `json:"done"`             // from 0 to 1
	Left Seconds `json:"left_s,omitempty"` // left out while it is not shrinking
}

// Alarm is an alarm that stands.
type Alarm struct {
	Device       string  `json:"device"`
	Type         string  `json:"type"`
	Severity     string  `json:"severity"`
	For          Seconds `json:"age_s"`
	Acknowledged bool    `json:"acknowledged,omitempty"`
	Details      string  `json:"details,omitempty"` // the values that raised it, for people
}

// Node is a node of the rule graph.
type Node struct {
	ID        string   `json:"id"`
	Chain     string   `json:"chain"` // empty for the ends `drop` and `buffer`, which count nothing
	Kind      string   `json:"kind"`
	Summary   string   `json:"summary,omitempty"`
	For       []string `json:"for,omitempty"`
	Root      bool     `json:"root,omitempty"`
	Messages  int64    `json:"messages"`
	Dropped   int64    `json:"dropped,omitempty"`
	Waiting   int64    `json:"waiting,omitempty"`
	Failures  int64    `json:"failures"`
	Busy      float64  `json:"busy_s"`
	LastError string   `json:"last_error,omitempty"`
	Failing   bool     `json:"failing,omitempty"`  // it has failed in the last minute
	Alarms    int      `json:"alarms,omitempty"`   // that it has raised, and that are active
	Severity  string   `json:"severity,omitempty"` // the worst of those
	Edges     []Edge   `json:"edges,omitempty"`
}

// Edge leads to another node.
type Edge struct {
	Relation string `json:"relation,omitempty"` // empty for the next node of the chain
	To       string `json:"to"`
	// Messages counts those that have left by the relation. For the next node, it is all that this has seen.
	Messages int64    `json:"messages,omitempty"`
	Last     *Seconds `json:"last_age_s,omitempty"` // since one left by the relation, to within 10 seconds
}

// Shorten makes s small enough for a metered link, whatever the size of the
// site: it keeps at most limit of each list, the worst first, and no rule graph.
func (s *Snapshot) Shorten(limit int) {
	asked := len(where(s.Devices, func(d Device) bool { return d.Values != nil }))
	s.Shortened = max(len(s.Devices), len(s.Buses), len(s.Alarms), len(s.Problems)) > limit
	s.Devices = worst(s.Devices, max(limit, asked), func(d Device) float64 {
		// Devices whose values were asked for are never left out.
		return 10*metrics.Bool(d.Values != nil) + float64(d.Trouble())
	})
	s.Buses = worst(s.Buses, limit, func(b Bus) float64 { return b.Load })
	s.Alarms = s.Alarms[:min(limit, len(s.Alarms))]
	s.Problems = s.Problems[:min(limit, len(s.Problems))]
	s.Rules = nil
}

func worst[T any](list []T, limit int, badness func(T) float64) []T {
	if len(list) <= limit {
		return list
	}
	order.Stable(list, func(a, b T) int { return cmp.Compare(badness(b), badness(a)) })
	return list[:limit]
}
