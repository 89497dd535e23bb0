package service

import (
	"context"
	"log/slog"
	"slices"
	"testing"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// recorder is a service that notes all that happens to it.
type recorder struct {
	name   string
	events *[]string
}

func (r recorder) note(event string) { *r.events = append(*r.events, r.name+" "+event) }

func (r recorder) Open(Env) Service {
	r.note("opened")
	return Service{
		Run: func(ctx context.Context) {
			<-ctx.Done()
			r.note("stopped")
		},
		Methods: map[string]command.Handler{
			"logs": func(context.Context, *command.Call) (any, error) { return r.name, nil },
		},
		Report: func(s *status.Snapshot) { s.Report(status.Warning, r.name+" has a problem", "", "") },
		Status: func() any { return r.name },
		Buffered: func(batch []*message.Message) {
			for _, m := range batch {
				r.note("saw " + m.Device)
			}
		},
	}
}

func TestAServiceIsReplacedOnlyWhenItChangesAndMissesNoMessage(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	commands := command.NewService("", log)
	defer commands.Close()
	var set Set
	var events []string
	change := func(name string, digest byte) (start func()) {
		wanted := Configured{Key: "recorder", Spec: recorder{name, &events}, Digest: conf.Digest{digest}}
		return set.Change([]Configured{wanted}, func(string) Env { return Env{Log: log, Commands: commands} })
	}
	buffer := func(device string) { set.Buffered([]*message.Message{{Device: device}}) }
	ask := func() command.Response {
		return commands.Do(t.Context(), command.Local, command.Request{Method: "logs"})
	}

	start := change("first", 1)
	buffer("a")
	start()
	change("same", 1)()
	buffer("b")
	start = change("second", 2)
	buffer("c")
	start()

	if answer := ask(); string(answer.Result) != `"second"` {
		t.Errorf("its method answered %s", answer.JSON())
	}
	var snapshot status.Snapshot
	set.Report(&snapshot)
	if len(snapshot.Problems) != 1 || snapshot.Problems[0].Text != "second has a problem" {
		t.Errorf("the problems are %v", snapshot.Problems)
	}
	if snapshot.Services["recorder"] != "second" {
		t.Errorf("the services' parts are %v", snapshot.Services)
	}

	set.Stop()
	buffer("d")
	if answer := ask(); answer.Error == nil || answer.Error.Code != command.UnknownMethod {
		t.Errorf("once it had stopped, its method answered %s", answer.JSON())
	}
	want := []string{
		"first opened",
		"first saw a",
		"first saw b",
		"first stopped",
		"second opened",
		"second saw c",
		"second stopped",
	}
	if !slices.Equal(events, want) {
		t.Errorf("got %q\nwant %q", events, want)
	}
}
