package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"tidegate/internal/conf"
	"tidegate/internal/state"
)

// What can become of a config.
const (
	OnTrial    = "on_trial"
	Accepted   = "accepted"
	RolledBack = "rolled_back"
	Discarded  = "discarded"
	Faulty     = "fault" // a config cannot be used, and another runs in its place
	Mended     = "mended"
)

// Notice is something that has become of a config, for the cloud to be told.
type Notice struct{ State, Reason string }

// BadFileError says that the local file cannot be used, and that the gateway has never run a good one.
type BadFileError struct{ Err error }

func (e BadFileError) Error() string { return e.Err.Error() }
func (e BadFileError) Unwrap() error { return e.Err }

// Store holds a gateway's state directory, and decides which config runs. What
// it cannot write it keeps in memory, except a change from the cloud, which it
// refuses. It is for one goroutine at a time.
type Store struct {
	log  *slog.Logger
	lock io.Closer

	local   *Config // the local file, or the last good copy of it
	fault   error   // why it is a copy
	stored  stored
	name    keptName
	running *Config
	notices []Notice
	tried   tried
	working map[string]workingUplink // nil until it is needed

	postponed error // why the accepted remote config does not run, if it is still kept
}

// Open takes the state directory of the file at path, and chooses a config. If
// dying is not nil, it says why the one that ran last must be given up.
func Open(path string, dying error, log *slog.Logger) (*Store, error) {
	s := &Store{log: log}
	text, readErr := conf.ReadFile(path)
	dir, copies := findGood(path)
	if dying != nil && readErr == nil && copies.neverSaw(text) {
		copies.Rejected = &rejection{sumOf(text), dying.Error()}
		dying = nil
	}

	s.fault = readErr
	if s.fault == nil {
		s.fault = s.openFile(path, text, copies)
	}
	if s.fault != nil {
		if err := s.openCopy(path, dir, copies); err != nil {
			return nil, err
		}
	}
	if absolute(s.local.StateDir) != absolute(dir) {
		copies = s.moveFrom(copies)
	}

	s.name = copies.Name
	s.loadStored(copies)
	s.loadTried()
	if s.fault == nil {
		copies.add(s.local, s.stored.Accepted)
	}
	s.take(s.choiceFor(s.local))
	if dying != nil {
		s.goBack(&copies, dying)
	}
	if s.fault != nil {
		copies.Unused = sumOf(text)
		s.notify(Faulty, fmt.Sprintf("the local file cannot be used, so the last good config runs: %v", s.fault))
	}
	s.record(copies)
	return s, nil
}

// moveFrom returns the copies in a state directory that the file has newly named.
// One that holds nothing yet is given the name and credentials of the old one.
func (s *Store) moveFrom(old good) good {
	copies := loadGood(s.local.StateDir, s.local.Path)
	present, err := loadStored(s.local.StateDir)
	if copies.Latest == nil && err == nil && present.Over == "" && present.Format == 0 {
		copies.Name = old.Name
		s.stored = stored{Supplied: old.Stored.Supplied, Logins: old.Stored.Logins}
		s.keep()
	}
	return copies
}

// findGood returns the state directory that a file last ran with, and its copies there.
func findGood(path string) (dir string, _ good) {
	dir = notedStateDir(path)
	if dir == "" {
		dir = defaultStateDir
		if located, err := readGatewaySection(path); err == nil {
			dir = located.StateDir
		}
	}
	return dir, loadGood(dir, path)
}

// unusableDir is an error of the state directory, which trying again may mend.
type unusableDir struct{ error }

func (e unusableDir) Unwrap() error { return e.error }

// openFile returns why the local file cannot be used.
func (s *Store) openFile(path string, text []byte, copies good) error {
	if copies.rejects(text) {
		return errors.New(copies.Rejected.Reason)
	}
	local, err := Parse(path, text, Whole)
	if err != nil {
		return err
	}
	if local.blank && copies.Latest != nil && !copies.Latest.isBlank(path) {
		return blankError(path)
	}
	s.lock, err = state.Lock(local.StateDir)
	if err != nil {
		return unusableDir{err}
	}
	s.local = local
	return nil
}

// isBlank reports whether a config holds nothing, as a failed copy leaves it, or no more than the starter does.
func isBlank(root conf.Node) bool {
	return !root.Present() || root.IsMapping() && len(root.Entries()) == 1 && root.Get("history").Present()
}

func (l localCopy) isBlank(path string) bool {
	return l.Large[ownText] == "" && isBlank(conf.Parse(path, l.Text).Root())
}

func blankError(path string) error {
	return fmt.Errorf("%s is empty; to stop all devices and uplinks, write {} in it", path)
}

