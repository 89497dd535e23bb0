package edge

import (
	"context"

	"tidegate/edge/command"
)

// Moved is the result of the buffer.replay and buffer.discard commands.
type Moved struct {
	Count int64 `json:"count"`
	Left  int64 `json:"left"` // still set aside
}

// serveBuffer adds the methods that are about the buffer.
func (g *Gateway) serveBuffer() {
	g.commands.Handle("buffer", func(context.Context, *command.Call) (any, error) { return g.buffer.Stats(), nil })
	g.commands.Handle("buffer.replay", g.replay)
	g.commands.Handle("buffer.discard", g.discard)
}

func (g *Gateway) discard(ctx context.Context, call *command.Call) (any, error) {
	if err := call.Decode(&struct{}{}); err != nil {
		return nil, err
	}
	return g.moved(g.buffer.Discard(ctx))
}

func (g *Gateway) replay(ctx context.Context, call *command.Call) (any, error) {
	var params struct {
		To string `json:"to"`
	}
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	// Otherwise one server could help itself to what was routed to another.
	if params.To != "" && call.Caller.Uplink != "" {
		return nil, command.Errorf(command.Forbidden, "only the command line can send set-aside messages to another uplink")
	}
	return g.moved(g.buffer.Replay(ctx, params.To))
}

func (g *Gateway) moved(count int64, err error) (any, error) {
	return Moved{count, g.buffer.Stats().SetAside}, err
}
