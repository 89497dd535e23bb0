package modbusserver

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/drivers/modbus/wire"
	"tidegate/edge/status"
	"tidegate/internal/hint"
	"tidegate/internal/secret"
)

// listedUnserved bounds Status.Unserved.
const listedUnserved = 5

// Status is the server's part of a snapshot. Its counts are since the section last changed.
type Status struct {
	Listen      string `json:"listen,omitempty"` // the address that is being served
	Port        string `json:"port,omitempty"`   // the serial port that is being served
	Connections int64  `json:"connections"`
	Requests    int64  `json:"requests"`
	Written     int64  `json:"points_written"`
	Garbled     int64  `json:"garbled"` // pieces on the serial line that were no frame

	Exceptions Trouble `json:"exceptions"`
	Dropped    Trouble `json:"dropped_connections"`

	UnservedCount int      `json:"unserved_count"`     // points of maps that have no value to serve
	Unserved      []string `json:"unserved,omitempty"` // the first few, with the reasons
}

// Trouble counts something that clients are not told the reason for.
type Trouble struct {
	Count int64          `json:"count"`
	Last  string         `json:"last,omitempty"`
	Age   status.Seconds `json:"last_age_s,omitempty"`

	at time.Time
}

// record is what the server has done. Clients can cause any amount of trouble, so it is counted and not logged.
type record struct {
	connections, requests, written, garbled atomic.Int64

	mu         sync.Mutex
	listening  string
	listenErr  error
	portOpen   bool
	portErr    error
	exceptions Trouble
	dropped    Trouble
}

func (r *record) setListening(address string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listening = address
	r.listenErr = err
}

// setPort reports whether the port has just begun to fail.
func (r *record) setPort(err error) (began bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	began = err != nil && r.portErr == nil
	r.portOpen = err == nil
	r.portErr = err
	return began
}

func (r *record) noteException(x *exchange, code wire.Exception, why error) {
	r.note(&r.exceptions, fmt.Sprintf("exception %d to %s for %s: %v", uint8(code), x.client, describe(&x.Request), why))
}

func (r *record) noteDropped(client string, why error) {
	r.note(&r.dropped, fmt.Sprintf("%s: %v", client, why))
}

func (r *record) note(t *Trouble, what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*t = Trouble{Count: t.Count + 1, Last: what, at: time.Now()}
}

// shown is t as of now.
func (t Trouble) shown() Trouble {
	if t.Count > 0 {
		t.Last = shortText(t.Last)
		t.Age = status.In(time.Since(t.at))
	}
	return t
}

func shortText(text string) string { return fmt.Sprintf("%.300s", secret.Hide(text)) }

func (s *server) status() Status {
	r := &s.record
	result := Status{
		Connections: r.connections.Load(),
		Requests:    r.requests.Load(),
		Written:     r.written.Load(),
		Garbled:     r.garbled.Load(),
	}
	s.eachUnserved(func(where string, _ bool) {
		result.UnservedCount++
		if len(result.Unserved) < listedUnserved {
			result.Unserved = append(result.Unserved, shortText(where))
		}
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	result.Listen = r.listening
	if r.portOpen {
		result.Port = s.settings.Serial.Port
	}
	result.Exceptions = r.exceptions.shown()
	result.Dropped = r.dropped.shown()
	return result
}

func (s *server) eachUnserved(found func(where string, unfit bool)) {
	for _, u := range s.ordered {
		if m, isMap := u.(*mapUnit); isMap {
			m.eachUnserved(func(p *point, why error, unfit bool) {
				found(fmt.Sprintf("%v, at unit %d %v: %v", p, m.id, p.Slot, why), unfit)
			})
		}
	}
}

// report adds the problems that are the server's own. A dead device is already one.
func (s *server) report(snapshot *status.Snapshot) {
	reported := false
	s.eachUnserved(func(where string, unfit bool) {
		if unfit && !reported {
			reported = true
			snapshot.Report(status.Warning, "A value does not fit its place in the Modbus server's map", shortText(where),
				"Give it another `type`, `scale` or `enum` there.")
		}
	})
	r := &s.record
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.listenErr != nil {
		advice := "Check `modbus_server.listen`."
		if errors.Is(r.listenErr, os.ErrPermission) {
			advice = "A port below 1024 takes CAP_NET_BIND_SERVICE, which the packaged service has. " +
				"Otherwise use one such as 1502."
		}
		snapshot.Report(status.Fault, "The Modbus server cannot listen", r.listenErr.Error(), advice)
	}
	if r.portErr != nil {
		cause, advice := hint.ForDevice(r.portErr)
		snapshot.Report(status.Fault, "The Modbus server cannot use its serial port", cause, advice)
	}
}