// openCopy takes the last good copy in place of the local file, or returns why the gateway cannot start.
func (s *Store) openCopy(path, dir string, copies good) error {
	var giveUp error = BadFileError{s.fault}
	if _, ok := errors.AsType[unusableDir](s.fault); ok {
		giveUp = s.fault
	}
	if copies.Latest == nil || errors.Is(s.fault, state.ErrLocked) {
		return giveUp
	}
	local, err := copies.Latest.parse(path, dir)
	if err != nil {
		s.log.Error("the last good config cannot be used either", "problems", err)
		return giveUp
	}
	// The starter config, which a package runs until it is given one, is nothing to fall back on.
	if local.blank {
		return giveUp
	}
	s.local = local
	s.lock, err = state.Lock(local.StateDir)
	return err
}

func (s *Store) loadStored(copies good) {
	var err error
	s.stored, err = loadStored(s.local.StateDir)
	if err != nil {
		s.log.Error("taking the second copy of the remote config and credentials", "error", err)
		s.stored = copies.Stored
		if s.stored.Format == 0 {
			s.notify(Discarded, err.Error())
		}
		s.keep()
	}
	if s.stored.Format == 0 && s.stored.Accepted != nil {
		s.migrate()
	}
}

// migrate takes the name and the logins out of a config in the first format, so that
// they outlast it. That holds even for one that fails a check that it once passed.
func (s *Store) migrate() {
	if s.stored.Over != s.local.written {
		return
	}
	c := s.stored.Accepted.standIn(s.local, nil, "", nil)
	s.name = s.name.after(s.local, c.Name)
	s.stored.Logins = changedLogins(s.local, c)
}

// record puts the choice on disk. The copy goes first, since it holds the name that the first format kept in the other.
func (s *Store) record(copies good) {
	changed := len(s.notices) > 0 || s.stored.Format != storedFormat
	s.stored.Format = storedFormat
	s.saveCopies(copies)
	if changed {
		s.keep()
	}
	if err := noteStateDir(s.local.Path, s.local.StateDir); err != nil {
		s.log.Warn("cannot note the state directory, so a slip in the `gateway` section would stop the next start", "error", err)
	}
}

func (s *Store) saveCopies(copies good) {
	copies.Name = s.name
	copies.Stored = s.stored
	copies.Stored.Earlier = nil
	if err := copies.save(s.local.StateDir); err != nil {
		s.log.Error("cannot keep a copy of the config", "error", err)
	}
}

// keep saves a change that the next start would make again.
func (s *Store) keep() {
	if err := s.stored.save(s.local.StateDir); err != nil {
		s.log.Error("cannot update the stored remote config", "error", err)
	}
}

func (s *Store) notify(state, reason string) { s.notices = append(s.notices, Notice{state, reason}) }

// TakeNotices returns what has happened since it was last called.
func (s *Store) TakeNotices() []Notice {
	notices := s.notices
	s.notices = nil
	return notices
}

// Running is the config that runs, apart from one on trial.
func (s *Store) Running() *Config { return s.running }

// IsRemote reports whether Running came from the cloud.
func (s *Store) IsRemote() bool { return s.stored.Accepted != nil && s.postponed == nil }

// Postponed returns the lack of memory that keeps the remote config from running, or nil. Each start and reload tries it again.
func (s *Store) Postponed() error { return s.postponed }

// Fault returns why the local file is not in use, or nil if it is.
func (s *Store) Fault() error { return s.fault }

// Close lets go of the state directory.
func (s *Store) Close() error { return s.lock.Close() }

// ReadFile checks the local file for a reload.
func (s *Store) ReadFile() (*Config, error) {
	path := s.local.Path
	text, err := conf.ReadFile(path)
	if err != nil {
		return nil, err
	}
	before := inMemory{running: s.running, local: s.local}
	local, err := decode(path, conf.Parse(path, text), Whole, gatewaySettings{}, before).result()
	if err == nil && local.blank && !s.local.blank {
		return nil, blankError(local.Path)
	}
	return local, err
}

// IsEdit reports whether a local config differs in any setting from the one in use.
func (s *Store) IsEdit(local *Config) bool { return local.written != s.local.written }

// Reload chooses again, with a local config that ReadFile returned. It ends a trial. After an error nothing has changed.
func (s *Store) Reload(local *Config) error {
	if absolute(local.StateDir) != absolute(s.local.StateDir) {
		return errors.New("`state_dir` cannot change in a reload; restart the gateway")
	}
	chosen := s.choiceFor(local)
	if err := s.checkMemory(chosen); err != nil {
		return err
	}
	if s.fault != nil {
		s.fault = nil
		s.notify(Mended, "the local file is in use again")
	}
	s.local = local
	copies := loadGood(local.StateDir, local.Path)
	copies.add(local, s.stored.Accepted)
	s.take(chosen)
	s.record(copies)
	return nil
}

// Fingerprint identifies the text of a file without parsing it.
func Fingerprint(path string) string {
	if isPipe(path) {
		return ""
	}
	sum := sha256.New()
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		_, _ = io.CopyN(sum, file, conf.MaxBytes)
	}
	return hex.EncodeToString(sum.Sum(nil))
}
