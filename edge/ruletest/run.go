package ruletest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/edge/config"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

// Difference is a way in which a step did not go as expected.
type Difference struct {
	Line int // of the step
	Text string
}

// bench stands in for everything around the rules.
type bench struct {
	Test
	config  *config.Config
	devices map[string]*config.Device
	sim     *rules.Simulation
	store   *state.Store
	show    func(string)

	latest map[[2]string]message.Value // the good values fed, by device and point
	writes string
	answer httpSettings
	done   map[string][]facts // in this step, by category
	failed map[string]int64   // by node, before this step
}

// Run runs a test. show, if set, is told everything that the rules do.
func (t Test) Run(c *config.Config, show func(string)) (found []Difference, _ error) {
	b := &bench{Test: t, config: c, devices: map[string]*config.Device{}, latest: map[[2]string]message.Value{}, show: show}
	for i := range c.Devices {
		b.devices[c.Devices[i].Name] = &c.Devices[i]
	}
	b.store = state.NewStore()
	b.failed = map[string]int64{}
	b.sim = rules.Simulate(c.Rules, b.host(), t.start, b)
	for _, s := range t.steps {
		b.done = map[string][]facts{}
		b.writes = cmp.Or(s.Writes, b.writes)
		if s.HTTP != nil {
			b.answer = *s.HTTP
		}
		for range s.Times {
			b.take(s)
		}
		b.noteFailures()
		for _, category := range categories {
			if want, checked := s.expected[category]; checked {
				for _, text := range differences(category, want, b.done[category]) {
					found = append(found, Difference{s.line, text})
				}
			}
		}
	}
	b.show = nil
	b.sim.Close()
	return found, nil
}

func (b *bench) host() rules.Host {
	return rules.Host{Emit: b.emit, Write: b.write, Scale: b.scale, Store: b.store, Log: slog.New(slog.DiscardHandler)}
}

// startAgain replaces the rules with new ones, which know only what was stored.
func (b *bench) startAgain() {
	b.noteFailures()
	b.failed = map[string]int64{}
	b.store = b.store.AfterCrash()
	b.sim = b.sim.Successor(b.config.Rules, b.host(), false)
}

func (b *bench) take(s step) {
	b.sim.Advance(b.sim.Now().Unix + s.After.Milliseconds())
	if s.Restart {
		b.sim.Close()
	}
	if s.Restart || s.Crash {
		b.startAgain()
	}
	if s.message != nil {
		b.feed(s.message)
	}
	began := b.sim.Now().Unix
	for _, m := range s.recorded {
		b.sim.Advance(began + m.Stamp.Unix - s.recorded[0].Stamp.Unix)
		b.feed(m)
	}
	if s.Ack != "" {
		if _, ok := b.sim.Acknowledge(s.device, s.Ack); !ok {
			b.note(failures, message.TextField("error", "there is no such alarm to acknowledge"))
		}
	}
	if s.request != nil {
		b.sim.Ask(*s.request, func(result message.Value, err error) {
			if err != nil {
				b.note(replies, message.TextField("error", err.Error()))
			} else {
				b.note(replies, message.Field{Name: "result", Value: result})
			}
		})
	}
}

func (b *bench) feed(original *message.Message) {
	m := *original
	if d := b.devices[m.Device]; d != nil {
		m.Lane = d.Lane
	}
	for slot, v := range m.Values {
		if v.Good() {
			b.latest[[2]string{m.Device, m.Schema.Names[slot]}] = v
		}
	}
	b.sim.Feed(&m)
}

func (b *bench) scale(device, point string) message.Value { return b.latest[[2]string{device, point}] }

func (b *bench) note(category string, f ...message.Field) {
	b.done[category] = append(b.done[category], f)
	if b.show != nil {
		b.show(fmt.Sprintf("%8v  %-8s  %v", b.sim.Now().Time().Sub(b.start), category, facts(f)))
	}
}

func (b *bench) noteFailures() {
	for _, s := range b.sim.Stats() {
		if n := s.Failures - b.failed[s.ID]; n > 0 {
			b.note(failures,
				message.TextField("node", s.ID),
				message.IntField("count", n),
				message.TextField("error", s.LastError))
		}
		b.failed[s.ID] = s.Failures
	}
}

func (b *bench) emit(batch []*message.Message) {
	for _, m := range batch {
		b.store.Apply(m.Changes)
		m.Settle()
		if m.IsCarrier() {
			continue
		}
		var f facts
		for slot, v := range m.Values {
			if v.Kind() != message.Absent {
				f = append(f, message.Field{Name: m.Schema.Names[slot], Value: v})
			}
		}
		if m.Schema.Type == rules.AlarmEvent && m.Get("state").Good() {
			b.note(alarms, append(facts{message.TextField("device", m.Device)}, f...)...)
			continue
		}
		f = append(f,
			message.TextField("$device", m.Device),
			message.TextField("$type", m.Schema.Type),
			message.TextField("$time", m.Stamp.Time().UTC().Format(time.RFC3339Nano)),
			message.TextField("$lane", m.Lane.String()))
		if m.Uplinks != nil {
			f = append(f, message.Field{Name: "$uplinks", Value: message.Marshal(m.Uplinks)})
		}
		b.note(sent, f...)
	}
}

var writeErrors = map[string]error{
	"refused":     drivers.ErrRefused,
	"unreachable": rules.ErrUnreachable,
	"unknown":     rules.ErrOutcomeUnknown,
}

// write applies the limits of the config, as the command path would.
func (b *bench) write(_ context.Context, node, device, point string, value message.Value) error {
	if len(b.devices) > 0 {
		if b.devices[device] == nil {
			return fmt.Errorf("unknown device `%s`", device)
		}
		points, _ := b.devices[device].Spec.Points()
		i := slices.IndexFunc(points, func(p drivers.Point) bool { return p.Name == point })
		if i < 0 {
			return errors.New("unknown point `" + point + "`")
		}
		if _, err := points[i].AtScale(b.scale(device, points[i].ScaledBy)).Try(value); err != nil {
			return err
		}
	}
	b.note(writes,
		message.TextField("device", device),
		message.TextField("point", point),
		message.Field{Name: "value", Value: value},
		message.TextField("node", node))
	return writeErrors[b.writes]
}

// RoundTrip answers the requests of http nodes. It notes no query, which may hold a secret.
func (b *bench) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	b.noteRequest(r.Method, r.URL, body)
	return &http.Response{
		StatusCode: cmp.Or(b.answer.Status, http.StatusOK),
		Body:       io.NopCloser(strings.NewReader(b.answer.Body)),
		Request:    r,
	}, nil
}

// Publish answers publish nodes. A test expects a publication as a POST to its topic, and refuses it with `http`.
func (b *bench) Publish(host, topic string, payload []byte) error {
	b.noteRequest(http.MethodPost, &url.URL{Host: host, Path: "/" + topic}, payload)
	if status := cmp.Or(b.answer.Status, http.StatusOK); status/100 != 2 {
		return fmt.Errorf("the server answered %d %s", status, http.StatusText(status))
	}
	return nil
}

func (b *bench) noteRequest(method string, target *url.URL, data []byte) {
	var body message.Value
	_ = body.UnmarshalJSON(data)
	b.note(requests,
		message.TextField("method", method),
		message.TextField("host", target.Host),
		message.TextField("path", target.EscapedPath()),
		message.Field{Name: "body", Value: body})
}
