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
func (h *harness) startSite() {
	h.samples = permissive.Samples{}
	h.gate = permissive.NewGate(h.config.Permissives, permissive.Env{
		Read:  h.readForGate,
		Now:   func() clock.Stamp { return h.sim.Now() },
		Store: h.store,
	})
	h.held = nil
	for _, d := range h.config.Devices {
		if spec, ok := d.Spec.(*variables.Spec); ok {
			h.held = append(h.held, &heldDevice{spec: spec})
		}
	}
}

func (h *harness) readForGate(device, point string, maxAge time.Duration) (latest.Sample, error) {
	entry, _ := h.config.EntryOf(device)
	now := h.sim.Now()
	if held, ok := entry.Spec.(drivers.Held); ok {
		sample := latest.Sample{Value: held.Value(h.store, point, now), At: now.Mono}
		return sample, sample.Usable(now.Mono, latest.Never, 0)
	}
	declared := entry.Entry()
	return h.samples.Read(device, point, now.Mono, cmp.Or(maxAge, declared.MaxAge(point)))
}

// advance moves the clock on to a time in Unix milliseconds, and feeds the readings of variables on the way.
func (h *harness) advance(to int64) {
	for {
		wait := h.reportVariables(variables.RulePause)
		now := h.sim.Now().Unix
		if now >= to || h.held == nil {
			h.sim.Advance(to)
			return
		}
		h.sim.Advance(min(to, now+wait.Milliseconds()))
	}
}

// reportVariables feeds the readings that are due, and returns how soon another may be.
func (h *harness) reportVariables(pause time.Duration) time.Duration {
	wait := variables.RulePause // a timer's rule may write at any time
	for _, d := range h.held {
		if lapsesIn := d.spec.Lapse(h.store, h.sim.Now()); lapsesIn != 0 {
			wait = min(wait, lapsesIn)
		}
		m := d.spec.Reading(h.store, h.sim.Now())
		due, next := d.reporter.Due(d.spec, m, pause)
		wait = min(wait, next)
		if due {
			h.feed(m)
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
func (h *harness) writeForRule(_ context.Context, node, device, point string, value message.Value) error {
	err := h.write(device, point, value, true, func() {
		h.note(writes,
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
func (h *harness) writeForCaller(device string, values []message.Field) {
	for _, f := range values {
		if err := h.write(device, f.Name, f.Value, false, func() {}); err != nil {
			h.note(failures, message.TextField("point", f.Name), message.TextField("error", err.Error()))
		}
	}
	h.reportVariables(0)
}

// write applies the limits and permissives of the config, as the command path would. It calls sent if the value goes out.
func (h *harness) write(device, name string, value message.Value, byRule bool, sent func()) error {
	if len(h.devices) == 0 {
		sent()
		return writeErrors[h.writes]
	}
	entry, found := h.config.EntryOf(device)
	if !found {
		return fmt.Errorf("unknown device `%s`", device)
	}
	point := h.config.Point(device, name)
	if point == nil {
		return fmt.Errorf("unknown point `%s`", name)
	}
	if _, err := point.AtScale(h.scale(device, point.ScaledBy)).Try(value); err != nil {
		return err
	}
	return h.gate.Write(context.Background(), device, point, value, func(func() error) error {
		sent()
		if spec, ok := entry.Spec.(*variables.Spec); ok {
			return spec.Set(h.store, name, value, h.sim.Now(), byRule)
		}
		return writeErrors[h.writes]
	})
}
