package command

import (
	"encoding/json"
	"fmt"

	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// Audit records who asked for a change, what it was and what came of it.
type Audit struct {
	Stamp  clock.Stamp
	Caller string
	ID     json.RawMessage
	Method string
	WriteParams
	Params string // unless there are none, they are secret, or WriteParams says it all
	Error  *Error
	// Repeats, if set, is how many like audits this one stands for, itself the last of them.
	Repeats int64 `json:",omitempty"`

	internal  bool // it is of a write from inside the gateway, which may go on all day
	ofFigure  bool // a rule has put a number in a variable, as it may at every reading
	estimated bool // Repeats is what the card held at a power cut
}

func newAudit(call *Call, method Method, response Response) Audit {
	a := Audit{Stamp: clock.Now(), Caller: call.Caller.Name, ID: call.ID, Method: call.Method, Error: response.Error}
	if method.Secret {
		return a
	}
	a.WriteParams = call.subject()
	if method.Name != "write" && string(call.Params) != "null" {
		a.Params = string(call.Params)
	}
	return a
}

// Event is the audit as it is sent upstream. What a caller sent is cut to a
// size that every broker takes.
func (a Audit) Event() *message.Message {
	var id message.Value
	_ = json.Unmarshal(a.ID, &id)
	fields := []message.Field{
		message.TextField("caller", a.Caller),
		{Name: "id", Value: id},
		message.TextField("method", short(a.Method)),
	}
	if a.Point != "" {
		value := auditedValue(a.Value)
		fields = append(fields, message.TextField("point", short(a.Point)), message.Field{Name: "value", Value: value})
	}
	if a.Params != "" {
		fields = append(fields, message.TextField("params", short(a.Params)))
	}
	if a.Repeats > 0 {
		fields = append(fields, message.IntField("repeats", a.Repeats))
	}
	if a.estimated {
		fields = append(fields, message.Field{Name: "estimated", Value: message.BoolValue(true)})
	}
	lane := message.High
	if a.Error != nil {
		fields = append(fields, message.TextField("result", string(a.Error.Code)),
			message.TextField("message", short(a.Error.Message)))
	} else {
		fields = append(fields, message.TextField("result", "ok"))
		// Rules may write all day, and each high-lane message costs the card a commit.
		if (Caller{Name: a.Caller}).isRule() {
			lane = message.Normal
		}
	}
	m := message.NewEvent("audit", short(a.Device), lane, fields...)
	m.Stamp = a.Stamp
	return m
}

// short hides secrets, and cuts a text to what an audit holds of it.
func short(text string) string { return fmt.Sprintf("%.500s", secret.Hide(text)) }

// auditedValue is short for a value. A number too may be a secret, as a PIN is.
func auditedValue(v message.Value) message.Value {
	text := v.Text()
	if v.IsNumber() {
		text = v.String()
	}
	if shown := short(text); shown != text {
		return message.TextValue(shown)
	}
	return v
}
