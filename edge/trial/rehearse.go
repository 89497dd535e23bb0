package trial

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"tidegate/internal/message"
	"tidegate/rules"
)

// rehearsals is how often a reading is fed, since some nodes need earlier ones to give anything.
const rehearsals = 3

// Route is where readings go.
type Route struct {
	All     bool
	Uplinks []string
}

// Any reports whether they go anywhere.
func (r Route) Any() bool { return r.All || len(r.Uplinks) > 0 }

// Has reports whether they go to an uplink.
func (r Route) Has(uplink string) bool { return r.All || slices.Contains(r.Uplinks, uplink) }

// Add widens r by another route.
func (r *Route) Add(other Route) {
	r.All = r.All || other.All
	for _, name := range other.Uplinks {
		if !slices.Contains(r.Uplinks, name) {
			r.Uplinks = append(r.Uplinks, name)
		}
	}
}

// RouteOf returns where a message that has left the rules goes, if it is a reading.
func RouteOf(m *message.Message) Route {
	if !IsReading(m) {
		return Route{}
	}
	return Route{All: m.Uplinks == nil, Uplinks: m.Uplinks}
}

// IsReading reports whether m is telemetry with a value in it.
func IsReading(m *message.Message) bool {
	return m.Schema.Type == message.Telemetry && slices.ContainsFunc(m.Values, message.Value.Good)
}

// Rehearse returns where a reading would go. It runs it through a copy of the
// rules that has no past and ends at once, so a deadband lets it through and a
// window gives it up. That tells rules that drop readings from rules that are
// only quiet. Nothing is written, sent or stored.
func Rehearse(program *rules.Program, reading *message.Message) Route {
	var route Route
	host := rules.Host{
		Emit: func(batch []*message.Message) {
			for _, m := range batch {
				if m.Device == reading.Device {
					route.Add(RouteOf(m))
				}
			}
		},
		Write: func(context.Context, string, string, string, message.Value) error { return nil },
		Log:   slog.New(slog.DiscardHandler),
	}
	simulation := rules.Simulate(program, host, time.Now(), agreeing{})
	for range rehearsals {
		simulation.Feed(&message.Message{Schema: reading.Schema, Device: reading.Device, Values: reading.Values})
		simulation.Advance(simulation.Now().Unix + time.Second.Milliseconds())
	}
	simulation.Close()
	return route
}

// agreeing answers a rehearsal's requests.
type agreeing struct{}

func (agreeing) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}
