package command

import (
	"context"

	"tidegate/internal/message"
)

// TotalParams are the parameters of total.reset, and with a value those of total.set.
type TotalParams struct {
	Device string        `json:"device"`
	Total  string        `json:"total"`
	Value  message.Value `json:"value,omitzero"`
}

// TotalSet is the result of total.set and total.reset.
type TotalSet struct {
	TotalParams
	Before message.Value `json:"before"`
}

func setTotal(ctx context.Context, g *Parts, call *Call) (any, error) {
	p := TotalParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	return g.presetTotal(ctx, p)
}

func resetTotal(ctx context.Context, g *Parts, call *Call) (any, error) {
	p := TotalParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	if p.Value.Kind() != message.Absent {
		return nil, Errorf(BadRequest, "a reset takes no `value`; use `total.set`")
	}
	p.Value = message.IntValue(0)
	return g.presetTotal(ctx, p)
}

func (g *Parts) presetTotal(ctx context.Context, p TotalParams) (any, error) {
	if p.Total == "" {
		return nil, Errorf(BadRequest, "params need a `device` and a `total`")
	}
	before, err := g.Rules.SetTotal(p.Device, p.Total, p.Value)
	return TotalSet{TotalParams: p, Before: before}, g.confirmRuleChange(ctx, err)
}
