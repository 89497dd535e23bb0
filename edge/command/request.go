// Package command is the one path by which uplinks, the command line and
// rules act on the gateway and its devices.
package command

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"tidegate/internal/message"
)

// Limits on a request, in bytes.
const (
	MaxRequest = 1 << 20
	maxID      = 200
)

// Request is a command.
type Request struct {
	// ID is the JSON of a string or number that the caller chose. A request
	// that changes something runs once for each ID from each uplink.
	ID     json.RawMessage `json:"id,omitempty"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params,omitempty"`
	// Expires, if set, is when the command lapses, in Unix milliseconds.
	Expires int64 `json:"expires,omitempty"`

	Device   string    `json:"-"` // the device that it was addressed to, if the protocol has such a thing
	Sent     time.Time `json:"-"` // if set, the deadline counts from here and not from its arrival
	Retained bool      `json:"-"` // the broker had stored it
	Invalid  *Error    `json:"-"` // it could not be read, and gets this answer
	// Indirect says that the uplink made it, so it does not show that an operator's commands can arrive.
	Indirect bool `json:"-"`
}

// NewRequest returns a request without an ID.
func NewRequest(method string, params any) (Request, error) {
	data, err := json.Marshal(params)
	return Request{Method: method, Params: data}, err
}

// Response is the answer to a request. It has a result or an error.
type Response struct {
	ID     json.RawMessage `json:"id"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *Error          `json:"error,omitempty"`
}

// JSON is the response as it is published.
func (r Response) JSON() []byte {
	data, _ := json.Marshal(r)
	return data
}

// Within is JSON, or else an error that says that the answer is over limit bytes.
func (r Response) Within(limit int) []byte {
	data := r.JSON()
	if len(data) <= limit {
		return data
	}
	err := Errorf(TooLarge, "the command ran, but its answer of %d bytes is over the server's limit of %d", len(data), limit)
	return Response{ID: r.ID, Error: err}.JSON()
}

// Decode returns the response's error, or else reads its result into result unless that is nil.
func (r Response) Decode(result any) error {
	if r.Error != nil {
		return r.Error
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(r.Result, result)
}

// Code is a stable name for a kind of failure.
type Code string

// The error codes.
const (
	BadRequest     Code = "bad_request"
	TooLarge       Code = "too_large"
	Busy           Code = "busy"
	Retained       Code = "retained"
	Expired        Code = "expired"
	ClockUnsynced  Code = "clock_unsynced"
	IDReused       Code = "id_reused"
	UnknownMethod  Code = "unknown_method"
	UnknownDevice  Code = "unknown_device"
	UnknownPoint   Code = "unknown_point"
	UnknownAlarm   Code = "unknown_alarm"
	Forbidden      Code = "forbidden"
	NotWritable    Code = "not_writable"
	NotPermitted   Code = "not_permitted"
	InvalidValue   Code = "invalid_value"
	DeviceRefused  Code = "device_refused"
	DeviceError    Code = "device_error"
	OutcomeUnknown Code = "outcome_unknown"
	InvalidConfig  Code = "invalid_config"
	Failed         Code = "failed"
)

// Error is why a command failed.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{code, fmt.Sprintf(format, args...)}
}

// Parse reads a request from JSON. One that is not valid comes back with
// Invalid set, and with its ID if that could be found.
func Parse(data []byte) Request {
	if len(data) > MaxRequest {
		return Request{
			ID:      findID(data[:MaxRequest]),
			Invalid: Errorf(TooLarge, "the request is over the limit of %d bytes", MaxRequest),
		}
	}
	var r Request
	parsed := struct {
		*Request
		Expires *float64 `json:"expires"`
	}{Request: &r}
	err := decodeStrict(data, &parsed)
	if parsed.Expires != nil {
		r.Expires = int64(min(max(*parsed.Expires, 1), 1<<53))
	}
	switch {
	case err != nil:
	case !validID(r.ID):
		err = fmt.Errorf("`id` must be a string or number of at most %d bytes", maxID)
	case r.Method == "":
		err = errors.New("`method` is missing")
	default:
		return r
	}
	return Request{ID: findID(data), Invalid: Errorf(BadRequest, "%.200v", err)}
}

func validID(id json.RawMessage) bool {
	var v message.Value
	return len(id) <= maxID && json.Unmarshal(id, &v) == nil && (v.IsNumber() || v.Kind() == message.Text && v.Text() != "")
}

// findID looks for the ID in as much of data as can be read.
func findID(data []byte) json.RawMessage {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if start, _ := decoder.Token(); start != json.Delim('{') {
		return nil
	}
	for {
		var value json.RawMessage
		key, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return nil
		}
		if key == "id" && validID(value) {
			return value
		}
	}
}

// decodeStrict refuses unknown keys, since a misspelt `expires` would otherwise never expire.
func decodeStrict(data []byte, into any) error {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return fmt.Errorf("not valid JSON: %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fmt.Errorf("expected a JSON object, not a %s", wrong.Value)
		}
		return fmt.Errorf("`%s` cannot be a %s", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Value)
	}
	return err
}
