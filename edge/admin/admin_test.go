package admin

import (
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"tidegate/edge/command"
)

func TestADaemonThatCannotMakeItsSocketIsStillReached(t *testing.T) {
	dir := t.TempDir()
	// A folder that is not empty can be neither removed nor replaced.
	if err := os.MkdirAll(filepath.Join(dir, "admin.sock", "in the way"), 0o700); err != nil {
		t.Fatal(err)
	}
	client := Client{StateDir: dir}
	if err := client.Call(t.Context(), "nothing", nil, nil); !errors.Is(err, ErrNotRunning) {
		t.Fatalf("before the start: %v", err)
	}
	listener, err := Listen(dir)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: Commands(command.NewService("", slog.New(slog.DiscardHandler)))}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	answer, ok := errors.AsType[*command.Error](client.Call(t.Context(), "nothing", nil, nil))
	if !ok || answer.Code != command.UnknownMethod {
		t.Errorf("got %v", answer)
	}
}

func TestAChangeThatIsNotAnsweredHasAnUnknownOutcome(t *testing.T) {
	dir := t.TempDir()
	listener, err := Listen(dir)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	for method, want := range map[string]bool{"write": true, "read": false} {
		err := Client{StateDir: dir}.Call(t.Context(), method, nil, nil)
		answer, ok := errors.AsType[*command.Error](err)
		if unknown := ok && answer.Code == command.OutcomeUnknown; err == nil || unknown != want {
			t.Errorf("%s: got %v", method, err)
		}
	}
}

func TestOnlyRootAndTheDaemonsUsersAreTrusted(t *testing.T) {
	const owner, stranger = 70_001, 70_002
	if !trusted(0, owner) || !trusted(owner, owner) || trusted(stranger, owner) {
		t.Error("the wrong users may command the daemon")
	}
}
