package config

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

// begin puts a change with a tag on trial.
func (s *site) begin(tag string, pairs ...string) *Candidate {
	s.t.Helper()
	change := s.replacing(pairs...)
	change.Tag = tag
	candidate, err := s.Check(change)
	s.must(err)
	s.must(s.BeginTrialOf(candidate))
	return candidate
}

func (s *site) undo(of string) error {
	candidate, err := s.CheckUndo(of, Change{Uplink: "cloud", Tag: "undo " + of})
	if err != nil {
		return err
	}
	return errors.Join(s.BeginTrialOf(candidate), s.Accept(candidate))
}

func (s *site) wantTags(running, tried, state, reason string) {
	s.t.Helper()
	if got := s.Tried(); s.Tag() != running || got.Tag != tried || got.State != state || !strings.Contains(got.Reason, reason) {
		s.t.Errorf("%q runs, and the last tried is %+v; want %q, and %q %s for %q", s.Tag(), got, running, tried, state, reason)
	}
}

func TestTheVerdictOnATaggedChangeOutlastsARestart(t *testing.T) {
	s := newSite(t)
	s.must(s.Accept(s.begin("a", "holding: 0", "holding: 1")))
	s.start(nil)
	s.wantTags("a", "a", Accepted, "")

	s.begin("b", "holding: 1", "holding: 2")
	s.EndTrial()
	s.NoteRollback(errors.New("the boiler is silent"))
	s.start(nil)
	s.wantTags("a", "b", RolledBack, "silent")
	if s.CheckTag("b") == nil || s.CheckTag("c") != nil {
		t.Error("only the last tag must be refused")
	}

	s.begin("c", "holding: 1", "holding: 3")
	s.start(nil)
	s.wantTags("a", "c", RolledBack, "cut short")

	// The power fails between storing the config and noting the verdict.
	s.must(s.replace(s.begin("d", "holding: 1", "holding: 4").stored))
	s.start(nil)
	s.wantTags("d", "d", Accepted, "")

	s.start(errDying)
	s.wantTags("a", "d", RolledBack, errDying.Error())
}

func TestOnlyAnotherConfigTakesATagAway(t *testing.T) {
	s := newSite(t, "tidegate.yaml", strings.Replace(siteConfig, "first", `"${PW}"`, 1), "secrets.yaml", "PW: first")
	s.must(s.Accept(s.begin("a", "holding: 0", "holding: 1")))
	s.accept(Change{Secrets: map[string]string{"PW": "second"}})
	s.wantTags("a", "a", Accepted, "")
	s.accept(s.replacing("holding: 1", "holding: 2"))
	s.wantTags("", "a", Accepted, "")

	same := s.replacing()
	same.Tag = "b"
	candidate, err := s.Check(same)
	s.must(err)
	s.must(s.AcceptSame(candidate))
	s.wantTags("b", "b", Accepted, "")
	s.edit("holding: 0", "holding: 9")
	s.wantTags("", "b", Accepted, "")
}

func TestUndoBringsBackTheEarlierConfigWithItsSecrets(t *testing.T) {
	s := newSite(t)
	s.must(s.Accept(s.begin("a", passwordPlaceholder, "second")))
	s.must(s.Accept(s.begin("b", passwordPlaceholder, "third")))
	if s.undo("a") == nil {
		t.Error("a config that does not run was undone")
	}
	s.must(s.undo("b"))
	s.start(nil)
	s.wantTags("a", "undo b", Accepted, "")
	s.wantLogin("password", "second")
	s.must(s.undo("a"))
	s.start(nil)
	s.wantLogin("password", "first")
	if s.IsRemote() {
		t.Error("the local file does not run")
	}
}

func TestUndoKeepsALoginThatWasRenewedBefore(t *testing.T) {
	s := newSite(t)
	s.accept(s.replacing(passwordPlaceholder, "second"))
	s.edit("holding: 0", "holding: 1")
	s.must(s.Accept(s.begin("a", passwordPlaceholder, "third")))
	s.must(s.undo("a"))
	s.start(nil)
	s.wantLogin("password", "second")
}

func TestUndoIsRefusedBeyondTheConfigsThatAreKept(t *testing.T) {
	s := newSite(t)
	for i := range maxEarlier + 2 {
		s.must(s.Accept(s.begin(fmt.Sprint(i), fmt.Sprint("holding: ", i), fmt.Sprint("holding: ", i+1))))
	}
	for range maxEarlier {
		s.must(s.undo(s.Tag()))
	}
	if err := s.undo(s.Tag()); err == nil {
		t.Errorf("it has gone back to:\n%s", s.text())
	}
	s.wantText("holding: 2")
}
