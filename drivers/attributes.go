package drivers

import (
	"slices"
	"sync/atomic"

	"tidegate/internal/message"
)

// Report is Reading for a device some of whose points are attributes. Those go
// first, in a message of their own, if they have changed or turned bad, or the
// device has been offline. m is settled once all that was made of it is.
func (f *Feed) Report(m *message.Message, attributes []string) {
	if len(attributes) == 0 {
		f.Reading(m)
		return
	}
	f.remember(m)
	parts := f.split(m, attributes)
	if len(parts) == 0 {
		m.Settle()
	}
	var settled atomic.Int32
	for _, part := range parts {
		if m.Receipt != nil {
			part.Receipt = func() {
				if int(settled.Add(1)) == len(parts) {
					m.Settle()
				}
			}
		}
		f.relay(part)
	}
}

func (f *Feed) split(m *message.Message, attributes []string) (parts []*message.Message) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.revive()
	if f.attributes == nil {
		f.attributes = map[string]message.Value{}
	}
	reading := *m
	reading.Values = slices.Clone(m.Values)
	var names []string
	var values []message.Value
	for _, name := range attributes {
		slot, ok := m.Schema.Slot(name)
		if !ok {
			continue
		}
		reading.Values[slot] = message.Value{}
		if v := m.Values[slot]; v.Kind() != message.Absent && !v.Equal(f.attributes[name]) {
			names = append(names, name)
			values = append(values, v)
			f.attributes[name] = v
		}
	}
	if names != nil {
		changed := *m
		changed.Schema = message.NewSchema(message.Attributes, names...)
		changed.Values = values
		parts = append(parts, &changed)
	}
	if AnyPresent(reading.Values) {
		parts = append(parts, &reading)
	}
	return parts
}

// AnyPresent reports whether a reading has anything to say: a value that is not Absent.
func AnyPresent(values []message.Value) bool {
	return slices.ContainsFunc(values, func(v message.Value) bool { return v.Kind() != message.Absent })
}
