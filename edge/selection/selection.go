// Package selection gives each uplink its own share of what leaves the rules:
// some devices, points or types, thinned, or ahead of its backlog.
//
// It works before the buffer. An uplink that needs a message changed gets a copy
// of its own, so that a backlog holds only what will be sent, and delivery is as for any other.
package selection

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// releasePeriod is how often held values are looked at.
	releasePeriod = time.Second
	longestThin   = 24 * time.Hour
	// maxSchemas bounds what free-form sources can make an uplink remember of their shapes.
	maxSchemas = 1000
)

// Uplink is one that the buffer keeps messages for.
type Uplink struct {
	Name string
	Settings
	// Marks are those of rules.Site. They go wherever their values do.
	Marks map[string][]string
	// Amounts are those of rules.Site. Thinning holds none back, unless it is 0.
	Amounts map[string]bool
	// CatchingUp reports whether it is connected and working through a backlog.
	CatchingUp func() bool
}

// share is an uplink that takes less than everything.
type share struct {
	Uplink
	alone   []string // as a copy's Uplinks
	cuts    map[*message.Schema]cut
	thinner thinner
}

// cut is the points that an uplink takes of one schema.
type cut struct {
	schema *message.Schema
	slots  []int
}

// Selector stands in front of the buffer. It is safe for concurrent use.
type Selector struct {
	buffer func([]*message.Message)
	store  *state.Store // the buffer's
	active atomic.Bool  // some uplink has a share

	mu      sync.Mutex // held until the buffer has the messages, which keeps their order
	uplinks []Uplink
	names   []string
	shares  []*share
	routes  [][]string // of the batch that is being appended, as it came
	stop    func()
}

// New returns a selector that passes everything to buffer until it is configured.
// It first buffers the values that were being held at a crash.
func New(buffer func([]*message.Message), store *state.Store) *Selector {
	buffer(heldAtCrash(store))
	return &Selector{buffer: buffer, store: store}
}

// Configure replaces the uplinks, after buffering what was held for the old ones. It calls
// tellBuffer while no message can pass, so that a new uplink never gets more than its share.
func (s *Selector) Configure(uplinks []Uplink, tellBuffer func()) {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseAll()
	s.uplinks = uplinks
	s.names = nil
	s.shares = nil
	for _, u := range uplinks {
		s.names = append(s.names, u.Name)
		if !u.takesAll() {
			thinner := thinner{uplink: u.Name, store: s.store, period: u.Thin}
			s.shares = append(s.shares, &share{Uplink: u, alone: []string{u.Name}, thinner: thinner})
		}
	}
	if len(s.shares) > 0 {
		s.active.Store(true)
	}
	tellBuffer()
	s.active.Store(len(s.shares) > 0)
	if slices.ContainsFunc(uplinks, func(u Uplink) bool { return u.Thin > 0 }) {
		s.stop = s.startReleasing()
	}
}

// Close buffers what is held, and stops the selector.
func (s *Selector) Close() { s.Configure(nil, func() {}) }

// Uplinks returns what Configure was last given.
func (s *Selector) Uplinks() []Uplink {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.uplinks
}

// Flush buffers all values that are held.
func (s *Selector) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releaseAll()
}

func (s *Selector) releaseAll() { s.release(time.Now().Add(longestThin)) }

