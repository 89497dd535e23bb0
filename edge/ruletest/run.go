package ruletest

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"tidegate/drivers/variables"
	"tidegate/edge/config"
	"tidegate/edge/permissive"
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

	gate    *permissive.Gate
	samples permissive.Samples
	held    []*heldDevice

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
	b.startSite()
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
	return rules.Host{Emit: b.emit, Write: b.writeForRule, Scale: b.scale, Store: b.store, Log: slog.New(slog.DiscardHandler)}
}

// startAgain replaces the rules with new ones, which know only what was stored.
func (b *bench) startAgain(reboot bool) {
	b.noteFailures()
	b.failed = map[string]int64{}
	if reboot {
		b.store = b.store.AfterPowerCut()
	} else {
		b.store = b.store.AfterCrash()
	}
	b.startSite()
	b.sim = b.sim.Successor(b.config.Rules, b.host(), reboot)
	b.reportVariables(0)
}

func (b *bench) take(s step) {
	b.advance(b.sim.Now().Unix + s.After.Milliseconds())
	b.changeClock(s)
	if s.Restart {
		b.sim.Close()
	}
	if s.Restart || s.Crash || s.Reboot {
		b.startAgain(s.Reboot)
	}
	if s.written != nil {
		b.writeForCaller(s.device, s.written)
	}
	if s.message != nil {
		b.feed(s.message)
	}
	began := b.sim.Now().Unix
	for _, m := range s.recorded {
		b.advance(began + m.Stamp.Unix - s.recorded[0].Stamp.Unix)
		b.play(m)
	}
	if s.Ack != "" {
		if _, ok := b.sim.Acknowledge(s.device, s.Ack); !ok {
			b.note(failures, message.TextField("error", "there is no such alarm to acknowledge"))
		}
	}
	b.operate(s)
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
	b.samples.Put(m.Device, &m, b.sim.Now().Mono)
	b.gate.Observe()
	b.sim.Feed(&m)
}

// play feeds a recorded message. A reading of variables sets them instead, so that lookups find what it shows.
func (b *bench) play(m *message.Message) {
	entry, _ := b.config.EntryOf(m.Device)
	spec, held := entry.Spec.(*variables.Spec)
	if !held || m.Schema.Type != message.Telemetry {
		b.feed(m)
		return
	}
	for slot, v := range m.Values {
		// What the config has come to rule out is left as it is.
		_ = spec.Set(b.store, m.Schema.Names[slot], v, b.sim.Now(), false)
	}
	b.reportVariables(0)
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
