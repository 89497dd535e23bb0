package buffer

import (
	"maps"
	"slices"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	wordOwner = "buffer.alarm"
	// reviewPeriod is the time between looks at the alarm events that an uplink is owed.
	reviewPeriod = time.Second
	// An event that a server keeps refusing is tried again after a wait, which doubles between these.
	minRefusedWait = 10 * time.Second
	maxRefusedWait = time.Hour
)

// lastWords makes sure that the last event of an alarm that each uplink gets
// is the latest. It keeps that event until all have it, and repeats it for any that misses it.
type lastWords struct {
	words     map[state.Key]*lastWord
	owing     bool     // some word is owed
	newcomers []string // uplinks that have yet to be told of the standing alarms
	removed   []removedUplink
	standing  func() []*message.Message // nil until the rules have started
}

// lastWord is the latest event of an alarm.
type lastWord struct {
	event message.Message
	lane  message.Lane
	first uint64   // the seq of the event
	last  uint64   // and of its latest repeat
	owed  []string // uplinks that have missed it

	unsure   bool // it was read back after a power cut
	refusals int
	retryAt  time.Time
}

func (w *lastWord) Fields(c *state.Codec) {
	var names []string
	if !c.Reading() {
		names = w.event.Schema.Names
	}
	state.List(c, &names, c.Text)
	state.List(c, &w.event.Values, c.Value)
	c.Stamp(&w.event.Stamp)
	lane := int(w.lane)
	c.Int(&lane)
	c.Uint64(&w.first)
	c.Uint64(&w.last)
	state.List(c, &w.owed, c.Text)
	if c.Reading() {
		w.event.Schema = message.NewSchema(message.AlarmEvent, names...)
		w.lane = message.Lane(lane)
		w.unsure = c.Behind()
	}
}

// wordKey says which alarm m tells of, if it is an alarm event.
func wordKey(m *message.Message) (key state.Key, ok bool) {
	if m.Schema.Type != message.AlarmEvent || !m.Get("state").Good() {
		return key, false
	}
	return state.Key{Owner: wordOwner, Device: m.Device, Name: m.Get("alarm").Text()}, true
}

// noteAlarmEvent makes m, which has just been given its seq, the last word on its alarm.
func (b *Buffer) noteAlarmEvent(m *message.Message) {
	key, ok := wordKey(m)
	if isRepeat := m.Changes[0].Key == key; !ok || isRepeat {
		return
	}
	w := &lastWord{event: *m, lane: m.Lane, first: m.Seq, last: m.Seq}
	w.event.Changes = nil
	b.alarms.words[key] = w
	m.Changes = append(slices.Clip(m.Changes), b.records.Change(key, w))
}

// restoreLastWords takes up where the last process left off.
func (b *Buffer) restoreLastWords() {
	b.alarms.words = map[state.Key]*lastWord{}
	for _, key := range b.records.Keys(wordOwner) {
		w := &lastWord{}
		if !b.records.Load(key, w) {
			continue
		}
		w.event.Device = key.Device
		b.alarms.words[key] = w
		b.alarms.owing = true
		b.seq = max(b.seq, w.last)
		// The event may have been delivered, or not have been committed.
		l := b.lanes[w.lane]
		s := l.holding(w.last - 1)
		if onDisk := s != nil && s.first <= w.last; w.last > l.newest || w.unsure && !onDisk {
			b.oweAll(key, w)
		}
	}
}

func (b *Buffer) owe(key state.Key, w *lastWord, uplink string) {
	if !slices.Contains(w.owed, uplink) {
		w.owed = append(w.owed, uplink)
		b.records.Put(key, w)
	}
	b.alarms.owing = true
	b.touch(false)
}

func (b *Buffer) oweAll(key state.Key, w *lastWord) {
	for name := range b.cursors {
		b.owe(key, w, name)
	}
}

// missedAlarmEvent notes that an uplink will not get m. If it was refused, what
// is sent in its place has no details. It reports whether m was itself such a repeat.
func (b *Buffer) missedAlarmEvent(m *message.Message, uplink string, refused bool) (again bool) {
	key, _ := wordKey(m)
	w := b.alarms.words[key]
	if w == nil || m.Seq < w.first {
		return false
	}
	again = w.refusals > 0 && m.Seq > w.first
	if refused {
		w.event = *withValue(&w.event, "details", message.Value{})
		if again {
			w.retryAt = time.Now().Add(min(minRefusedWait<<min(w.refusals-1, 10), maxRefusedWait))
		}
		w.refusals++
	}
	b.owe(key, w, uplink)
	return again
}

// missedAlarmEvents notes that any event in a segment may be lost.
func (b *Buffer) missedAlarmEvents(l *lane, s *segment) {
	for key, w := range b.alarms.words {
		if w.lane == l.id && w.last >= s.first {
			b.oweAll(key, w)
		}
	}
}