func (s *Selector) startReleasing() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for link.Sleep(ctx, releasePeriod) {
			s.mu.Lock()
			s.release(time.Now())
			s.mu.Unlock()
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// release buffers the held values whose time has come, so that a device that falls silent still has its last values sent.
func (s *Selector) release(now time.Time) {
	var out []*message.Message
	for _, sh := range s.shares {
		for _, m := range sh.thinner.due(now) {
			out = append(out, sh.address(m, true))
		}
	}
	s.buffer(out)
}

// Append buffers a batch, with the uplinks' own copies. It returns all that it buffered.
// It leaves batch routed as the rules did, which is what the history must keep to send a share again.
func (s *Selector) Append(batch []*message.Message) []*message.Message { return s.append(batch, true) }

// AppendAgain is Append for messages from the past, which are neither thinned nor sent ahead.
// It returns those of them, or their copies, that go to some uplink.
func (s *Selector) AppendAgain(batch []*message.Message) []*message.Message {
	goesNowhere := func(m *message.Message) bool { return m.Uplinks != nil && len(m.Uplinks) == 0 }
	return slices.DeleteFunc(slices.Clone(s.append(batch, false)), goesNowhere)
}

func (s *Selector) append(batch []*message.Message, live bool) []*message.Message {
	if !s.active.Load() {
		s.buffer(batch)
		return batch
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	out := make([]*message.Message, 0, len(batch))
	s.routes = s.routes[:0]
	for _, m := range batch {
		s.routes = append(s.routes, m.Uplinks)
		for _, sh := range s.shares {
			if m.IsCarrier() || !m.GoesTo(sh.Name) {
				continue
			}
			copies, takesOriginal := sh.take(m, live)
			for _, c := range copies {
				out = append(out, sh.address(c, live))
			}
			if !takesOriginal {
				s.exclude(m, sh.Name)
			}
		}
		out = append(out, m)
	}
	s.buffer(out)
	for i, m := range batch {
		route := s.routes[i]
		if len(m.Uplinks) != len(route) || (m.Uplinks == nil) != (route == nil) {
			batch[i] = routed(m, route)
		}
	}
	return out
}

// routed returns a buffered message with other uplinks. The buffer still reads m, so it is a copy.
func routed(m *message.Message, uplinks []string) *message.Message {
	c := copyOf(m, m.Schema, m.Values)
	c.Setup = m.Setup
	c.Received = m.Received
	c.Epoch = m.Epoch
	c.Seq = m.Seq
	c.Uplinks = uplinks
	return c
}

func (s *Selector) exclude(m *message.Message, uplink string) {
	before := m.Uplinks
	if before == nil {
		before = s.names
	}
	m.Uplinks = make([]string, 0, len(before))
	for _, name := range before {
		if name != uplink {
			m.Uplinks = append(m.Uplinks, name)
		}
	}
}

// take returns the copies to buffer for the uplink ahead of m, and whether it gets m itself.
func (sh *share) take(m *message.Message, live bool) (copies []*message.Message, takesOriginal bool) {
	messageType := m.Schema.Type
	switch {
	case m.Device == "" && messageType != message.Telemetry:
		return nil, true // the gateway's own events tell of losses and of trials
	case !sh.Only.TakesDevice(m.Device):
		return nil, false
	case messageType == message.Offline && live:
		// Values that came after it would make the device look alive.
		return sh.thinner.flush(m.Device), sh.Only.TakesType(messageType)
	case !sh.Only.TakesType(messageType):
		return nil, false
	case messageType != message.Telemetry && messageType != message.Attributes:
		return nil, sh.Only.takesSubject(m)
	}
	own := sh.cut(m)
	switch {
	case own == nil:
		return nil, false
	case live && sh.Thin > 0 && messageType == message.Telemetry && !m.Summary:
		return sh.thinner.add(own, m, sh.amountsIn(own), time.Now()), false
	case own != m:
		return []*message.Message{own}, false
	case live && sh.goesAhead(m):
		return []*message.Message{copyOf(m, m.Schema, m.Values)}, false
	}
	return nil, true
}

// amountsIn names the amounts that m has, but for those of 0, and their marks.
func (sh *share) amountsIn(m *message.Message) (names []string) {
	for slot, name := range m.Schema.Names {
		if sh.Amounts[name] && m.Values[slot].IsNumber() && m.Values[slot].Float() != 0 {
			names = append(names, name)
			names = append(names, sh.Marks[name]...)
		}
	}
	return names
}

// cut returns m if the uplink takes all its points, nil if it takes none, and otherwise a copy.
func (sh *share) cut(m *message.Message) *message.Message {
	if sh.Only.Points == nil {
		return m
	}
	c := sh.cutOf(m.Schema)
	if len(c.slots) == len(m.Values) {
		return m
	}
	values := make([]message.Value, len(c.slots))
	for i, slot := range c.slots {
		values[i] = m.Values[slot]
	}
	if !slices.ContainsFunc(values, func(v message.Value) bool { return v.Kind() != message.Absent }) {
		return nil
	}
	return copyOf(m, c.schema, values)
}

func (sh *share) cutOf(schema *message.Schema) cut {
	if c, known := sh.cuts[schema]; known {
		return c
	}
	var c cut
	var names, marks []string
	for _, name := range schema.Names {
		if sh.Marks[name] != nil && sh.Only.TakesPoint(name) {
			marks = append(marks, sh.Marks[name]...)
		}
	}
	for slot, name := range schema.Names {
		if sh.Only.TakesPoint(name) || slices.Contains(marks, name) {
			c.slots = append(c.slots, slot)
			names = append(names, name)
		}
	}
	c.schema = message.NewSchema(schema.Type, names...)
	if sh.cuts == nil || len(sh.cuts) >= maxSchemas {
		sh.cuts = map[*message.Schema]cut{}
	}
	sh.cuts[schema] = c
	return c
}

// goesAhead leaves attributes in order, since a server may keep whichever came last.
func (sh *share) goesAhead(m *message.Message) bool {
	return sh.LiveFirst && m.Lane == message.Normal && m.Schema.Type == message.Telemetry && sh.CatchingUp()
}

// address routes a copy to the uplink.
func (sh *share) address(m *message.Message, live bool) *message.Message {
	m.Uplinks = sh.alone
	if live && sh.goesAhead(m) {
		m.Lane = message.High
	}
	return m
}

// copyOf leaves the receipt and the changes to state with the original.
func copyOf(m *message.Message, schema *message.Schema, values []message.Value) *message.Message {
	return &message.Message{Schema: schema, Device: m.Device, Values: values, Stamp: m.Stamp, Lane: m.Lane}
}
