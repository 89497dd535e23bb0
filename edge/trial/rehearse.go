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

// route is where readings go.
type route struct {
	all     bool
	uplinks []string
}

func (r route) leadsAnywhere() bool { return r.all || len(r.uplinks) > 0 }

func (r route) has(uplink string) bool { return r.all || slices.Contains(r.uplinks, uplink) }

func (r route) with(other route) route {
	uplinks := slices.Concat(r.uplinks, other.uplinks)
	slices.Sort(uplinks)
	return route{all: r.all || other.all, uplinks: slices.Compact(uplinks)}
}

// isReading reports whether m is telemetry with a value in it.
func isReading(m *message.Message) bool {
	return m.Schema.Type == message.Telemetry && slices.ContainsFunc(m.Values, message.Value.Good)
}

// rehearse returns where readings would go, by the device that they come out as. It
// runs them through a copy of the rules that has no past and ends at once, so a deadband
// lets them through and a window gives them up. That tells rules that drop readings from
// rules that are only quiet. Nothing is written, sent or stored.
func rehearse(program *rules.Program, readings []*message.Message) map[string]route {
	routes := map[string]route{}
	host := rules.Host{
		Emit: func(batch []*message.Message) {
			for _, m := range batch {
				if isReading(m) {
					routes[m.Device] = routes[m.Device].with(route{all: m.Uplinks == nil, uplinks: m.Uplinks})
				}
			}
		},
		Write: func(context.Context, string, string, string, message.Value) error { return nil },
		Log:   slog.New(slog.DiscardHandler),
	}
	simulation := rules.Simulate(program, host, time.Now(), agreeing{})
	for range rehearsals {
		for _, m := range readings {
			simulation.Feed(&message.Message{Schema: m.Schema, Device: m.Device, Values: m.Values})
		}
		simulation.Advance(simulation.Now().Unix + time.Second.Milliseconds())
	}
	simulation.Close()
	return routes
}

// agreeing answers a rehearsal's requests.
type agreeing struct{}

func (agreeing) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, nil
}

func (agreeing) Publish(string, string, []byte) error { return nil }
