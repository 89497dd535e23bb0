package history

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/buffer"
	"tidegate/edge/catalog"
	"tidegate/edge/command"
	store "tidegate/edge/history"
	"tidegate/edge/service"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const readings = 10_000

// rig is the service with the uplinks a and b, and a reading of the device pump for each of the last seconds.
// Every other reading was routed to a alone.
type rig struct {
	service.Service
	t    *testing.T
	stop func()

	mu      sync.Mutex
	linkUp  bool
	emitted []*message.Message
}

func newRig(t *testing.T) *rig {
	t.Setenv("RUNTIME_DIRECTORY", t.TempDir())
	r := &rig{t: t}
	r.Service = spec{store.Defaults}.Open(service.Env{
		Log:     slog.New(slog.DiscardHandler),
		State:   state.Dir(t.TempDir()),
		Catalog: new(catalog.Catalog),
		Buffer:  func() buffer.Stats { return buffer.Stats{Backlog: map[string]int64{"a": 0, "b": 0}} },
		Emit:    r.emit,
		EmitAgain: func(batch []*message.Message) []*message.Message {
			r.emit(batch)
			return batch
		},
		Delivered: r.delivered,
		Zone:      func() *time.Location { return time.UTC },
		OnTrial:   func() bool { return false },
	})
	for n := range int64(readings) {
		m := message.NewEvent(message.Telemetry, "pump", message.Normal, message.IntField("n", n))
		m.Stamp = m.Stamp.Shifted(1000 * (n - readings))
		m.Stamp.Unsynced = false
		if n%2 == 1 {
			m.Uplinks = []string{"a"}
		}
		r.Buffered([]*message.Message{m})
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(r.stop)
	return r
}

func (r *rig) emit(batch []*message.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.emitted = append(r.emitted, batch...)
}

func (r *rig) delivered(string, *message.Message) (delivered, exists bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.linkUp, true
}

// after returns what has been buffered once the link has been up or down for a minute.
func (r *rig) after(linkUp bool) []*message.Message {
	r.mu.Lock()
	r.linkUp = linkUp
	r.mu.Unlock()
	time.Sleep(time.Minute)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.emitted
}

// call returns the result as JSON, or else the error's code and text.
func (r *rig) call(uplink, method, params string) string {
	call := &command.Call{Request: command.Request{Params: json.RawMessage(params)}, Caller: command.Caller{Uplink: uplink}}
	result, err := r.Methods[method](r.t.Context(), call)
	if refusal, ok := errors.AsType[*command.Error](err); ok {
		return string(refusal.Code) + ": " + refusal.Message
	} else if err != nil {
		r.t.Fatal(err)
	}
	data, _ := json.Marshal(result)
	return string(data)
}

func TestAResendWaitsForTheLinkAndTakesOnlyWhatWasRoutedToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.call("b", "history.resend", `{"since":"1d"}`)
		if waiting := len(r.after(false)); waiting == 0 || waiting > portionBytes/176 {
			t.Errorf("%d readings were buffered with the link down", waiting)
		}
		if answer := r.call("a", "history.resend", `{"since":"1d"}`); !strings.HasPrefix(answer, "busy") {
			t.Errorf("a second resend: %s", answer)
		}
		sent := r.after(true)
		end := sent[len(sent)-1]
		if end.Get("count").Int() != readings/2 || end.Get("error").Good() || len(sent) != readings/2+1 {
			t.Fatalf("%d messages, ending with %s", len(sent), end.AppendJSON(nil))
		}
		for i, m := range sent[:readings/2] {
			if m.Get("n").Int() != int64(2*i) || m.GoesTo("a") || !m.GoesTo("b") {
				t.Fatalf("message %d is %s, for %v", i, m.AppendJSON(nil), m.Uplinks)
			}
		}
	})
}

func TestAResendThatEndsEarlySaysWhy(t *testing.T) {
	for why, end := range map[error]func(*rig){
		errCancelled: func(r *rig) { r.call("a", "history.resend", `{"cancel":true}`) },
		errStopped:   func(r *rig) { r.stop() },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t)
			r.call("", "history.resend", `{"since":"1d","to":"a"}`)
			r.after(false)
			end(r)
			sent := r.after(false)
			if last := sent[len(sent)-1]; last.Get("error").Text() != why.Error() ||
				last.Get("count").Int() != int64(len(sent)-1) {
				t.Errorf("%d messages, ending with %s", len(sent), last.AppendJSON(nil))
			}
		})
	}
}

func TestAnswersAndRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		for _, c := range []struct{ uplink, method, params, want string }{
			{"a", "history", `{"device":"pump","since":"2s"}`, `"ts":946684799000,"values":{"n":9999}}]}`},
			{"b", "history", `{"device":"pump","since":"2s"}`, `{"n":9998}}]}`},
			{"a", "history", `{"device":"pump","since":946684790000,"limit":1}`, `{"n":9990}}],"next":946684790001}`},
			{"a", "history", `{"device":"pump","points":["n"],"samples":1}`, `"count":3600,"min":6400,"max":9999`},
			{"a", "history", `{"events":true}`, `{"records":[]}`},
			{"a", "history", `{"device":"pmup"}`, "unknown_device"},
			{"a", "history", `{}`, "bad_request: `device` is missing"},
			{"a", "history", `{"device":"pump","since":1772323200}`, "is not a time"},
			{"a", "history", `{"device":"pump","limit":1001}`, "bad_request: `limit`"},
			{"a", "history", `{"device":"pump","samples":5}`, "bad_request: a trend needs"},
			{"a", "history", `{"device":"pump","points":["n","m"],"samples":251}`, "bad_request: `samples`"},
			{"a", "history", `{"device":"pump","points":["n"],"samples":5,"since":"2100-01-01"}`, "range is empty"},
			{"a", "history.resend", `{"since":"1h","to":"b"}`, "forbidden"},
			{"a", "history.resend", `{}`, "bad_request: `since` is missing"},
			{"a", "history.resend", `{"cancel":true}`, "bad_request: no range"},
			{"", "history.resend", `{"since":"1h"}`, "bad_request: `to` must name an uplink: a, b"},
		} {
			if got := r.call(c.uplink, c.method, c.params); !strings.Contains(got, c.want) {
				t.Errorf("%s %s gives %.300s", c.method, c.params, got)
			}
		}
	})
}
