package history

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"tidegate/buffer"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// start is 2026-03-01 in Unix milliseconds.
const start = 1772323200000

var everything = Query{From: -MaxTime, To: MaxTime}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a card and a tmpfs, on which a history can be opened again and again.
type site struct {
	testing.TB
	*Store
	dir, tmpfs string
	settings   Settings
	clock      clock.Stamp
	onTrial    bool
}

func newSite(t testing.TB, settings Settings) *site {
	s := &site{TB: t, dir: filepath.Join(t.TempDir(), "history"), tmpfs: t.TempDir(), settings: settings}
	s.clock = clock.Stamp{Unix: start, Mono: 1000, Boot: 1}
	t.Setenv("RUNTIME_DIRECTORY", s.tmpfs)
	s.reopen()
	return s
}

// reopen is a start after a crash, unless the store was closed.
func (s *site) reopen() {
	if s.Store != nil {
		s.closeJournal()
	}
	s.Store = Open(s.dir, s.settings, slog.New(slog.DiscardHandler))
	s.now = func() clock.Stamp { return s.clock }
}

func (s *site) cutPower() {
	must(s, os.RemoveAll(s.journalDir))
	s.reopen()
}

func (s *site) run() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.Run(ctx, noBacklog, func() bool { return s.onTrial })
	}()
	return func() {
		cancel()
		<-done
	}
}

func noBacklog() buffer.Stats { return buffer.Stats{} }

func one(device string, at int64, v message.Value) *message.Message {
	return &message.Message{
		Schema: message.NewSchema(message.Telemetry, "n"),
		Device: device,
		Values: []message.Value{v},
		Stamp:  clock.Stamp{Unix: at, Boot: 1},
	}
}

// count adds a reading each second, whose point n counts from first to before end.
func (s *site) count(first, end int64) {
	for n := first; n < end; n++ {
		s.Add([]*message.Message{one("pump", start+1000*n, message.IntValue(n))})
	}
}

func readAll(t testing.TB, r Reader, q Query) (all []*message.Message, damaged int) {
	t.Helper()
	damaged, err := r.Readings(context.Background(), q, func(m *message.Message) error {
		all = append(all, m)
		return nil
	})
	must(t, err)
	return all, damaged
}

func counted(all []*message.Message) (list []int64) {
	for _, m := range all {
		list = append(list, m.Get("n").Int())
	}
	return list
}

func span(first, end int64) (list []int64) {
	for n := first; n < end; n++ {
		list = append(list, n)
	}
	return list
}

func (s *site) expect(want []int64) {
	s.Helper()
	all, damaged := readAll(s, s.Store, everything)
	if got := counted(all); !slices.Equal(got, want) || damaged > 0 {
		s.Fatalf("read %v with %d damaged parts, want %v", got, damaged, want)
	}
}

func (s *site) onlyFile() string {
	s.Helper()
	files, err := listFiles(s.dir)
	if err != nil || len(files) != 1 {
		s.Fatalf("the files are %v: %v", files, err)
	}
	return filepath.Join(s.dir, files[0].name())
}

func (s *site) onCard() (bytes int64) {
	files, err := listFiles(s.dir)
	must(s, err)
	for _, f := range files {
		bytes += f.size
	}
	return bytes
}
