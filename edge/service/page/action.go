package page

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/edge/command"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/web"
)

const (
	// actionRate bounds the actions of all clients in a second, each of which costs the card a sync. The rest wait.
	actionRate = 5
	maxAction  = 16 << 10 // bytes
	maxID      = 64
)

// action is what an operator has confirmed: a write if it names a point, or else the acknowledgement of an alarm.
type action struct {
	// ID is chosen by the page. The command path runs each once, and gives a repeat the first answer.
	ID string `json:"id"`
	// Ticket is from the view that the operator saw. Without one nothing is run, which
	// is how the page asks what became of an action, and keeps it from running afterwards.
	Ticket string       `json:"ticket"`
	Device string       `json:"device"`
	Alarm  string       `json:"alarm"`
	Point  string       `json:"point"`
	Kind   drivers.Kind `json:"kind"`
	Value  string       `json:"value"` // as it was typed
}

// newTicket gives the gateway's monotonic time. An action's deadline counts from
// its ticket, so time spent on a stalled link counts, whatever the browser's clock says.
func newTicket(now clock.Stamp) string { return fmt.Sprintf("%d.%d", now.Boot, now.Mono) }

// issued returns when a ticket was made. One that is not of this boot has lapsed.
func issued(ticket string) time.Time {
	var at clock.Stamp
	now := clock.Now()
	_, err := fmt.Sscanf(ticket, "%d.%d", &at.Boot, &at.Mono)
	if err != nil || at.Boot != now.Boot || at.Mono < 0 || at.Mono > now.Mono {
		return time.Now().Add(-command.Deadline)
	}
	return time.Now().Add(-time.Duration(now.Mono-at.Mono) * time.Millisecond)
}

func (s *Server) serveAction(w http.ResponseWriter, r *http.Request) {
	// A browser sends this type to another site only if that site allows it, which this one never does.
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		http.Error(w, "an action must be application/json", http.StatusUnsupportedMediaType)
		return
	}
	request, err := readAction(w, r)
	if err != nil {
		web.ServeJSON(w, r, command.Response{Error: command.Errorf(command.BadRequest, "%.300v", err)})
		return
	}
	caller := s.env.Caller
	if user, _, _ := r.BasicAuth(); user != "" {
		caller.Name = fmt.Sprintf("%s:%.40s", caller.Name, strings.ToValidUTF8(user, "?"))
	}
	// A lost connection must not cut a write short and leave its outcome unknown.
	web.ServeJSON(w, r, s.env.Commands.Do(context.WithoutCancel(r.Context()), caller, request))
}

func readAction(w http.ResponseWriter, r *http.Request) (command.Request, error) {
	var a action
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxAction)).Decode(&a); err != nil {
		return command.Request{}, err
	}
	if a.ID == "" || len(a.ID) > maxID {
		return command.Request{}, fmt.Errorf("an action needs an `id` of at most %d bytes", maxID)
	}
	request, err := a.command()
	request.ID, _ = json.Marshal(a.ID)
	request.Sent = issued(a.Ticket)
	return request, err
}

func (a action) command() (command.Request, error) {
	if a.Point == "" {
		return command.NewRequest("alarm.ack", map[string]string{"device": a.Device, "type": a.Alarm})
	}
	value, err := typed(a.Kind, a.Value)
	if err != nil {
		return command.Request{}, err
	}
	return command.NewRequest("write", command.WriteParams{Device: a.Device, Point: a.Point, Value: value})
}

// typed reads what was typed as the kind that the operator was asked for, so that 007 stays 007 in a text.
func typed(kind drivers.Kind, text string) (message.Value, error) {
	var v message.Value
	switch kind {
	case drivers.Text, drivers.Enum:
		return message.TextValue(text), nil
	case drivers.Bool:
		if text != "true" && text != "false" {
			return v, errors.New("the value must be true or false")
		}
		return message.BoolValue(text == "true"), nil
	case drivers.Number:
		number, err := message.ParseNumber(strings.TrimSpace(text))
		if err != nil || !number.IsNumber() {
			return v, fmt.Errorf("%.40q is not a number; write it as in 1250.5, with no comma or unit", text)
		}
		return number, nil
	}
	if json.Unmarshal([]byte(text), &v) != nil {
		return v, errors.New("give a number, true, false, or text in double quotes")
	}
	return v, nil
}
