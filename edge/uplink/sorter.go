package uplink

import (
	"slices"

	"tidegate/internal/message"
)

// sorter fills the Sends of one lane when readings and events cannot share one.
// A message may overtake those of the other kind, but none of its own kind or device.
type sorter struct {
	sent [2]uint64 // the last Seq, by kind
}

func kind(m *message.Message) int {
	if m.Schema.Type == message.Telemetry {
		return 0
	}
	return 1
}

func (s *sorter) unsent(m *message.Message) bool { return m.Seq > s.sent[kind(m)] }

// pick returns the first message of view, and those that may go with it.
func (s *sorter) pick(view []*message.Message, overtake bool) []*message.Message {
	wanted := kind(view[0])
	run := slices.IndexFunc(view, func(m *message.Message) bool { return kind(m) != wanted })
	if run < 0 {
		return view
	}
	if !overtake {
		return view[:run]
	}
	picked := slices.Clone(view[:run])
	overtaken := map[string]bool{} // by device
	for _, m := range view[run:] {
		switch {
		case kind(m) != wanted:
			if s.unsent(m) {
				overtaken[m.Device] = true
			}
		case overtaken[m.Device]:
			return picked
		default:
			picked = append(picked, m)
		}
	}
	return picked
}

// pass records that the picked messages up to last have gone. It returns how many at the front of view now have.
func (s *sorter) pass(view []*message.Message, last *message.Message) int {
	s.sent[kind(last)] = last.Seq
	if n := slices.IndexFunc(view, s.unsent); n >= 0 {
		return n
	}
	return len(view)
}
