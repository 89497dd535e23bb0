package command

import "context"

// Moved is the result of the buffer.replay and buffer.discard commands.
type Moved struct {
	Count int64 `json:"count"`
	Left  int64 `json:"left"` // still set aside
}

func bufferStats(_ context.Context, g *Parts, _ *Call) (any, error) { return g.Buffer.Stats(), nil }

func discard(ctx context.Context, g *Parts, call *Call) (any, error) {
	if err := call.Decode(&struct{}{}); err != nil {
		return nil, err
	}
	return g.moved(g.Buffer.Discard(ctx))
}

func replay(ctx context.Context, g *Parts, call *Call) (any, error) {
	var params struct {
		To string `json:"to"`
	}
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	// Otherwise one server could take what was routed to another.
	if params.To != "" && call.Caller.Uplink != "" {
		return nil, Errorf(Forbidden, "only the command line can send set-aside messages to another uplink")
	}
	return g.moved(g.Buffer.Replay(ctx, params.To))
}

func (g *Parts) moved(count int64, err error) (any, error) {
	return Moved{count, g.Buffer.Stats().SetAside}, err
}
