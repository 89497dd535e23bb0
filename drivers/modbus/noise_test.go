package modbus

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
	"tidegate/sim/modbussim"
)

// badLine delays, splits, echoes, corrupts and drops replies, and adds noise and others' frames.
type badLine struct {
	framing modbussim.Framing
	echo    bool

	mu     sync.Mutex
	random *rand.Rand
	queues map[uint8]chan func() // each unit answers in order, however late
	faults int
}

func (l *badLine) deliver(w io.Writer, unit uint8, request, reply []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.echo {
		_, _ = w.Write(l.damage(slices.Clone(request), 200))
	}
	if reply == nil {
		return
	}
	var delay time.Duration
	l.faults++
	switch l.random.IntN(60) {
	case 0:
		return
	case 1:
		delay = 100*time.Millisecond + time.Duration(l.random.IntN(400))*time.Millisecond
	case 2:
		reply = l.damage(reply, 1)
	case 3:
		reply = slices.Concat(l.noise(), reply, l.noise())
	case 4:
		if l.framing != modbussim.TCP {
			reply = reply[:l.random.IntN(len(reply))]
		}
	case 5:
		reply = slices.Concat(l.framing.Frame([]byte{^request[0], 0}, []byte{99, 3, 4, 0xBA, 0xD0, 0xBA, 0xD0}), reply)
	default:
		l.faults--
	}
	cut := l.random.IntN(len(reply) + 1)
	pause := time.Duration(l.random.IntN(20)) * time.Millisecond
	l.queues[unit] <- func() {
		time.Sleep(delay)
		_, _ = w.Write(reply[:cut])
		time.Sleep(pause)
		_, _ = w.Write(reply[cut:])
	}
}

// damage changes one byte of one frame in so many. TCP has checksums of its own, so there it is a byte of the header.
func (l *badLine) damage(frame []byte, oneIn int) []byte {
	if l.random.IntN(oneIn) == 0 {
		at := l.random.IntN(len(frame))
		if l.framing == modbussim.TCP {
			at = 2 + at%6
		}
		frame[at] ^= byte(1 + l.random.IntN(255))
	}
	return frame
}

func (l *badLine) noise() []byte {
	noise := make([]byte, l.random.IntN(6))
	for i := range noise {
		noise[i] = []byte{0, 0xFF, 1, 2, 3, ':', 0x83, byte(l.random.Uint32())}[l.random.IntN(8)]
	}
	return noise
}

// spoil puts a bad line between the site and its units.
func (s *site) spoil(seed uint64, echo bool) *badLine {
	l := &badLine{framing: s.Framing, echo: echo, random: rand.New(rand.NewPCG(seed, 0)), queues: map[uint8]chan func(){}}
	shared := make(chan func(), 1000)
	for id := range s.Units {
		// On a serial line two units can talk over each other. A TCP stream keeps frames whole.
		l.queues[id] = shared
		if s.Framing != modbussim.TCP {
			l.queues[id] = make(chan func(), 1000)
		}
	}
	done := make(chan struct{})
	for _, queue := range l.queues {
		go func() {
			for {
				select {
				case send := <-queue:
					send()
				case <-done:
					return
				}
			}
		}()
		if queue == shared {
			break
		}
	}
	s.Cleanup(func() {
		time.Sleep(time.Minute)
		close(done)
	})
	s.Deliver = func(w io.Writer, request, reply []byte) {
		unit := request[0]
		switch s.Framing {
		case modbussim.TCP:
			unit = request[6]
		case modbussim.ASCII:
			unit = request[2] - '0'
		}
		l.deliver(w, unit, request, reply)
	}
	return l
}

