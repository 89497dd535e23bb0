package buffer

import (
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// epochMillis is when the clock of a site begins.
const epochMillis = 1_800_000_000_000

// site is a buffer whose upkeep, clock and misfortunes a test drives by hand.
type site struct {
	*Buffer
	t        testing.TB
	stateDir string
	settings Settings
	uplinks  []string
	clock    clock.Stamp
	ticking  sync.Mutex // keeps Run from reading the clock while it moves
	made     int64
	random   *rand.ChaCha8
}

func newSite(t testing.TB, uplinks ...string) *site {
	// Memory spares the tests thousands of syncs, which nothing here could observe.
	dir, err := os.MkdirTemp("/dev/shm", "tidegate-test-")
	if err != nil {
		dir = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	t.Setenv("RUNTIME_DIRECTORY", dir)
	s := &site{
		t:        t,
		stateDir: filepath.Join(dir, "state"),
		settings: Settings{MaxSize: 1 << 30, Sync: time.Hour},
		uplinks:  uplinks,
		clock:    clock.Stamp{Unix: epochMillis, Boot: 1},
		random:   rand.NewChaCha8([32]byte{}),
	}
	s.open()
	t.Cleanup(s.abandon)
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) open() {
	s.t.Helper()
	var err error
	s.Buffer, err = open(s.stateDir, s.settings, s.uplinks, slog.New(slog.DiscardHandler), func() clock.Stamp {
		s.ticking.Lock()
		defer s.ticking.Unlock()
		return s.clock
	})
	s.must(err)
}

func (s *site) configure(uplinks ...string) {
	s.uplinks = uplinks
	s.Configure(s.settings, uplinks)
}

// abandon does what the kernel does to a killed process.
func (s *site) abandon() {
	for _, l := range s.lanes {
		l.mirror.close()
		for _, segment := range l.segments {
			segment.closeLocked()
		}
	}
}

func (s *site) crash() {
	s.abandon()
	s.open()
}

func (s *site) powerOff() {
	s.abandon()
	s.must(os.RemoveAll(s.mirrorDir))
	s.clock.Boot++
	s.clock.Mono = 0
}

func (s *site) restart() {
	s.t.Helper()
	s.must(s.Close())
	s.open()
}

// breakDisk puts a file where the buffer's directory should be, and returns the function that mends it.
func (s *site) breakDisk() (mend func()) {
	s.must(os.Rename(s.dir, s.dir+".away"))
	s.must(os.WriteFile(s.dir, nil, 0o600))
	return func() {
		s.must(os.Remove(s.dir))
		s.must(os.Rename(s.dir+".away", s.dir))
	}
}

// reading is the next message, a millisecond after the last, with that much incompressible text.
func (s *site) reading(lane message.Lane, bytes int) *message.Message {
	s.made++
	s.ticking.Lock()
	s.clock.Unix++
	s.clock.Mono++
	s.ticking.Unlock()
	noise := make([]byte, bytes)
	_, _ = s.random.Read(noise)
	return &message.Message{
		Schema: message.NewSchema(message.Telemetry, "n", "noise"),
		Device: "meter",
		Stamp:  s.clock,
		Lane:   lane,
		Values: []message.Value{message.IntValue(s.made), message.TextValue(string(noise))},
	}
}

func (s *site) add(lane message.Lane, count, bytes int, uplinks ...string) {
	for range count {
		m := s.reading(lane, bytes)
		m.Uplinks = uplinks
		s.Append([]*message.Message{m})
	}
}

// store commits that many blocks, of ten normal messages each.
func (s *site) store(blocks, bytes int) {
	s.t.Helper()
	for range blocks {
		s.add(message.Normal, 10, bytes)
		s.must(s.Flush())
	}
}

// receive reads all that the uplink has in a lane, and acknowledges nothing.
func (s *site) receive(uplink string, lane message.Lane) (all []*message.Message) {
	s.t.Helper()
	c := s.Cursor(uplink)
	for _, pending := c.Pending(lane); pending; _, pending = c.Pending(lane) {
		batch, err := c.Peek(lane)
		s.must(err)
		all = append(all, batch...)
		c.Advance(lane, len(batch))
	}
	return all
}

// drain delivers everything, and returns the numbers of the readings and the events.
func (s *site) drain(uplink string) (numbers []int64, events []*message.Message) {
	s.t.Helper()
	for _, lane := range []message.Lane{message.Normal, message.High} {
		s.mu.Lock()
		s.sendReports(true)
		s.mu.Unlock()
		for _, m := range s.receive(uplink, lane) {
			if m.Schema.Type == message.Telemetry {
				numbers = append(numbers, m.Get("n").Int())
			} else {
				events = append(events, m)
			}
			s.Cursor(uplink).Ack(lane, m.Seq)
		}
	}
	return numbers, events
}

// wantOnly checks that a drain gives just the readings from first to last, and returns its events.
func (s *site) wantOnly(uplink string, first, last int64) []*message.Message {
	s.t.Helper()
	numbers, events := s.drain(uplink)
	if !slices.Equal(numbers, span(first, last)) {
		s.t.Fatalf("%s got %d readings, %v..., want %d to %d", uplink, len(numbers), numbers[:min(5, len(numbers))], first, last)
	}
	return events
}

func span(first, last int64) (numbers []int64) {
	for n := first; n <= last; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}

// reported sums the events of a type that have the reason and name the uplink.
func reported(events []*message.Message, eventType, reason, uplink string) (loss message.Loss) {
	for _, m := range events {
		if m.Schema.Type == eventType && m.Get("reason").Text() == reason && m.Get("uplink").Text() == uplink {
			loss = merge(loss, message.Loss{Count: m.Get("count").Int(), From: m.Get("from").Int(), To: m.Get("to").Int()})
		}
	}
	return loss
}

// lossOf is the loss of the readings from first to last.
func lossOf(first, last int64) message.Loss {
	return message.Loss{Count: last - first + 1, From: epochMillis + first, To: epochMillis + last}
}

func (s *site) files(log string) []string {
	paths, _ := filepath.Glob(filepath.Join(s.dir, log, "*"))
	return paths
}

func (s *site) diskUse() (bytes int64) {
	_ = filepath.WalkDir(s.dir, func(_ string, entry fs.DirEntry, err error) error {
		if info, _ := entry.Info(); err == nil && info != nil {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}
