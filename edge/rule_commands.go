package edge

import (
	"context"
	"errors"

	"tidegate/edge/command"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// handleRuleCommands adds the methods that shelve alarms and set totals.
func (g *Gateway) handleRuleCommands() {
	g.commands.Handle("alarms.shelved", func(context.Context, *command.Call) (any, error) { return g.rules.Shelves(), nil })
	g.commands.Handle("alarm.shelve", g.shelveAlarm)
	g.commands.Handle("alarm.unshelve", g.unshelveAlarm)
	g.commands.Handle("total.set", g.setTotal)
	g.commands.Handle("total.reset", g.resetTotal)
}

// ShelveParams are the parameters of alarm.shelve. Its result is a rules.Shelf.
type ShelveParams struct {
	AlarmParams
	For string `json:"for"`
}

func (g *Gateway) shelveAlarm(ctx context.Context, call *command.Call) (any, error) {
	p := ShelveParams{AlarmParams: AlarmParams{Device: call.Device}}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	length, ok := conf.ReadDuration(p.For)
	if !ok || p.Type == "" {
		return nil, command.Errorf(command.BadRequest, "params need a `device`, a `type`, and a duration such as 8h in `for`")
	}
	shelf, err := g.rules.Shelve(p.Device, p.Type, length)
	return shelf, g.confirmRuleChange(ctx, err)
}

func (g *Gateway) unshelveAlarm(ctx context.Context, call *command.Call) (any, error) {
	p := AlarmParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	if p.Type == "" {
		return nil, command.Errorf(command.BadRequest, "params need a `device` and a `type`")
	}
	err := g.rules.Unshelve(p.Device, p.Type)
	return rules.Shelf{Device: p.Device, Type: p.Type}, g.confirmRuleChange(ctx, err)
}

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

func (g *Gateway) setTotal(ctx context.Context, call *command.Call) (any, error) {
	p := TotalParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	return g.presetTotal(ctx, p)
}

func (g *Gateway) resetTotal(ctx context.Context, call *command.Call) (any, error) {
	p := TotalParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	if p.Value.Kind() != message.Absent {
		return nil, command.Errorf(command.BadRequest, "a reset takes no `value`; use `total.set`")
	}
	p.Value = message.IntValue(0)
	return g.presetTotal(ctx, p)
}

func (g *Gateway) presetTotal(ctx context.Context, p TotalParams) (any, error) {
	if p.Total == "" {
		return nil, command.Errorf(command.BadRequest, "params need a `device` and a `total`")
	}
	before, err := g.rules.SetTotal(p.Device, p.Total, p.Value)
	return TotalSet{TotalParams: p, Before: before}, g.confirmRuleChange(ctx, err)
}

// confirmRuleChange gives a refusal by the rules its code. If there was none, it waits until the change is on the card.
func (g *Gateway) confirmRuleChange(ctx context.Context, refusal error) error {
	switch {
	case errors.Is(refusal, rules.ErrNoAlarm):
		return command.Errorf(command.UnknownAlarm, "%v", refusal)
	case errors.Is(refusal, rules.ErrNoTotal):
		return command.Errorf(command.UnknownPoint, "%v", refusal)
	case refusal != nil:
		return command.Errorf(command.BadRequest, "%v", refusal)
	}
	if err := g.records.Sync(ctx); err != nil {
		return command.Errorf(command.OutcomeUnknown, "the change is made, but a power cut would undo it: %v", err)
	}
	return nil
}
