package history

import (
	"path/filepath"
	"slices"
	"time"

	"tidegate/buffer"
	"tidegate/internal/state"
)

// useCard does all that is due on the card, and notes how that went.
func (s *Store) useCard() error {
	err := s.maintain()
	switch {
	case err != nil && s.failedAt.IsZero():
		s.log.Warn("the history cannot be written, and waits in memory", "error", err)
	case err == nil && !s.failedAt.IsZero():
		s.log.Info("the history is being written again")
	}
	s.failedAt = time.Time{}
	if err != nil {
		s.failedAt = time.Now()
		s.card.loaded = false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Card = err
	s.stats.Bytes = s.card.bytes()
	s.stats.Oldest = 0
	if files := s.card.files; len(files) > 0 && files[0].from <= files[0].to {
		s.stats.Oldest = files[0].from
	}
	return err
}

func (s *Store) maintain() error {
	if err := s.load(); err != nil {
		return err
	}
	if err := s.card.keepLimits(0); err != nil {
		return err
	}
	for p := s.oldestReady(); p != nil; p = s.oldestReady() {
		if err := s.write(p); err != nil {
			return err
		}
		s.mu.Lock()
		s.forget(p)
		s.mu.Unlock()
	}
	if now := s.now(); !now.Unsynced && !s.originSaved {
		if err := saveOrigin(s.dir, now); err != nil {
			return err
		}
		s.originSaved = true
	}
	return nil
}

func (s *Store) load() error {
	if s.card.loaded {
		return nil
	}
	if err := state.MakeDir(s.dir); err != nil {
		return err
	}
	s.mu.Lock()
	journalDir := s.journalDir
	s.mu.Unlock()
	if journalDir != "" {
		setLink(filepath.Join(s.dir, linkToJournals), journalDir)
	}
	damaged, err := s.card.load()
	if damaged > 0 {
		s.log.Warn("part of the history is damaged; the rest is kept", "parts", damaged)
	}
	return err
}

func (s *Store) oldestReady() *pending {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.ready) == 0 {
		return nil
	}
	return s.ready[0]
}

func (s *Store) write(p *pending) error {
	if slices.Contains(s.card.stored, p.id) {
		return nil
	}
	h, data, damaged := encodeBatch(p, s.card.runTime(), readOrigins(s.dir, s.now()))
	if damaged > 0 {
		s.log.Warn("part of the history's journal is damaged; the rest is kept", "devices", damaged)
	}
	if h.BlockBytes == 0 {
		return nil
	}
	return s.card.write(h, data)
}

// makeRoomForBacklog works while writes fail, since a full disk is when the backlog needs it most.
func (s *Store) makeRoomForBacklog(backlog buffer.Stats) {
	freed, _ := s.card.makeRoomForBacklog(backlog)
	if freed == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stats.GivenUp == 0 {
		s.log.Warn("the disk is nearly full, so the oldest history is being deleted to make room for the backlog")
	}
	s.stats.GivenUp += freed
	s.stats.Bytes = s.card.bytes()
}
