// Package uplink delivers the buffer to the cloud. Connecting, batching, the
// in-flight window and acknowledgement are written here once; a Transport
// only encodes and sends.
package uplink

import (
	"context"
	"log/slog"
	"math"
	"time"

	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/edge/selection"
	"tidegate/internal/conf"
	"tidegate/internal/health"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// Kind is one uplink protocol.
type Kind struct {
	Name     string // its key in an uplink's settings
	Settings any    // the struct that Parse decodes, for the JSON Schema
	// Parse records problems in n, and touches no network.
	Parse func(n conf.Node, site *Site) Spec
}

// Spec is an uplink's checked settings.
type Spec interface {
	Route() Route
	// Open does not connect, and holds nothing that needs closing.
	Open(Env) Transport
}

// Sampler is a Spec that can show what it would send for a made-up reading of one of the devices.
type Sampler interface {
	// Sample returns lines of text, or none if there is nothing to show.
	Sample(devices []*catalog.Entry) []string
}

// Route is the keys that every kind of uplink has. Embed it in their settings.
type Route struct {
	URL      link.URL   `yaml:"url,required" doc:"Address of the server."`
	Fallback []link.URL `yaml:"fallback" doc:"Addresses to try, in order, while the first is away."`
}

// Check records a problem at n for each URL that has none of the schemes.
func (r *Route) Check(n conf.Node, schemes ...string) {
	r.URL.CheckScheme(n.Get("url"), schemes...)
	for _, u := range r.Fallback {
		u.CheckScheme(n.Get("fallback"), schemes...)
	}
}

// Env is what the gateway lends to an uplink.
type Env struct {
	Gateway string
	Name    string
	Log     *slog.Logger
	State   state.Dir
	Store   *state.Store
	Meter   *link.Meter
	Bill    *link.Bill // the month's count, which Meter adds to
	// Enrolment holds the keys that the gateway has made for itself. All uplinks share it, so one can be renamed.
	Enrolment state.Dir
	// Holds, if set, reports whether the data budget makes a lane wait.
	Holds func(message.Lane) bool
	// Spare, if set, is how many more bytes the data budget allows before it makes a lane wait.
	Spare func(message.Lane) int64
	// Only is what the uplink takes. Its messages keep to that already; what it announces from Catalog must too.
	Only selection.Only
	// Submit hands a command to the one command path, and does not block.
	// reply is called once, from a goroutine that it may hold up.
	Submit func(request command.Request, reply func(command.Response))
	// Inject queues a message for the rules, such as attributes from the cloud.
	Inject func(*message.Message)
	// Devices describes the devices of the running config. Of their points it lists only the shared ones.
	Devices func() []command.Device
	// Catalog has every device, declared or discovered, with its typed points, and tells when they change.
	Catalog *catalog.Catalog
	// Backlog is the number of messages that wait for this uplink.
	Backlog func() int64
	// MayUpdate reports whether the uplink may ask for a software update. It may be nil.
	MayUpdate func() bool
	// Alarms lists the alarms that stand, the most severe first.
	Alarms func() []Alarm
	// Health sums up the gateway, unless that cannot be done just now. It may be nil.
	Health func() (report health.Report, ok bool)
}

// SpareBytes is Spare, or a great many if there is no budget.
func (e *Env) SpareBytes(lane message.Lane) int {
	if e.Spare == nil {
		return math.MaxInt32
	}
	return int(max(0, min(e.Spare(lane), math.MaxInt32)))
}

// Transport makes connections to one kind of server.
type Transport interface {
	// Dial returns a connection that is ready to send. ctx bounds only the
	// dialling. It is also called while a connection to a fallback is open.
	Dial(ctx context.Context, url link.URL) (Conn, error)
}

// Conn is one connection. Only one goroutine calls Send.
type Conn interface {
	// Limits is asked before each Send.
	Limits() Limits
	// Send sends at least the first message of batch, and as many of those that
	// follow as suit one transmission of maxBytes. They share a lane, and are
	// in order of Seq and read-only. An error ends the connection. done, which
	// does not block, takes the server's answer: nil, or a *Refusal. It may be
	// called before Send returns, and need not be once the connection has ended.
	// A transport that knows that the server cannot take the first message
	// sends nothing, gives done a permanent Refusal and returns Sent{Messages: 1}.
	//
	// Send may wait for a rate limit of its own. A message that was set aside
	// and is replayed comes as a new one, with a new Seq and its old Stamp.
	Send(ctx context.Context, batch []*message.Message, maxBytes int, done func(error)) (Sent, error)
	// Progress must be told of what is sent and answered. It decides when an answer is overdue.
	Progress() *link.Progress
	// Done is closed when the connection has ended, and Err then says why.
	Done() <-chan struct{}
	Err() error
	// Close ends the connection within a few seconds, and unblocks Send.
	Close()
}

// Prober is a Conn whose server may hang up on a message in place of refusing
// it. Without Probe, a hang-up never sets a message aside.
type Prober interface {
	// Probe sends about that many bytes that mean nothing, the way that m would
	// go, and waits for the server to take them.
	Probe(ctx context.Context, m *message.Message, bytes int) error
}

// Limits bound what is sent on a connection.
type Limits struct {
	Bytes    int           // in one Send; at 0, each Send takes a single message
	InFlight int           // Sends that await an answer; at 0, one
	Linger   time.Duration // how long normal messages may wait to share a Send
	Separate bool          // a Send holds readings or events, never both
	// SizeKnown says that the transport keeps to a size that the server has stated,
	// so that smaller Sends are no cure for a hang-up.
	SizeKnown bool
	// Fill lets a Send take Bytes whatever the link's speed. It is for a server whose
	// answers take as long as its own work does, and so say little about the link.
	Fill bool

	// Sends and bytes in a second; 0 means no limit.
	SendRate float64
	ByteRate float64
}

// Sent says how much one Send took.
type Sent struct {
	Messages, Bytes int
	// LeftOut says that the settings leave all of those messages out, so that the server was not asked.
	LeftOut bool
}

// Refusal is a server's answer to a transmission that it did not take.
type Refusal struct {
	Reason string
	// Permanent says that the content is at fault, so that sending it again
	// cannot help. Otherwise an operator can mend the cause.
	Permanent bool
	// Doubtful says of a permanent refusal that the server may be answering so to any message.
	// The lane then waits after setting one aside, longer each time.
	Doubtful bool
	// After is how long the server has asked to be sent nothing at all.
	After time.Duration
}

func (r *Refusal) Error() string { return r.Reason }