func withValue(m *message.Message, name string, v message.Value) *message.Message {
	changed := *m
	changed.Values = slices.Clone(m.Values)
	if slot, ok := m.Schema.Slot(name); ok {
		changed.Values[slot] = v
	}
	return &changed
}

// reviewAlarms forgets the words that every uplink has. It sends those that are owed
// to each uplink that has caught up, since one that is away could lose them again.
func (b *Buffer) reviewAlarms(when occasion) {
	b.recordRemoved()
	b.alarms.owing = len(b.alarms.removed) > 0
	var repeats []*message.Message
	for key, w := range b.alarms.words {
		w.owed = slices.DeleteFunc(w.owed, func(name string) bool { return b.cursors[name] == nil })
		if len(w.owed) == 0 {
			// A power cut brings back the older events on disk that the ledger does not show as delivered.
			l := b.lanes[w.lane]
			recorded := when == closing || b.saved.Floor[w.lane] >= min(w.last, l.stored())
			if w.last <= l.floor && recorded {
				delete(b.alarms.words, key)
				b.records.Put(key, nil)
			}
			continue
		}
		var ready []string
		for _, name := range w.owed {
			if when != closing && b.caughtUp(name) && time.Until(w.retryAt) <= 0 {
				ready = append(ready, name)
			}
		}
		if ready != nil {
			repeats = append(repeats, b.repeat(key, w, ready, b.seq+uint64(len(repeats))+1))
		}
		b.alarms.owing = b.alarms.owing || len(w.owed) > 0
	}
	if repeats != nil {
		b.appendLocked(repeats...)
	}
}

func (b *Buffer) caughtUp(uplink string) bool {
	return b.cursors[uplink].acked[message.Alarm] >= b.lanes[message.Alarm].newest
}

// repeat returns a copy of the word for some uplinks, which must be appended so that it gets seq.
func (b *Buffer) repeat(key state.Key, w *lastWord, uplinks []string, seq uint64) *message.Message {
	m := w.event
	m.Lane = message.High
	m.Uplinks = uplinks
	w.lane = b.laneFor(&m)
	w.last = seq
	w.owed = slices.DeleteFunc(w.owed, func(name string) bool { return slices.Contains(uplinks, name) })
	m.Changes = []message.Change{b.records.Change(key, w)}
	return &m
}

// KnowAlarms gives the buffer a way to get an event for each standing alarm,
// which it sends to new uplinks. standing must not block or call the buffer.
func (b *Buffer) KnowAlarms(standing func() []*message.Message) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.alarms.standing = standing
	b.recordRemoved()
	b.greetNewcomers()
}

// greetNewcomers owes new uplinks each word that is not in the backlog that they take over.
func (b *Buffer) greetNewcomers() {
	if b.alarms.standing == nil || len(b.alarms.newcomers) == 0 {
		return
	}
	coming := maps.Clone(b.alarms.words)
	maps.DeleteFunc(coming, func(_ state.Key, w *lastWord) bool {
		return w.first != w.last || len(w.owed) > 0 || w.last <= b.lanes[w.lane].floor
	})
	for _, m := range b.alarms.standing() {
		if key, _ := wordKey(m); b.alarms.words[key] == nil {
			b.addWord(key, m)
		}
	}
	for key, w := range b.alarms.words {
		for _, name := range b.alarms.newcomers {
			if coming[key] == nil {
				b.owe(key, w, name)
			}
		}
	}
	for _, name := range b.alarms.newcomers {
		b.oweRecorded(name, coming)
	}
	b.alarms.newcomers = nil
	b.touch(true)
}

// addWord makes an event that has not been buffered the last word on its alarm.
func (b *Buffer) addWord(key state.Key, event *message.Message) {
	b.alarms.words[key] = &lastWord{event: *event, lane: message.Alarm, first: b.seq, last: b.seq}
}

// withLastWord returns a message that is being replayed and, if it is an old
// alarm event, one after it with the alarm's present state.
func (b *Buffer) withLastWord(old *message.Message) []*message.Message {
	key, ok := wordKey(old)
	if !ok || b.alarms.standing == nil {
		return []*message.Message{old}
	}
	w := b.alarms.words[key]
	if w == nil {
		w = &lastWord{event: *b.presentState(old), first: b.seq + 2}
		b.alarms.words[key] = w
	}
	return []*message.Message{old, b.repeat(key, w, old.Uplinks, b.seq+2)}
}

func (b *Buffer) presentState(old *message.Message) *message.Message {
	key, _ := wordKey(old)
	for _, m := range b.alarms.standing() {
		if other, _ := wordKey(m); other == key {
			return m
		}
	}
	cleared := withValue(old, "state", message.TextValue("cleared"))
	cleared = withValue(cleared, "details", message.Value{})
	cleared.Stamp = b.now()
	return cleared
}
