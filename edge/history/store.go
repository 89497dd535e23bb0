package history

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"tidegate/buffer"
	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const (
	// tick is the time between looks at the clock, the limits and the backlog.
	tick = 2 * time.Second
	// retry is the time between tries of a card that has failed.
	retry = 10 * time.Second
	// afterTrial is the time that the end of a trial is given to bring back the settings from before it.
	afterTrial = time.Minute
	// A pending batch is written early at batchBytes, if its devices have enough rows to compress well,
	// and otherwise at maxBatchBytes.
	batchBytes    = 1 << 20
	enoughRows    = 64
	maxBatchBytes = 3 << 20
	// maxWaitingBytes bounds the batches that wait for a slow or failing card.
	maxWaitingBytes = 8 << 20
)

// Settings is the `history` section.
type Settings struct {
	MaxSize conf.Size     `yaml:"max_size" range:"1MiB," doc:"Most disk space that the history may take."`
	MaxAge  time.Duration `yaml:"max_age" range:"1m," doc:"How long readings are kept, counted while the gateway runs."`
	Sync    time.Duration `yaml:"sync" range:"1s,24h" doc:"Longest that a reading stays off the card."`
}

// Defaults are the settings of an empty section.
var Defaults = Settings{MaxSize: 256 << 20, MaxAge: 400 * 24 * time.Hour, Sync: 10 * time.Minute}

// Dir is the history's folder in a state directory.
func Dir(stateDir string) string { return string(state.Dir(stateDir).Sub("services").Sub("history")) }

// Store is the history as its one writer has it. Add, Stats and the queries may be called from any goroutine.
// Run, Flush and Close must not overlap.
type Store struct {
	View
	settings Settings
	log      *slog.Logger
	full     chan struct{} // tells Run that a batch is ready

	card        card
	originSaved bool
	failedAt    time.Time

	mu         sync.Mutex
	ready      []*pending // for the card, oldest first
	filling    *pending   // nil until a message comes
	lastID     uint64
	journalDir string
	journal    *os.File // of filling; nil if tmpfs has failed
	journalErr error
	records    []byte
	stats      Stats
}

// Stats describes the history.
type Stats struct {
	Bytes    int64 `json:"bytes"` // on the card
	MaxBytes int64 `json:"max_bytes"`
	Oldest   int64 `json:"oldest,omitempty"`   // the earliest time in its oldest file, in Unix milliseconds
	Dropped  int64 `json:"dropped,omitempty"`  // messages not kept since it opened
	GivenUp  int64 `json:"given_up,omitempty"` // bytes deleted for the backlog since it opened
	Card     error `json:"-"`                  // why the card cannot be written
	Journal  error `json:"-"`                  // why tmpfs cannot be written
}

// Open takes over what an earlier process left on tmpfs. It does not touch the card.
func Open(dir string, settings Settings, log *slog.Logger) *Store {
	s := &Store{
		settings: settings,
		log:      log,
		full:     make(chan struct{}, 1),
		card:     card{dir: dir, settings: settings, free: buffer.FreeBytes, opened: time.Now()},
		stats:    Stats{MaxBytes: int64(settings.MaxSize)},
	}
	s.View = View{dir: dir, now: clock.Now, unwritten: s.unwritten}
	if s.findJournalDir() == nil {
		s.ready = readJournals(s.journalDir)
	}
	if n := len(s.ready); n > 0 {
		s.lastID = s.ready[n-1].id
	}
	return s
}

func (s *Store) findJournalDir() error {
	dir, err := buffer.MemoryDir(s.dir)
	if err != nil {
		return err
	}
	s.journalDir = dir
	setLink(filepath.Join(dir, linkToHistory), s.dir)
	return nil
}

// kept reports whether m is a reading, or an event for the log.
func kept(m *message.Message) bool {
	if m.IsCarrier() {
		return false
	}
	switch m.Schema.Type {
	case message.Telemetry:
		return len(m.Values) > 0
	case message.AlarmEvent, "audit", message.Online, message.Offline:
		return true
	}
	return false
}

// Add keeps the readings and events of a batch. They survive a crash once it returns. It never waits for the card.
func (s *Store) Add(batch []*message.Message) {
	limit := int(min(maxBatchBytes, s.settings.MaxSize/8))
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range batch {
		if !kept(m) {
			continue
		}
		if m.Size() > min(batchBytes, limit) {
			s.drop(1, "a message is too large for the history")
			continue
		}
		if s.filling == nil {
			s.beginBatch()
		}
		s.records = s.filling.add(m, s.records)
		compresses := s.filling.messages >= int64(enoughRows*len(s.filling.devices))
		if s.filling.bytes >= limit || s.filling.bytes >= batchBytes && compresses {
			s.endBatch()
		}
	}
	s.writeJournal()
}

