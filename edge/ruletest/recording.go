package ruletest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"tidegate/internal/message"
	"tidegate/rules"
)

// record is a message as it is published.
type record struct {
	Type     string
	Device   string
	Epoch    string
	TS       *int64
	Unsynced bool `json:"ts_unsynced"`
	Seq      uint64
	Values   map[string]message.Value
	Errors   map[string]string
}

// inputs are the types of record that come from outside the rules.
var inputs = []string{message.Telemetry, message.Attributes, rules.SharedAttributes, message.Online, message.Offline}

// readRecording takes records, and lists of them, one after another. It
// returns them in order of time, without events and repeated deliveries.
func readRecording(data []byte) (messages []*message.Message, _ error) {
	seen := map[string]bool{}
	decoder := json.NewDecoder(bytes.NewReader(data))
	for {
		from := decoder.InputOffset()
		records, err := nextRecords(decoder)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			before := len(data) - len(bytes.TrimLeft(data[from:], " \t\r\n"))
			return nil, fmt.Errorf("line %d: %w", 1+bytes.Count(data[:before], []byte("\n")), err)
		}
		for _, r := range records {
			identity := fmt.Sprint(r.Epoch, " ", r.Seq)
			repeated := r.Seq != 0 && seen[identity]
			m := r.message()
			if slices.Contains(inputs, m.Schema.Type) && !repeated {
				messages = append(messages, m)
				seen[identity] = true
			}
		}
	}
	slices.SortStableFunc(messages, func(a, b *message.Message) int { return cmp.Compare(a.Stamp.Unix, b.Stamp.Unix) })
	if len(messages) == 0 {
		return nil, errors.New("there are no readings")
	}
	first := messages[0].Stamp
	last := messages[len(messages)-1].Stamp
	if last.Time().Sub(first.Time()) > maxSpan {
		return nil, fmt.Errorf("its times, from %d to %d, span more than %v", first.Unix, last.Unix, maxSpan)
	}
	return messages, nil
}

func nextRecords(decoder *json.Decoder) (records []record, _ error) {
	var raw json.RawMessage
	if err := decoder.Decode(&raw); err != nil {
		return nil, err
	}
	if raw[0] != '[' {
		raw = slices.Concat([]byte("["), raw, []byte("]"))
	}
	incomplete := func(r record) bool { return r.TS == nil || r.Values == nil || r.Type+r.Device == "" }
	if json.Unmarshal(raw, &records) != nil || slices.ContainsFunc(records, incomplete) {
		return nil, errors.New(`expected a record such as {"device":"boiler","ts":1700000000000,"values":{"temp":71.5}}`)
	}
	for _, r := range records {
		// As milliseconds these are early in 1970, where only an unset clock is.
		if *r.TS >= 1e9 && *r.TS < 1e10 && !r.Unsynced {
			return nil, fmt.Errorf("`ts` is in milliseconds, and %d looks like seconds", *r.TS)
		}
	}
	return records, nil
}

func (r record) message() *message.Message {
	for name, reason := range r.Errors {
		r.Values[name] = message.BadValue(reason)
	}
	var fields []message.Field
	for _, name := range slices.Sorted(maps.Keys(r.Values)) {
		fields = append(fields, message.Field{Name: name, Value: r.Values[name]})
	}
	m := message.NewEvent(cmp.Or(r.Type, message.Telemetry), r.Device, message.Normal, fields...)
	m.Stamp.Unix = *r.TS
	return m
}
