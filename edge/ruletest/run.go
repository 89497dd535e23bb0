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

// harness stands in for everything around the rules.
type harness struct {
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

// Run returns how the rules differ from what the test expects. show, if set, is told everything that the rules do.
func (t Test) Run(c *config.Config, show func(string)) (found []Difference) {
	h := &harness{Test: t, config: c, devices: map[string]*config.Device{}, latest: map[[2]string]message.Value{}, show: show}
	for i := range c.Devices {
		h.devices[c.Devices[i].Name] = &c.Devices[i]
	}
	h.store = state.NewStore()
	h.failed = map[string]int64{}
	h.sim = rules.Simulate(c.Rules, h.host(), t.start, h)
	h.startSite()
	for _, s := range t.steps {
		h.done = map[string][]facts{}
		h.writes = cmp.Or(s.Writes, h.writes)
		if s.HTTP != nil {
			h.answer = *s.HTTP
		}
		for range s.Times {
			h.runStep(s)
		}
		h.noteFailures()
		for _, category := range categories {
			if want, checked := s.expected[category]; checked {
				for _, text := range differences(category, want, h.done[category]) {
					found = append(found, Difference{s.line, text})
				}
			}
		}
	}
	h.show = nil
	h.sim.Close()
	return found
}

func (h *harness) host() rules.Host {
	return rules.Host{Emit: h.emit, Write: h.writeForRule, Scale: h.scale, Store: h.store, Log: slog.New(slog.DiscardHandler)}
}

// startAgain replaces the rules with new ones, which know only what was stored.
func (h *harness) startAgain(reboot bool) {
	h.noteFailures()
	h.failed = map[string]int64{}
	if reboot {
		h.store = h.store.AfterPowerCut()
	} else {
		h.store = h.store.AfterCrash()
	}
	h.startSite()
	h.sim = h.sim.Successor(h.config.Rules, h.host(), reboot)
	h.reportVariables(0)
}

func (h *harness) runStep(s step) {
	h.advance(h.sim.Now().Unix + s.After.Milliseconds())
	h.changeClock(s)
	if s.Restart {
		h.sim.Close()
	}
	if s.Restart || s.Crash || s.Reboot {
		h.startAgain(s.Reboot)
	}
	if s.written != nil {
		h.writeForCaller(s.device, s.written)
	}
	if s.message != nil {
		h.feed(s.message)
	}
	began := h.sim.Now().Unix
	for _, m := range s.recorded {
		h.advance(began + m.Stamp.Unix - s.recorded[0].Stamp.Unix)
		h.play(m)
	}
	if s.Ack != "" {
		if _, ok := h.sim.Acknowledge(s.device, s.Ack); !ok {
			h.note(failures, message.TextField("error", "there is no such alarm to acknowledge"))
		}
	}
	h.operate(s)
	if s.request != nil {
		h.sim.Ask(*s.request, func(result message.Value, err error) {
			if err != nil {
				h.note(replies, message.TextField("error", err.Error()))
			} else {
				h.note(replies, message.Field{Name: "result", Value: result})
			}
		})
	}
}

func (h *harness) feed(original *message.Message) {
	m := *original
	if d := h.devices[m.Device]; d != nil {
		m.Lane = d.Lane
	}
	for slot, v := range m.Values {
		if v.Good() {
			h.latest[[2]string{m.Device, m.Schema.Names[slot]}] = v
		}
	}
	h.samples.Put(m.Device, &m, h.sim.Now().Mono)
	h.gate.Observe()
	h.sim.Feed(&m)
}

// play feeds a recorded message. A reading of variables sets them instead, so that lookups find what it shows.
func (h *harness) play(m *message.Message) {
	entry, _ := h.config.EntryOf(m.Device)
	spec, held := entry.Spec.(*variables.Spec)
	if !held || m.Schema.Type != message.Telemetry {
		h.feed(m)
		return
	}
	for slot, v := range m.Values {
		// What the config has come to rule out is left as it is.
		_ = spec.Set(h.store, m.Schema.Names[slot], v, h.sim.Now(), false)
	}
	h.reportVariables(0)
}

func (h *harness) scale(device, point string) message.Value {
	return h.latest[[2]string{device, point}]
}

func (h *harness) note(category string, f ...message.Field) {
	h.done[category] = append(h.done[category], f)
	if h.show != nil {
		h.show(fmt.Sprintf("%8v  %-8s  %v", h.sim.Now().Time().Sub(h.start), category, facts(f)))
	}
}

func (h *harness) noteFailures() {
	for _, s := range h.sim.Stats() {
		if n := s.Failures - h.failed[s.ID]; n > 0 {
			h.note(failures,
				message.TextField("node", s.ID),
				message.IntField("count", n),
				message.TextField("error", s.LastError))
		}
		h.failed[s.ID] = s.Failures
	}
}

func (h *harness) emit(batch []*message.Message) {
	for _, m := range batch {
		h.store.Apply(m.Changes)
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
			h.note(alarms, append(facts{message.TextField("device", m.Device)}, f...)...)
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
		h.note(sent, f...)
	}
}

// RoundTrip answers the requests of http nodes. It notes no query, which may hold a secret.
func (h *harness) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		body, _ = io.ReadAll(r.Body)
	}
	h.noteRequest(r.Method, r.URL, body)
	return &http.Response{
		StatusCode: cmp.Or(h.answer.Status, http.StatusOK),
		Body:       io.NopCloser(strings.NewReader(h.answer.Body)),
		Request:    r,
	}, nil
}

// Publish answers publish nodes. A test expects a publication as a POST to its topic, and refuses it with `http`.
func (h *harness) Publish(host, topic string, payload []byte) error {
	h.noteRequest(http.MethodPost, &url.URL{Host: host, Path: "/" + topic}, payload)
	if status := cmp.Or(h.answer.Status, http.StatusOK); status/100 != 2 {
		return fmt.Errorf("the server answered %d %s", status, http.StatusText(status))
	}
	return nil
}

func (h *harness) noteRequest(method string, target *url.URL, data []byte) {
	var body message.Value
	_ = body.UnmarshalJSON(data)
	h.note(requests,
		message.TextField("method", method),
		message.TextField("host", target.Host),
		message.TextField("path", target.EscapedPath()),
		message.Field{Name: "body", Value: body})
}
