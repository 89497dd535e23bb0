package payload

import (
	"fmt"
	"math/rand/v2"
	"strconv"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// RequestIDPlace stands for a number that is new at each write, in a topic or a path.
const RequestIDPlace = "{id}"

// NewRequestID is random, so that the reply to a write from before a restart is not taken for a later one's.
func NewRequestID() string { return strconv.Itoa(int(rand.Int32())) }

// Answer takes a value from the whole message with which a device has replied to a write.
type Answer struct {
	selector *Selector // nil for all of the message, as what it seems to be
}

// Answer checks f, which may be nil, and records problems at n.
func (f *Field) Answer(n conf.Node, dialect Dialect) *Answer {
	if f == nil || len(n.Entries()) == 0 {
		return &Answer{}
	}
	if f.From != "" {
		n.Errorf("an answer is read from the reply itself; use `json`, `match`, `field` or `at` in place of `from`")
	}
	return &Answer{selector: f.Selector(n, dialect, "", "")}
}

// Read fails with drivers.ErrOutcomeUnknown if the reply does not hold the value.
func (a *Answer) Read(reply []byte) (message.Value, error) {
	src := &Source{Raw: reply, Body: reply}
	var v message.Value
	if a.selector != nil {
		v, _ = a.selector.Read(src)
	} else if src.Damaged() == nil {
		v = src.Plain()
	}
	if !v.Good() {
		return message.Value{}, fmt.Errorf("%w: the reply %.60q does not hold the point's `answer`",
			drivers.ErrOutcomeUnknown, secret.Hide(string(reply)))
	}
	return v, nil
}
