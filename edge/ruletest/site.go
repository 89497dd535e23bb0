package ruletest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/variables"
	"tidegate/edge/permissive"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/rules"
)

// heldDevice is a device of variables. It sends its readings by itself.
type heldDevice struct {
	spec     *variables.Spec
	reporter variables.Reporter
}

// startSite does what a starting daemon does before any device is polled.
func (b *bench) startSite() {
	b.samples = permissive.Samples{}
	b.gate = permissive.NewGate(b.config.Permissives, permissive.Env{
		Read:  b.readForGate,
		Now:   func() clock.Stamp { return b.sim.Now() },
		Store: b.store,
	})
	b.held = nil
	for _, d := range b.config.Devices {
		if spec, ok := d.Spec.(*variables.Spec); ok {
			b.held = append(b.held, &heldDevice{spec: spec})
		}
	}
}

func (b *bench) readForGate(device, point string, maxAge time.Duration) (latest.Sample, error) {
	entry, _ := b.config.EntryOf(device)
	now := b.sim.Now()
	if held, ok := entry.Spec.(drivers.Held); ok {
		sample := latest.Sample{Value: held.Value(b.store, point, now), At: now.Mono}
		return sample, sample.Usable(now.Mono, latest.Never, 0)
	}
	declared := entry.Entry()
	return b.samples.Read(device, point, now.Mono, cmp.Or(maxAge, declared.MaxAge(point)))
}

// advance moves the clock on to a time in Unix milliseconds, and feeds the readings of variables on the way.
func (b *bench) advance(to int64) {
	for {
		wait := b.reportVariables(variables.RulePause)
		now := b.sim.Now().Unix
		if now >= to || b.held == nil {
			b.sim.Advance(to)
			return
		}
		b.sim.Advance(min(to, now+wait.Milliseconds()))
	}
}

// reportVariables feeds the readings that are due, and returns how soon another may be.
func (b *bench) reportVariables(pause time.Duration) time.Duration {
	wait := variables.RulePause // a timer's rule may write at any time
	for _, d := range b.held {
		if lapsesIn := d.spec.Lapse(b.store, b.sim.Now()); lapsesIn != 0 {
			wait = min(wait, lapsesIn)
		}
		m := d.spec.Reading(b.store, b.sim.Now())
		due, next := d.reporter.Due(d.spec, m, pause)
		wait = min(wait, next)
		if due {
			b.feed(m)
		}
	}
	return max(wait, time.Millisecond)
}

var writeErrors = map[string]error{
	"refused":     drivers.ErrRefused,
	"unreachable": rules.ErrUnreachable,
	"unknown":     drivers.ErrOutcomeUnknown,
}

// writeForRule is the rules' Host.Write.
func (b *bench) writeForRule(_ context.Context, node, device, point string, value message.Value) error {
	err := b.write(device, point, value, true, func() {
		b.note(writes,
			message.TextField("device", device),
			message.TextField("point", point),
			message.Field{Name: "value", Value: value},
			message.TextField("node", node))
	})
	switch {
	case errors.Is(err, drivers.ErrOutcomeUnknown):
		return rules.ErrOutcomeUnknown
	case errors.Is(err, drivers.ErrNotPermitted):
		return rules.NotPermitted(err)
	}
	return err
}

// writeForCaller writes as a person or the cloud would. A refusal counts as a failure.
func (b *bench) writeForCaller(device string, values []message.Field) {
	for _, f := range values {
		if err := b.write(device, f.Name, f.Value, false, func() {}); err != nil {
			b.note(failures, message.TextField("point", f.Name), message.TextField("error", err.Error()))
		}
	}
	b.reportVariables(0)
}

// write applies the limits and permissives of the config, as the command path would. It calls sent if the value goes out.
func (b *bench) write(device, name string, value message.Value, byRule bool, sent func()) error {
	if len(b.devices) == 0 {
		sent()
		return writeErrors[b.writes]
	}
	entry, found := b.config.EntryOf(device)
	if !found {
		return fmt.Errorf("unknown device `%s`", device)
	}
	point := b.config.Point(device, name)
	if point == nil {
		return fmt.Errorf("unknown point `%s`", name)
	}
	if _, err := point.AtScale(b.scale(device, point.ScaledBy)).Try(value); err != nil {
		return err
	}
	return b.gate.Write(context.Background(), device, point, value, func(func() error) error {
		sent()
		if spec, ok := entry.Spec.(*variables.Spec); ok {
			return spec.Set(b.store, name, value, b.sim.Now(), byRule)
		}
		return writeErrors[b.writes]
	})
}