func (s *Store) drop(count int64, why string) {
	if s.stats.Dropped == 0 {
		s.log.Warn("the history has begun to miss messages; the status counts them", "reason", why)
	}
	s.stats.Dropped += count
}

// beginBatch draws an id that sorts after those of the other journals, and that no batch on the card is likely to have.
func (s *Store) beginBatch() {
	s.lastID = max(s.lastID+1, rand.Uint64N(1<<62))
	s.filling = newPending(s.lastID)
	s.journalErr = s.findJournalDir()
	if s.journalErr == nil {
		s.journal, s.journalErr = os.OpenFile(journalPath(s.journalDir, s.lastID), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	}
}

func (s *Store) writeJournal() {
	if s.journal != nil && len(s.records) > 0 {
		if _, err := s.journal.Write(s.records); err != nil {
			s.journalErr = err
			s.closeJournal()
		}
	}
	s.records = s.records[:0]
}

func (s *Store) closeJournal() {
	if s.journal != nil {
		_ = s.journal.Close()
		s.journal = nil
	}
}

// endBatch makes the batch that is being filled ready for the card.
func (s *Store) endBatch() {
	if s.filling == nil {
		return
	}
	s.writeJournal()
	s.closeJournal()
	s.ready = append(s.ready, s.filling)
	s.filling = nil
	for len(s.ready) > 1 && s.waitingBytes() > min(maxWaitingBytes, int64(s.settings.MaxSize)) {
		s.drop(s.ready[0].messages, "the card is failing or too slow")
		s.forget(s.ready[0])
	}
	select {
	case s.full <- struct{}{}:
	default:
	}
}

func (s *Store) waitingBytes() (total int64) {
	for _, p := range s.ready {
		total += int64(p.bytes)
	}
	return total
}

func (s *Store) forget(p *pending) {
	s.ready = slices.DeleteFunc(s.ready, func(other *pending) bool { return other == p })
	if s.journalDir != "" {
		_ = os.Remove(journalPath(s.journalDir, p.id))
	}
}

func (s *Store) unwritten(device string) []unwritten {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := slices.Clone(s.ready)
	if s.filling != nil {
		list = append(list, s.filling)
	}
	return snapshot(list, device)
}

// Stats describes the history.
func (s *Store) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Journal = s.journalErr
	return stats
}

// Run writes to the card and keeps to the limits until ctx ends. While a config is
// on trial the limits delete nothing, since a rollback could not bring it back.
func (s *Store) Run(ctx context.Context, backlog func() buffer.Stats, onTrial func() bool) {
	ticker := time.NewTicker(min(tick, s.settings.Sync/2))
	defer ticker.Stop()
	var trialSeen time.Time
	for {
		if onTrial() {
			trialSeen = time.Now()
		}
		s.card.limitsWait = time.Since(trialSeen) < afterTrial
		s.makeRoomForBacklog(backlog())
		if s.failedAt.IsZero() || time.Since(s.failedAt) >= retry {
			s.endBatchIfDue()
			_ = s.useCard()
		}
		select {
		case <-ticker.C:
		case <-s.full:
		case <-ctx.Done():
			return
		}
	}
}

// endBatchIfDue lets a batch fill up while others wait, so that a failing card loses as little as memory allows.
func (s *Store) endBatchIfDue() {
	s.mu.Lock()
	defer s.mu.Unlock()
	due := s.settings.Sync - min(tick, s.settings.Sync/2)
	if s.filling != nil && len(s.ready) == 0 && time.Since(s.filling.began) >= due {
		s.endBatch()
	}
}

// Flush puts everything on the card.
func (s *Store) Flush() error {
	s.mu.Lock()
	s.endBatch()
	s.mu.Unlock()
	return s.useCard()
}

// Close is Flush for the last time. If it fails, the rest waits on tmpfs for the next Open.
func (s *Store) Close() error {
	if err := s.Flush(); err != nil {
		return err
	}
	if s.journalDir != "" {
		_ = os.Remove(filepath.Join(s.dir, linkToJournals))
		_ = os.RemoveAll(s.journalDir)
	}
	return nil
}
