package command

import (
	"context"

	"tidegate/internal/conf"
	"tidegate/rules"
)

func listAlarms(_ context.Context, g *Parts, _ *Call) (any, error) { return g.Rules.Alarms(), nil }

func listShelves(_ context.Context, g *Parts, _ *Call) (any, error) { return g.Rules.Shelves(), nil }

// AlarmParams are the parameters of alarm.ack. Its result is the alarm.
type AlarmParams struct {
	Device string `json:"device"`
	Type   string `json:"type"`
}

func decodeAlarmParams(call *Call) (AlarmParams, error) {
	p := AlarmParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return p, err
	}
	if p.Type == "" {
		return p, Errorf(BadRequest, "params need a `device` and a `type`")
	}
	return p, nil
}

func acknowledgeAlarm(ctx context.Context, g *Parts, call *Call) (any, error) {
	p, err := decodeAlarmParams(call)
	if err != nil {
		return nil, err
	}
	alarm, ok := g.Rules.Acknowledge(p.Device, p.Type)
	if !ok {
		return nil, Errorf(UnknownAlarm, "device `%.200s` has no active alarm of type `%.200s`", p.Device, p.Type)
	}
	if err := g.Records.Sync(ctx); err != nil {
		return nil, Errorf(OutcomeUnknown, "the alarm is acknowledged, but a power cut would undo that: %v", err)
	}
	return alarm, nil
}

// ShelveParams are the parameters of alarm.shelve. Its result is a rules.Shelf.
type ShelveParams struct {
	AlarmParams
	For string `json:"for"`
}

func shelveAlarm(ctx context.Context, g *Parts, call *Call) (any, error) {
	p := ShelveParams{AlarmParams: AlarmParams{Device: call.Device}}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	length, ok := conf.ReadDuration(p.For)
	if !ok || p.Type == "" {
		return nil, Errorf(BadRequest, "params need a `device`, a `type`, and a duration such as 8h in `for`")
	}
	shelf, err := g.Rules.Shelve(p.Device, p.Type, length)
	return shelf, g.confirmRuleChange(ctx, err)
}

func unshelveAlarm(ctx context.Context, g *Parts, call *Call) (any, error) {
	p, err := decodeAlarmParams(call)
	if err != nil {
		return nil, err
	}
	err = g.Rules.Unshelve(p.Device, p.Type)
	return rules.Shelf{Device: p.Device, Type: p.Type}, g.confirmRuleChange(ctx, err)
}
