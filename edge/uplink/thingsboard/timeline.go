package thingsboard

import (
	"slices"

	"tidegate/internal/message"
)

const (
	// maxShift is the most that a message is moved, in milliseconds.
	maxShift = 1000
	// maxShapes is how many schemas of one device are watched.
	maxShapes = 16
)

// timeline moves a message on to a free millisecond, because the server keeps
// one value for each key and time. A message that is sent again keeps its place.
type timeline struct {
	latest  map[series][]placing // the last of each schema, oldest first
	moved   map[uint64]int64     // by Seq
	crowded bool                 // a message has found no free millisecond
}

// series is messages that may overwrite each other: a device's readings, or its events of one key.
type series struct {
	device, key string
	lane        message.Lane
}

type placing struct {
	*message.Message
	ts int64
}

// of returns the time to send m with.
func (t *timeline) of(m *message.Message, s series) int64 {
	if t.latest == nil || len(t.latest) >= maxRemembered || len(t.moved) >= maxRemembered {
		t.latest = map[series][]placing{}
		t.moved = map[uint64]int64{}
	}
	s.lane = m.Lane
	recent := t.latest[s]
	ts := m.Stamp.Unix
	if len(recent) > 0 && m.Seq <= recent[len(recent)-1].Seq {
		if moved, ok := t.moved[m.Seq]; ok {
			return moved
		}
		return ts
	}
	for _, last := range recent {
		switch {
		case ts < last.Stamp.Unix || ts > last.ts || s.key == "" && !shareAName(m.Schema, last.Schema):
		case last.ts-m.Stamp.Unix >= maxShift:
			t.crowded = true
		case m.Schema == last.Schema && m.Device == last.Device && slices.EqualFunc(m.Values, last.Values, message.Value.Equal):
			ts = last.ts
		default:
			ts = last.ts + 1
		}
	}
	if ts != m.Stamp.Unix {
		t.moved[m.Seq] = ts
	}
	recent = slices.DeleteFunc(recent, func(p placing) bool { return p.Schema == m.Schema })
	if len(recent) == maxShapes {
		recent = slices.Delete(recent, 0, 1)
	}
	t.latest[s] = append(recent, placing{m, ts})
	return ts
}

func shareAName(a, b *message.Schema) bool {
	return a == b || slices.ContainsFunc(a.Names, func(name string) bool {
		_, ok := b.Slot(name)
		return ok
	})
}