// pollBadLine counts the values read, and those that are wrong. Every value
// names its unit, address and poll, and all replies have the same size, so a
// reply that is taken for another's, or is stale, shows.
func (s *site) pollBadLine(seed uint64, echo bool, polls int, careless bool) (read, wrong int) {
	s.unit(1)
	s.unit(2)
	line := s.spoil(seed, echo)
	var devices []*subject
	for unit := range 2 {
		devices = append(devices, s.open(fmt.Sprintf("unit: %d, timeout: 100ms", unit+1),
			"a: {holding: 0, type: uint32}, b: {holding: 1000, type: uint32}"))
		devices[unit].polling.anyReply = careless
	}
	for poll := range polls {
		d := devices[poll/3%2]
		want := []int{poll<<8 | int(d.Unit)<<4, poll<<8 | int(d.Unit)<<4 | 1}
		for i, v := range want {
			s.Units[d.Unit].Set(uint16(1000*i), uint16(v>>16), uint16(v))
		}
		d.health.nextQuick = time.Time{} // so that every poll goes on the wire
		if m, _ := d.poll(s.Context()); m != nil {
			for i, v := range m.Values {
				if v.Good() {
					read++
					if v.Int() != int64(want[i]) {
						wrong++
					}
				}
			}
		}
		s.drain()
	}
	s.Logf("%d polls, %d faults, %d of %d values read, %d wrong", polls, line.faults, read, 2*polls, wrong)
	return read, wrong
}

func TestNoWrongValueOnABadLine(t *testing.T) {
	if testing.Short() {
		t.Skip("takes too long under emulation")
	}
	for seed, c := range []struct {
		url   string
		echo  bool
		polls int
	}{
		{overRTU, false, 35_000},
		{overRTU, true, 35_000},
		{overRaw, true, 10_000},
		{overASCII, true, 10_000},
		{overTCP, false, 10_000},
	} {
		onSite(t, func(s *site) {
			if read, wrong := s.pollBadLine(uint64(seed), c.echo, c.polls, false); wrong > 0 || read < 2*c.polls*80/100 {
				s.Error("a value was wrong, or too few were read")
			}
		}, c.url)
	}
}

// The control: a client that only drains the line before it sends is caught out.
func TestBadLineFoolsACarelessClient(t *testing.T) {
	onSite(t, func(s *site) {
		if _, wrong := s.pollBadLine(0, false, 2000, true); wrong == 0 {
			s.Error("the bad line cannot show a wrong value")
		}
	}, overRTU)
}

// The unit ignores or refuses some writes, so a confirmation that is not its own shows.
func TestNoFalseOutcomeOnABadLine(t *testing.T) {
	if testing.Short() {
		t.Skip("takes too long under emulation")
	}
	for _, echo := range []bool{false, true} {
		onSite(t, func(s *site) {
			random := rand.New(rand.NewPCG(7, 0))
			u := s.unit(1, func(function byte, _, _ uint16) byte {
				if function <= 4 {
					return 0
				}
				return []byte{0, 0, 0, 3, modbussim.Ignore}[random.IntN(5)]
			})
			s.spoil(8, echo)
			d := s.open("timeout: 100ms", "a: {holding: 0, writable: true}, b: {holding: 1, type: uint32, writable: true}")
			outcomes := map[error]int{}
			for i := range 5000 {
				before := u.Writes()
				err := outcome(d.Write(s.Context(), "ab"[i/4%2:][:1], message.IntValue(1)))
				done := u.Writes() - before
				outcomes[err]++
				if done > 1 || !errors.Is(err, drivers.ErrOutcomeUnknown) && (err == nil) != (done == 1) {
					s.Fatalf("write %d was carried out %d times, and reported as %v", i, done, err)
				}
			}
			if outcomes[nil] < 2000 || outcomes[drivers.ErrRefused] < 500 {
				s.Errorf("outcomes: %v", outcomes)
			}
		}, overRTU, overASCII, overRaw)
	}
}

// Such a unit builds up a backlog, in which every reply has the shape of the one awaited.
func TestUnitSlowerThanItsTimeoutGivesNoValue(t *testing.T) {
	for _, delay := range []time.Duration{1100 * time.Millisecond, 2500 * time.Millisecond, 6 * time.Second} {
		onSite(t, func(s *site) {
			s.unit(1, func(byte, uint16, uint16) byte {
				time.Sleep(delay)
				return 0
			}).Set(0, 1)
			d := s.open("", "a: {holding: 0}, b: {holding: 1000}")
			stop := d.start()
			time.Sleep(10 * time.Minute)
			stop()
			for _, m := range d.taken(message.Telemetry) {
				a := m.Get("a")
				b := m.Get("b")
				if a.Good() || b.Good() {
					s.Fatalf("with replies after %v: %s", delay, show(m))
				}
			}
			if why := d.feed.Status().LastError; !strings.HasPrefix(why, "timeout") {
				s.Errorf("the reason is %q", why)
			}
		}, overRTU, overTCP)
	}
}
