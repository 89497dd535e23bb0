package nodes

import (
	"cmp"
	"slices"
	"strconv"

	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/script"
)

// scriptTypes pairs our types of message with ThingsBoard's.
var scriptTypes = []struct{ ours, theirs string }{
	{message.Telemetry, "POST_TELEMETRY_REQUEST"},
	{message.Attributes, "POST_ATTRIBUTES_REQUEST"},
	{rules.SharedAttributes, "ATTRIBUTES_UPDATED"},
	{rules.SharedAttributes, "ATTRIBUTES_DELETED"},
	{message.Online, "CONNECT_EVENT"},
	{message.Offline, "DISCONNECT_EVENT"},
	{rules.RequestType, "RPC_CALL_FROM_SERVER_TO_DEVICE"},
	{rules.AlarmEvent, "ALARM"},
}

func theirType(ours string) string {
	for _, pair := range scriptTypes {
		if pair.ours == ours {
			return pair.theirs
		}
	}
	return ours
}

func ourType(theirs string) string {
	for _, pair := range scriptTypes {
		if pair.theirs == theirs {
			return pair.ours
		}
	}
	return theirs
}

// forScript is the message as a script sees it.
func forScript(msg *rules.Message) script.Message {
	m := script.Message{Metadata: msg.Metadata(), Type: theirType(msg.Schema.Type)}
	if msg.Schema.Type == rules.SharedAttributes && len(msg.Values) > 0 && !slices.ContainsFunc(msg.Values, message.Value.Good) {
		m.Type = "ATTRIBUTES_DELETED"
		m.Fields = []message.Field{{Name: "attributes", Value: message.Marshal(msg.Schema.Names)}}
		return m
	}
	m.Row = script.Row{Schema: msg.Schema, Values: msg.Values}
	return m
}

// applyResults turns msg into a script's results.
func applyResults(node *rules.Node, msg *rules.Message, results []script.Message, err error) rules.Outcome {
	for _, r := range results {
		err = cmp.Or(err, checkName("type", r.Type), checkFields(r.Fields))
	}
	state := rules.PerDevice[scriptState](node, msg.DeviceState())
	if state.converts == nil {
		state.converts = rules.Kept[conversions](node, msg.DeviceState()).get()
	}
	if err != nil {
		return state.markConvertedBad(node, msg, err)
	}
	last := len(results) - 1
	copies, err := msg.Copies(last)
	if err != nil {
		return rules.Restricted(err)
	}
	for i, c := range copies {
		applyResult(c, results[i])
		c.NoteAdded(msg.Schema)
		c.Continue(rules.Passed)
	}
	before := *msg.Message
	applyResult(msg, results[last])
	msg.NoteAdded(before.Schema)
	learnt := state.learn(&before, msg.Message)
	if learnt {
		rules.Kept[conversions](node, msg.DeviceState()).set(state.converts)
	}
	return rules.Passed
}

// applyResult turns msg into one result.
func applyResult(msg *rules.Message, r script.Message) {
	messageType := cmp.Or(ourType(r.Type), msg.Schema.Type)
	if r.Metadata != nil {
		if ts, err := strconv.ParseInt(r.Metadata["ts"], 10, 64); err == nil && ts != msg.Stamp.Unix {
			msg.Stamp.Unix = ts
			msg.Stamp.Unsynced = false
		}
		msg.ReplaceMetadata(r.Metadata)
	}
	msg.Directed = msg.Directed || messageType != msg.Schema.Type
	if r.Fields == nil {
		msg.Schema = message.NewSchema(messageType, msg.Schema.Names...)
		return
	}
	// A number that the script left alone keeps its kind and all its digits.
	for i, field := range r.Fields {
		old := msg.Get(field.Name)
		v := field.Value
		if old.IsNumber() && v.IsNumber() && !exact.IsWhole(old) && old.Float() == v.Float() {
			r.Fields[i].Value = old
		}
	}
	if r.Row.Schema != nil {
		for _, field := range r.Fields {
			msg.Set(field.Name, field.Value)
		}
		if messageType == msg.Schema.Type {
			return
		}
		// Bad values do not outlast a change of type.
		all := script.Row{Schema: msg.Schema, Values: msg.Values}.Fields()
		r.Fields = slices.DeleteFunc(all, func(field message.Field) bool {
			return !field.Value.Good() && !slices.Contains(r.Fields, field)
		})
	}
	whole := len(r.Fields) == 1 && r.Fields[0].Name == script.WholeBody
	for slot, v := range msg.Values {
		name := msg.Schema.Names[slot]
		sameName := func(field message.Field) bool { return field.Name == name }
		if v.Kind() == message.Bad && !whole && messageType == msg.Schema.Type && !slices.ContainsFunc(r.Fields, sameName) {
			r.Fields = append(r.Fields, message.Field{Name: name, Value: v})
		}
	}
	fill(msg, messageType, r.Fields)
}
