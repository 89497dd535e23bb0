package config

import (
	"errors"
	"fmt"
	"maps"

	"tidegate/edge/command"
	"tidegate/internal/secret"
	"tidegate/internal/state"
)

// The last change with a tag has a file of its own, since one that was rolled back must not alter Sum.
const triedDocument = "tried-config"

const maxTag = 100

var errCutShort = errors.New("its trial was cut short by a restart or a local edit")

// tried is the last change that came with a tag.
type tried struct {
	command.TriedConfig
	Leaves string `json:"leaves"` // the tag of the config that runs if it is accepted
}

func (s stored) tag() string {
	if s.Accepted == nil {
		return ""
	}
	return s.Accepted.Tag
}

// Tag is that of the accepted remote config, if it runs and came with one.
func (s *Store) Tag() string {
	if !s.IsRemote() {
		return ""
	}
	return s.stored.tag()
}

// Tried says what became of the last change that came with a tag.
func (s *Store) Tried() command.TriedConfig { return s.tried.TriedConfig }

// CheckTag refuses the tag of the last change, so that a sender who is unsure may send a change again.
func (s *Store) CheckTag(tag string) error {
	switch {
	case len(tag) > maxTag:
		return command.Errorf(command.BadRequest, "`tag` must be at most %d bytes long", maxTag)
	case tag != "" && tag == s.tried.Tag:
		return command.Errorf(command.IDReused, "a change with this `tag` has been tried; `versions` gives its outcome")
	}
	return nil
}

// CheckUndo is Check for a return to what ran before the accepted config, which must have the tag of.
func (s *Store) CheckUndo(of string, change Change) (*Candidate, error) {
	if of == "" || of != s.Tag() {
		return nil, errors.New("`of` must be the tag of the config that is running, which `versions` gives")
	}
	earlier := s.stored.Earlier
	toLocal := s.stored.Accepted.Replaced != nil
	var before *remote
	switch {
	case toLocal:
		var err error
		before, err = localText(s.local, s.stored.Accepted.Replaced.Logins)
		if err != nil {
			return nil, err
		}
	case len(earlier) == 0:
		return nil, fmt.Errorf("the config before this one is not among the %d that the gateway keeps", maxEarlier)
	default:
		before = earlier[len(earlier)-1]
		earlier = earlier[:len(earlier)-1]
	}
	r := *before
	r.Files = maps.Clone(r.Files)
	change.YAML = &r.Text
	next, err := s.checkText(&r, change)
	if err != nil {
		return nil, err
	}
	next.stored.Earlier = earlier
	if toLocal {
		next.stored.Accepted = nil
	}
	return next, nil
}

// BeginTrialOf is BeginTrial, and also notes the candidate's tag on disk.
func (s *Store) BeginTrialOf(c *Candidate) error {
	if err := s.BeginTrial(); err != nil || c.tag == "" {
		return err
	}
	begun := tried{command.TriedConfig{Tag: c.tag, State: OnTrial}, c.stored.tag()}
	if err := state.Dir(s.local.StateDir).Save(triedDocument, begun); err != nil {
		s.EndTrial()
		return err
	}
	s.tried = begun
	return nil
}

// AcceptSame stores a candidate that changes nothing but the tag. One without a tag is dropped.
func (s *Store) AcceptSame(c *Candidate) error {
	if c.tag == "" {
		return nil
	}
	if err := s.replace(c.stored); err != nil {
		return fmt.Errorf("cannot store the config: %w", err)
	}
	s.running = c.Config
	s.tried = tried{command.TriedConfig{Tag: c.tag, Same: true}, c.stored.tag()}
	s.endTried(Accepted, "")
	return nil
}

// NoteRollback says why the change on trial was not accepted.
func (s *Store) NoteRollback(reason error) {
	if s.tried.State == OnTrial {
		s.endTried(RolledBack, reason.Error())
	}
}

func (s *Store) noteAccepted(c *Candidate) {
	if c.tag != "" {
		s.endTried(Accepted, "")
	}
}

// noteGivenUp says why the accepted config is about to be given up.
func (s *Store) noteGivenUp(reason error) {
	if tag := s.stored.tag(); tag != "" && tag == s.tried.Tag {
		s.endTried(RolledBack, reason.Error())
	}
}

// endUnjudgedTrial ends a trial whose verdict was not noted. It may have been accepted just before a power cut.
func (s *Store) endUnjudgedTrial() {
	if s.tried.State == OnTrial && s.stored.tag() == s.tried.Leaves {
		s.endTried(Accepted, "")
	}
	s.NoteRollback(errCutShort)
}

func (s *Store) endTried(verdict, reason string) {
	s.tried.State = verdict
	s.tried.Reason = fmt.Sprintf("%.1000s", secret.Hide(reason))
	if err := state.Dir(s.local.StateDir).Save(triedDocument, s.tried); err != nil {
		s.log.Error("cannot store the outcome of the change", "error", err)
	}
}

func (s *Store) loadTried() {
	if err := state.Dir(s.local.StateDir).Load(triedDocument, &s.tried); err != nil {
		s.log.Error("cannot read the outcome of the last change", "error", err)
	}
}
