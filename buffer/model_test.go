package buffer

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"tidegate/internal/message"
)

type identity struct {
	epoch message.Epoch
	seq   uint64
}

// model knows what was appended and what each server has seen.
type model struct {
	*site
	rand     *rand.Rand
	appended []*message.Message // by number, from 1
	durable  int                // a power cut may take those after this many
	light    bool               // every round of upkeep commits, and most commits suit the write-ahead file
	excused  map[int64]bool
	names    map[identity]string
	servers  map[string]*server
}

type server struct {
	got      map[int64]bool
	latest   [len(message.Lanes)]int64
	inFlight [len(message.Lanes)][]*message.Message
	reports  map[identity]*message.Message
}

// TestModel checks the promise over random appends, acknowledgements, crashes, power cuts, restarts and overflow.
func TestModel(t *testing.T) {
	var dropped, excused int
	seeds := uint64(16)
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			m := &model{
				site:    newSite(t, "a", "b"),
				rand:    rand.New(rand.NewPCG(seed, 0)),
				excused: map[int64]bool{},
				names:   map[identity]string{},
				servers: map[string]*server{},
			}
			for _, name := range m.uplinks {
				m.servers[name] = &server{got: map[int64]bool{}, reports: map[identity]*message.Message{}}
			}
			if seed%2 == 0 {
				m.settings.MaxSize = 1 << 20
			}
			if seed%4 >= 2 {
				m.light = true
				m.settings.Sync = 0
			}
			m.configure("a", "b")
			for range 250 {
				m.step()
				if use := m.diskUse(); use > int64(m.settings.MaxSize) {
					t.Fatalf("the buffer takes %d bytes", use)
				}
			}
			d, e := m.verify()
			if seed%2 == 1 && d > 0 {
				t.Errorf("%d messages were dropped under a cap that was never reached", d)
			}
			dropped += d
			excused += e
		})
	}
	if dropped == 0 || excused == 0 {
		t.Errorf("the runs lost %d messages to the cap and %d to power cuts, so they tested too little", dropped, excused)
	}
}

func (m *model) step() {
	lane := message.Lane(m.rand.IntN(4) / 3)
	switch n := m.rand.IntN(100); {
	case n < 40:
		m.append(lane)
		for i := 0; m.light && i < n%8; i++ {
			m.append(message.Normal)
			m.must(m.maintain(routine))
			m.durable = len(m.appended)
		}
	case n < 55:
		m.send("a", lane)
	case n < 57:
		m.send("b", lane)
	case n < 70:
		m.acknowledge(m.uplinks[m.rand.IntN(2)], lane)
	case n < 73:
		m.hangUp("a")
	case n < 82:
		m.must(m.maintain(routine))
	case n < 92:
		m.must(m.Flush())
		m.durable = len(m.appended)
	default:
		m.stop(n)
	}
}

func (m *model) stop(n int) {
	switch {
	case n < 96:
		m.crash()
	case n < 98:
		m.restart()
		m.durable = len(m.appended)
	default:
		for _, lost := range m.appended[m.durable:] {
			m.excused[lost.Get("n").Int()] = true
		}
		m.powerOff()
		m.open()
	}
	m.hangUp("a")
	m.hangUp("b")
}

func (m *model) append(lane message.Lane) {
	var batch []*message.Message
	most := 20
	if m.light {
		most = 4
	}
	for range 1 + m.rand.IntN(most) {
		next := m.reading(lane, m.rand.IntN(1<<m.rand.IntN(15)))
		next.Uplinks = [][]string{nil, nil, nil, {"a"}, {"b"}}[m.rand.IntN(5)]
		batch = append(batch, next)
	}
	m.Append(batch)
	m.appended = append(m.appended, batch...)
}

func (m *model) send(name string, lane message.Lane) {
	c := m.Cursor(name)
	s := m.servers[name]
	batch, err := c.Peek(lane)
	m.must(err)
	if len(batch) > 0 {
		batch = batch[:1+m.rand.IntN(len(batch))]
		s.inFlight[lane] = append(s.inFlight[lane], batch...)
		c.Advance(lane, len(batch))
	}
}

func (m *model) acknowledge(name string, lane message.Lane) {
	s := m.servers[name]
	if len(s.inFlight[lane]) == 0 {
		return
	}
	n := 1 + m.rand.IntN(len(s.inFlight[lane]))
	for _, got := range s.inFlight[lane][:n] {
		m.arrive(name, got)
	}
	m.Cursor(name).Ack(lane, s.inFlight[lane][n-1].Seq)
	s.inFlight[lane] = s.inFlight[lane][n:]
}

func (m *model) hangUp(name string) {
	for _, lane := range message.Lanes {
		m.Cursor(name).Rewind(lane)
		m.servers[name].inFlight[lane] = nil
	}
}

func (m *model) arrive(name string, got *message.Message) {
	s := m.servers[name]
	id := identity{got.Epoch, got.Seq}
	record := string(got.AppendJSON(nil))
	if earlier, used := m.names[id]; used && earlier != record {
		m.t.Fatalf("%v names two messages", id)
	}
	m.names[id] = record
	if got.Schema.Type != message.Telemetry {
		s.reports[id] = got
		return
	}
	n := got.Get("n").Int()
	switch want := m.appended[n-1]; {
	case !want.GoesTo(name) || record != string(want.AppendJSON(nil)) || got.Lane != want.Lane:
		m.t.Fatalf("%s got message %d, which is altered or not its own", name, n)
	case !s.got[n] && n < s.latest[got.Lane]:
		m.t.Fatalf("%s first got message %d after %d", name, n, s.latest[got.Lane])
	}
	s.got[n] = true
	s.latest[got.Lane] = max(s.latest[got.Lane], n)
}

// verify drains the buffer. Each message must have arrived, or been in a power cut's window, or been reported.
func (m *model) verify() (dropped, excused int) {
	m.must(m.Flush())
	for name, s := range m.servers {
		m.hangUp(name)
		for _, lane := range message.Lanes {
			for _, got := range m.receive(name, lane) {
				m.arrive(name, got)
				m.Cursor(name).Ack(lane, got.Seq)
			}
		}
		var ranges []message.Loss
		var unclaimed int64
		for _, event := range s.reports {
			if event.Get("reason").Text() != reasonFull {
				m.t.Fatalf("unexpected event %s", event.AppendJSON(nil))
			}
			loss := reported([]*message.Message{event}, message.Dropped, reasonFull, name)
			ranges = append(ranges, loss)
			unclaimed += loss.Count
		}
		for i, want := range m.appended {
			n := int64(i + 1)
			ts := want.Stamp.Unix
			switch {
			case s.got[n] || !want.GoesTo(name):
			case m.excused[n]:
				excused++
			case unclaimed > 0 && slices.ContainsFunc(ranges, func(l message.Loss) bool { return l.From <= ts && ts <= l.To }):
				unclaimed--
				dropped++
			default:
				m.t.Fatalf("%s never got message %d, and was not told", name, n)
			}
		}
	}
	m.must(m.Close())
	if left := slices.Concat(m.files("normal"), m.files("high")); len(left) > 0 {
		m.t.Errorf("a drained buffer still has %v", left)
	}
	return dropped, excused
}
