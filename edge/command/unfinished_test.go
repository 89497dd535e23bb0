package command

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"tidegate/internal/secret"
	"tidegate/internal/state"
)

func TestOnlyACommandThatACrashCutsShortIsAuditedAtTheNextStart(t *testing.T) {
	recovered := func(store *state.Store) (events string) {
		next := Unfinished{Store: store}
		next.Recover(func(a Audit) { events += string(a.Event().AppendJSON(nil)) })
		return events
	}
	secret.Add("open sesame", "${WORD}")
	store := state.NewStore()
	var crashed *state.Store
	s := NewService("", slog.New(slog.DiscardHandler))
	s.Audit = func(Audit) {}
	s.Unfinished.Store = store
	s.Handle("write", func(context.Context, *Call) (any, error) {
		crashed = store.AfterCrash()
		return nil, nil
	})
	params := json.RawMessage(`{"device":"door","point":"code","value":"open sesame"}`)
	s.Do(t.Context(), Local, Request{ID: json.RawMessage(`"a1"`), Method: "write", Params: params})

	var stored runningAudit
	if keys := crashed.Keys(unfinishedOwner); len(keys) != 1 || !crashed.Load(keys[0], &stored) || stored.Value.Text() != "${WORD}" {
		t.Errorf("the records %v hold the value %v", keys, stored.Value)
	}
	const want = `"caller":"cli","id":"a1","method":"write","point":"code","value":"${WORD}","result":"outcome_unknown"`
	if got := recovered(crashed); !strings.Contains(got, want) || !strings.Contains(got, `"device":"door"`) {
		t.Errorf("after a crash: %s", got)
	}
	if got := recovered(store.AfterCrash()) + recovered(crashed); got != "" {
		t.Errorf("an audit that has been sent comes again: %s", got)
	}
}
