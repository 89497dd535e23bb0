package command

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/internal/message"
)

// serveAll gives every method a handler that succeeds.
func serveAll(t *testing.T) *Service {
	s := serve(t, "", &pump{})
	for _, m := range methods {
		s.Handle(m.Name, func(context.Context, *Call) (any, error) { return true, nil })
	}
	return s
}

func TestARequestToADeviceReachesNothingElse(t *testing.T) {
	s := serveAll(t)
	var reached []string
	for _, m := range methods {
		if r := s.Do(t.Context(), Local, Request{Method: m.Name, Device: "pump"}); r.Error == nil {
			reached = append(reached, m.Name)
		} else if r.Error.Code != Forbidden {
			t.Errorf("%s: got %v", m.Name, r.Error)
		}
		other := Request{Method: m.Name, Device: "pump", Params: []byte(`{"Device":"boiler"}`)}
		if r := s.Do(t.Context(), Local, other); r.Error == nil || r.Error.Code != Forbidden {
			t.Errorf("%s for another device: got %s", m.Name, r.JSON())
		}
	}
	want := []string{
		"ping", "read", "write", "raw.read", "raw.write",
		"alarm.ack", "alarm.shelve", "alarm.unshelve", "total.set", "total.reset",
	}
	if !slices.Equal(reached, want) {
		t.Errorf("reached %v, want %v", reached, want)
	}
}

func TestSecretParamsStayOutOfTheAudit(t *testing.T) {
	for method, wantShown := range map[string]bool{"config.set": false, "credentials.set": false, "alarm.ack": true} {
		s := serveAll(t)
		var event string
		s.Audit = func(a Audit) { event = string(a.Event().AppendJSON(nil)) }
		s.Do(t.Context(), Local, Request{Method: method, Params: []byte(`{"secrets":{"PIN":"hunter2"}}`)})
		if !strings.Contains(event, method) || strings.Contains(event, "hunter2") != wantShown {
			t.Errorf("%s: the audit is %s", method, event)
		}
	}
}

func TestTheAuditOfACommandWithoutParamsHasNone(t *testing.T) {
	for params, want := range map[string]message.Value{"": {}, "null": {}, `{"type":"hot"}`: message.TextValue(`{"type":"hot"}`)} {
		s := serveAll(t)
		var event *message.Message
		s.Audit = func(a Audit) { event = a.Event() }
		s.Do(t.Context(), Local, Request{Method: "alarm.ack", Params: []byte(params)})
		if got := event.Get("params"); got.Kind() != want.Kind() || got.String() != want.String() {
			t.Errorf("%q: got %v, want %v", params, got, want)
		}
	}
}

func TestATypedWriteIsCheckedAndAudited(t *testing.T) {
	p := &pump{}
	s := serve(t, "", p)
	var audits []Audit
	s.Audit = func(a Audit) { audits = append(audits, a) }
	set := func(caller Caller, v message.Value) error {
		_, err := s.Write(t.Context(), caller, WriteParams{Device: "pump", Point: "speed", Value: v})
		return err
	}
	if err := set(Rule("main.1"), message.Float64Value(40)); err != nil {
		t.Error(err)
	}
	if err := set(Rule("main.1"), message.BadValue("timeout")); !errors.Is(err, drivers.ErrInvalidValue) {
		t.Errorf("a bad value: got %v", err)
	}
	s.Close()
	if err := set(Local, message.IntValue(50)); err == nil {
		t.Error("a write was taken from the command line while stopping")
	}
	if err := set(Rule("main.1"), message.IntValue(0)); err != nil {
		t.Errorf("a rule's write while stopping: %v", err)
	}
	if want := []int64{40, 0}; !slices.Equal(p.written, want) {
		t.Errorf("wrote %v, want %v", p.written, want)
	}
	if len(audits) != 4 || audits[0].Caller != "rule:main.1" || audits[1].Error.Code != InvalidValue {
		t.Errorf("the audits are %+v", audits)
	}
}

func TestAMethodThatIsOffNamesItsSection(t *testing.T) {
	response := serve(t, "", &pump{}).Do(t.Context(), Local, Request{Method: "update.cancel"})
	if e := response.Error; e == nil || e.Code != UnknownMethod || !strings.Contains(e.Message, "no `update` section") {
		t.Errorf("got %v", e)
	}
}
