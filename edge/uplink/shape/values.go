package shape

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/internal/message"
	"tidegate/rules/formula"
)

const isoTime = "2006-01-02T15:04:05.000Z07:00"

// evaluator gives the values of expressions, for one message at a time.
type evaluator struct {
	gateway string
	entry   func(device string) *catalog.Entry // nil for a device that is not known
	machine formula.Machine
	scope   formula.Scope
	// failures has the first error of each expression. Reports are summed up by their reason, which must therefore not vary.
	failures map[*formula.Formula]error

	m    *message.Message
	slot int // of the value in hand, with `each: value`
	next int // the slot after that of the last point to be read
}

func newEvaluator(gateway string, zone *time.Location, entry func(device string) *catalog.Entry) *evaluator {
	e := &evaluator{gateway: gateway, entry: entry, failures: map[*formula.Formula]error{}}
	e.scope.Zone = zone
	e.scope.Given = e.variable
	e.scope.Metadata = func() map[string]string { return nil }
	pool := formula.NewPool()
	e.machine.Elsewhere = func(f *formula.Formula, scope formula.Scope) (message.Value, error) {
		v, _, err := pool.Eval(context.Background(), f, scope)
		return v, err
	}
	return e
}

// value is Absent if the message lacks a point that x needs, and Bad if such a point is bad or x gives nil.
func (e *evaluator) value(x expression) (message.Value, error) {
	switch {
	case x.point != "":
		return e.point(x.point), nil
	case x.variable != "":
		return e.variable(x.variable), nil
	}
	e.scope.Message = e.m
	e.scope.Profile = ""
	if entry := e.entry(e.m.Device); entry != nil {
		e.scope.Profile = entry.Profile
	}
	v, err := e.machine.Eval(x.Formula, e.scope)
	if v.Good() {
		return v, nil
	}
	if _, missing := errors.AsType[formula.MissingError](err); missing {
		return message.Value{}, nil
	}
	if err == nil || e.needsBadValue(x) {
		return message.BadValue("no value"), nil
	}
	if e.failures[x.Formula] == nil {
		e.failures[x.Formula] = fmt.Errorf("`%.60s` fails, as in: %.120w", strings.TrimSpace(x.Source), err)
	}
	return message.Value{}, e.failures[x.Formula]
}

// point tries the next slot first, since a body tends to name points in their declared order.
func (e *evaluator) point(name string) message.Value {
	slot := e.next
	if names := e.m.Schema.Names; slot >= len(names) || names[slot] != name {
		var found bool
		slot, found = e.m.Schema.Slot(name)
		if !found {
			return message.Value{}
		}
	}
	e.next = slot + 1
	return e.m.Values[slot]
}

func (e *evaluator) needsBadValue(x expression) bool {
	if slices.Contains(x.Given, "$value") && !e.m.Values[e.slot].Good() {
		return true
	}
	return slices.ContainsFunc(x.Names, func(name string) bool { return e.m.Get(name).Kind() == message.Bad })
}

func (e *evaluator) variable(name string) message.Value {
	m := e.m
	switch name {
	case "$gateway":
		return message.TextValue(e.gateway)
	case "$device":
		if m.Device == "" {
			return message.TextValue(e.gateway)
		}
		return message.TextValue(m.Device)
	case "$ts":
		return message.IntValue(m.Stamp.Unix)
	case "$time":
		return message.TextValue(time.UnixMilli(m.Stamp.Unix).UTC().Format(isoTime))
	case "$local_time":
		return message.TextValue(time.UnixMilli(m.Stamp.Unix).In(e.scope.Zone).Format(isoTime))
	case "$unsynced":
		return message.BoolValue(m.Stamp.Unsynced)
	case "$epoch":
		return message.TextValue(m.Epoch.String())
	case "$seq":
		return message.UintValue(m.Seq)
	case "$values":
		values, _ := m.AppendValues(nil)
		return jsonValue(values)
	case "$errors":
		if reasons := m.AppendErrors(nil); reasons != nil {
			return jsonValue(reasons)
		}
	case "$record":
		return jsonValue(m.AppendJSON(nil))
	case "$point":
		return message.TextValue(m.Schema.Names[e.slot])
	case "$value":
		return m.Values[e.slot]
	case "$error":
		if v := m.Values[e.slot]; v.Kind() == message.Bad {
			return message.TextValue(v.Text())
		}
	case "$unit":
		if unit := e.unit(); unit != "" {
			return message.TextValue(unit)
		}
	}
	return message.Value{}
}

func jsonValue(text []byte) message.Value {
	v, _ := message.Compose(message.JSON, 0, 0, string(text))
	return v
}

func (e *evaluator) unit() string {
	entry := e.entry(e.m.Device)
	if entry == nil {
		return ""
	}
	name := e.m.Schema.Names[e.slot]
	// Most readings hold the declared points in their order.
	if e.slot < len(entry.Points) && entry.Points[e.slot].Name == name {
		return entry.Points[e.slot].Unit
	}
	if i := slices.IndexFunc(entry.Points, func(p drivers.Point) bool { return p.Name == name }); i >= 0 {
		return entry.Points[i].Unit
	}
	return ""
}
