// Package history is the service that keeps readings and events on the card, and answers for them.
package history

import (
	"context"
	"fmt"
	"sync"

	"tidegate/edge/command"
	store "tidegate/edge/history"
	"tidegate/edge/service"
	"tidegate/edge/status"
	"tidegate/internal/conf"
)

// Kind is the `history` service.
var Kind = service.Kind{
	Key:      "history",
	Doc:      "Keeps readings, alarms and writes on the card, whether or not they were delivered.",
	Settings: store.Settings{},
	Parse:    parse,
}

type spec struct{ settings store.Settings }

func parse(n conf.Node, _ service.Site) service.Spec {
	settings := store.Defaults
	if n.Blank() || n.Present() && n.Decode(&settings) {
		return spec{settings}
	}
	return nil
}

// keeper is the open service.
type keeper struct {
	env      service.Env
	store    *store.Store
	querying chan struct{} // lets one method's query run at a time, which bounds their memory
	resender *resender
}

// Status is the history's part of the gateway's status.
type Status struct {
	store.Stats
	Resend *Resend `json:"resend,omitempty"` // the one under way, or else the last
}

func (s spec) Open(env service.Env) service.Service {
	k := &keeper{env: env, store: store.Open(string(env.State), s.settings, env.Log), querying: make(chan struct{}, 1)}
	k.resender = newResender(env, k.store)
	return service.Service{
		Run:      k.run,
		Methods:  map[string]command.Handler{"history": k.query, "history.resend": k.resender.method},
		Report:   k.report,
		Status:   func() any { return Status{Stats: k.store.Stats(), Resend: k.resender.progress()} },
		Buffered: k.store.Add,
		History:  k.store,
	}
}

func (k *keeper) run(ctx context.Context) {
	var resending sync.WaitGroup
	resending.Go(func() { k.resender.run(ctx) })
	k.store.Run(ctx, k.env.Buffer, k.env.OnTrial)
	resending.Wait()
	if err := k.store.Close(); err != nil {
		k.env.Log.Error("the newest history is not on the card; it waits for the next start, but a reboot loses it", "error", err)
	}
}

func (k *keeper) report(snapshot *status.Snapshot) {
	stats := k.store.Stats()
	if stats.Card != nil {
		snapshot.Report(status.Warning, "The history cannot be written", stats.Card.Error(),
			"Check the disk with `tidegate doctor`.")
	}
	if stats.Journal != nil {
		snapshot.Report(status.Warning, "A crash would lose the newest history", stats.Journal.Error(),
			"Check that tmpfs has room.")
	}
	if stats.Dropped > 0 {
		text := fmt.Sprintf("The history has missed %d messages", stats.Dropped)
		snapshot.Report(status.Warning, text, "", "The log gives the reason.")
	}
}
