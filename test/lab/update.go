package lab

import (
	"context"
	"encoding/json"
	"time"

	"tidegate/edge/admin"
	"tidegate/edge/service/update"
	"tidegate/edge/status"
)

// UpdateState returns the running version and the state of updates, both empty if the daemon does not answer.
func (g *Gateway) UpdateState() (version string, u update.Status) {
	ctx, cancel := context.WithTimeout(g.t.Context(), 5*time.Second)
	defer cancel()
	var s status.Snapshot
	if (admin.Client{StateDir: g.StateDir}).Call(ctx, "status", nil, &s) != nil {
		return "", u
	}
	encoded, _ := json.Marshal(s.Services[update.Key])
	_ = json.Unmarshal(encoded, &u)
	return s.Version, u
}

// AwaitUpdate waits until a version runs with updates in a state. It starts the daemon again if that ends, as a supervisor would.
func (g *Gateway) AwaitUpdate(version, state string) (u update.Status) {
	g.t.Helper()
	var running string
	defer func() {
		if running != version || u.State != state {
			g.t.Logf("version %s is running, with the update %v", running, u)
		}
	}()
	Eventually(g.t, "version "+version+" with the update "+state, func() bool {
		if g.Exited() {
			g.Process = Start(g.t, g.Command("run"))
		}
		running, u = g.UpdateState()
		return running == version && u.State == state
	})
	return u
}
