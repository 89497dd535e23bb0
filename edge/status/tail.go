package status

import (
	"io"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"tidegate/internal/message"
	"tidegate/internal/pattern"
)

const (
	maxTails = 8
	// tailBytes bounds the messages that wait for one slow reader.
	tailBytes = 1 << 20
	// Skipped is the type of the record that tells a slow reader how many it missed.
	Skipped = "skipped"
	// Note is the type of a record whose `text` is for the reader of a tail.
	Note = "note"
)

// Filter picks messages. Each list holds names or shell patterns, and an empty one takes all.
type Filter struct {
	Devices, Types []string
	Points         []string // only readings with one of these pass, and only with these values
	Events         bool     // leave out readings
	// Declared tells a device of the config from one that an entry has discovered. It is not part of Query.
	Declared func(device string) bool
}

// Query is f as the query of a URL.
func (f Filter) Query() string {
	q := url.Values{"device": f.Devices, "type": f.Types, "point": f.Points}
	if f.Events {
		q.Set("events", "1")
	}
	return q.Encode()
}

// ParseFilter undoes Query.
func ParseFilter(q url.Values) Filter {
	return Filter{Devices: q["device"], Types: q["type"], Points: q["point"], Events: q.Has("events")}
}

func (f *Filter) takes(m *message.Message) bool {
	reading := m.Schema.Type == message.Telemetry
	if f.Events && reading || f.Points != nil && !reading {
		return false
	}
	return f.TakesDevice(m.Device) && pattern.Takes(f.Types, m.Schema.Type)
}

// TakesDevice includes the devices that an entry which it takes has discovered.
func (f *Filter) TakesDevice(name string) bool {
	return pattern.TakesDevice(f.Devices, name, f.Declared)
}

// narrow leaves m with only the points that are wanted, and reports whether it has any.
func (f *Filter) narrow(m *message.Message) (found bool) {
	if f.Points == nil {
		return true
	}
	values := make([]message.Value, len(m.Values))
	for i, v := range m.Values {
		if v.Kind() != message.Absent && pattern.Takes(f.Points, m.Schema.Names[i]) {
			values[i] = v
			found = true
		}
	}
	m.Values = values
	return found
}

// Tails copies messages to those who follow them. It never waits for a reader,
// and with none it costs one atomic load. The zero Tails is ready for use.
type Tails struct {
	mu      sync.Mutex // held to replace readers
	readers atomic.Pointer[[]*tail]
}

type tail struct {
	filter Filter
	ready  chan struct{}

	mu      sync.Mutex
	waiting []message.Message
	bytes   int
	skipped int64
}

// Send offers messages to each reader. It does not keep the slice.
func (t *Tails) Send(batch []*message.Message) {
	for _, reader := range t.list() {
		reader.offer(batch)
	}
}

func (t *Tails) list() []*tail {
	if readers := t.readers.Load(); readers != nil {
		return *readers
	}
	return nil
}

func (t *tail) offer(batch []*message.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range batch {
		switch {
		case !t.filter.takes(m):
			continue
		case t.bytes >= tailBytes:
			t.skipped++
		default:
			t.waiting = append(t.waiting, *m)
			t.bytes += m.Size()
		}
		select {
		case t.ready <- struct{}{}:
		default:
		}
	}
}

func (t *tail) take() (messages []message.Message, skipped int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	messages = t.waiting
	skipped = t.skipped
	t.waiting = nil
	t.bytes = 0
	t.skipped = 0
	return messages, skipped
}

func (t *Tails) join(reader *tail) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.list()) == maxTails {
		return false
	}
	t.readers.Store(new(append(slices.Clip(t.list()), reader)))
	return true
}

func (t *Tails) leave(reader *tail) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.readers.Store(new(slices.DeleteFunc(slices.Clone(t.list()), func(r *tail) bool { return r == reader })))
}

// Serve streams the notes and then the records that pass the filter, one to a line, until the client leaves.
func (t *Tails) Serve(w http.ResponseWriter, r *http.Request, filter Filter, notes ...string) {
	reader := &tail{filter: filter, ready: make(chan struct{}, 1)}
	if !t.join(reader) {
		http.Error(w, Count(maxTails, "tail")+" are running already, which is the most", http.StatusServiceUnavailable)
		return
	}
	defer t.leave(reader)
	for _, text := range notes {
		writeEvent(w, Note, message.TextField("text", text))
	}
	var line []byte
	stream := http.NewResponseController(w)
	for stream.Flush() == nil {
		select {
		case <-reader.ready:
		case <-r.Context().Done():
			return
		}
		messages, skipped := reader.take()
		for i := range messages {
			if m := &messages[i]; filter.narrow(m) {
				line = append(m.AppendJSON(line[:0]), '\n')
				_, _ = w.Write(line)
			}
		}
		if skipped > 0 {
			writeEvent(w, Skipped, message.IntField("count", skipped))
		}
	}
}

// writeEvent writes a record of the tail's own, which has no `seq`.
func writeEvent(w io.Writer, eventType string, field message.Field) {
	event := message.NewEvent(eventType, "", message.Normal, field)
	_, _ = w.Write(append(event.AppendJSON(nil), '\n'))
}
