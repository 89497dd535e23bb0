package edge

import (
	"context"

	"tidegate/edge/command"
	"tidegate/edge/service/update"
	"tidegate/edge/service/update/release"
	"tidegate/edge/status"
)

// versions is refused while the config is being changed, since its parts would not belong together.
func (g *Gateway) versions(_ context.Context, call *command.Call) (any, error) {
	c := &g.configs
	if !c.TryLock() {
		return nil, command.Errorf(command.Busy, "the config is being changed")
	}
	defer c.Unlock()
	own := release.Own()
	v := command.Versions{
		Version:  own.Version,
		Platform: own.Platform,
		Allow:    call.Caller.Allow,
		Config:   g.configOrigin(),
		Tag:      c.store.Tag(),
		Tried:    c.store.Tried(),
	}
	var services status.Snapshot
	g.services.Report(&services)
	if u, on := services.Services[update.Key].(update.Status); on {
		v.Update = &command.TriedUpdate{State: u.State, UnderWay: !u.HasEnded(), Version: u.Version, Reason: u.Reason}
	}
	return v, nil
}
