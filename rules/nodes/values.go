package nodes

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/formula"
	"tidegate/rules/script"
)

const (
	// never is a time before all others.
	never = -1 << 62
	// forever is a number of milliseconds that is longer than any period.
	forever = 1 << 60
)

// output is an expression with a name.
type output struct {
	name string
	*formula.Formula
}

func isAbsent(v message.Value) bool { return v.Kind() == message.Absent }

func isEmpty(msg *rules.Message) bool {
	return !slices.ContainsFunc(msg.Values, func(v message.Value) bool { return !isAbsent(v) })
}

// marksOf returns the marks that may come with the chosen ones among some values.
func marksOf(node *rules.Node, names []string, chosen func(name string) bool) map[string]bool {
	byValue := node.Site().Marks
	marks := map[string]bool{}
	for _, name := range names {
		for _, mark := range byValue[name] {
			marks[mark] = marks[mark] || chosen(name)
		}
	}
	return marks
}

// lacksValue reports whether an expression has failed because the message does not have a value that it needs.
func lacksValue(err error) bool {
	_, ok := errors.AsType[formula.MissingError](err)
	return ok
}

// valuesJSON is the message's good values as JSON.
func valuesJSON(msg *rules.Message) []byte {
	if len(msg.Values) == 1 && msg.Schema.Names[0] == script.WholeBody {
		return msg.Values[0].AppendJSON(nil)
	}
	body, _ := msg.AppendValues(nil)
	return body
}

// checkName holds a name that a template or script has made to the rule for names in a config.
func checkName(what, name string) error {
	forbidden := func(r rune) bool { return r < ' ' || r == 0x7f || r == '\uFFFD' }
	if len(name) > conf.MaxName || strings.ContainsFunc(name, forbidden) {
		return fmt.Errorf("a %s must be at most %d bytes long, with no control characters", what, conf.MaxName)
	}
	return nil
}

func checkFields(fields []message.Field) (err error) {
	for _, field := range fields {
		err = cmp.Or(err, checkName("value's name", field.Name))
	}
	return err
}

func errLimit(limit int) error {
	return fmt.Errorf("the limit of %d messages are waiting already", limit)
}

// failedToConvert is rules.Failed, for a node that cannot say which values it would have changed.
// Unless the config deals with the failure, any value of msg may then mean something else.
func failedToConvert(node *rules.Node, msg *rules.Message, err error) rules.Outcome {
	if err != nil && !node.Links(rules.Failure) {
		msg.Unconverted = true
	}
	return rules.Failed(err)
}

// thinningState is rules.PerDevice for a node that holds messages back by comparing them with earlier ones.
// If an action follows the node, restricted messages have a state of their own.
// Otherwise one of them could get the next message held back, and the action would be missed.
func thinningState[T any](node *rules.Node, msg *rules.Message) *T {
	both := rules.PerDevice[[2]T](node, msg.DeviceState())
	if msg.Restricted() && node.LeadsToAction() {
		return &both[1]
	}
	return &both[0]
}

// stampAt returns the stamp of a time on the monotonic clock.
func stampAt(node *rules.Node, mono int64) clock.Stamp {
	return node.Now().Shifted(mono - node.Now().Mono)
}

// emptyMessage makes a message of this moment with no values.
func emptyMessage(node *rules.Node, d *rules.DeviceState, messageType string) *rules.Message {
	m := &message.Message{Schema: message.NewSchema(messageType), Device: d.Name(), Stamp: node.Now()}
	return node.NewMessage(d, m, rules.Route{})
}

// fill replaces a message's type and all its values.
func fill(msg *rules.Message, messageType string, fields []message.Field) {
	m := message.NewEvent(messageType, "", msg.Lane, fields...)
	msg.Reshape(m.Schema, m.Values)
}

// maxAge is how long a reading of a point counts as its current one.
func maxAge(d *rules.DeviceState, point string) time.Duration { return latest.MaxAge(d.Poll(point)) }
