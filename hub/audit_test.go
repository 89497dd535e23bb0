package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestTheAuditHasEachActionBeforeItRuns(t *testing.T) {
	s := newSite(t)
	list := func() (lines []string) {
		for _, a := range must(s.Actions(t.Context(), time.Time{})) {
			lines = append(lines, fmt.Sprintf("%s|%s|%s", a.Command, a.Outcome, a.Detail))
		}
		return lines
	}
	failure := errors.New("the password hunter2 is wrong")
	err := s.Audited(t.Context(), Action{Command: "call"}, func(ctx context.Context) error {
		must(0, s.NoteAhead(ctx, "write"))
		if got := list(); !slices.Equal(got, []string{"call|unfinished|write"}) {
			t.Errorf("while it runs, the audit has %q", got)
		}
		return failure
	})
	if got := list(); !errors.Is(err, failure) || !slices.Equal(got, []string{"call|failed|write"}) {
		t.Errorf("got %v, and the audit has %q", err, got)
	}

	config := must(s.js.Stream(t.Context(), auditStream)).CachedInfo().Config
	config.MaxMsgSize = 1
	must(s.js.UpdateStream(t.Context(), config))
	err = s.Audited(t.Context(), Action{Command: "call"}, func(context.Context) error {
		t.Error("an action ran that the audit does not have")
		return nil
	})
	if err == nil {
		t.Error("the command did not fail")
	}
}
