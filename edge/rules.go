package edge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"tidegate/drivers/variables"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/internal/message"
	"tidegate/rules"
)

// maxTraceRate is the most messages a second that a trace follows.
const maxTraceRate = 100

func (g *Gateway) openRules(c *config.Config) {
	g.rules = rules.New(c.Rules, rules.Host{
		Emit:  g.emit,
		Write: g.writeForRule,
		Scale: g.devices.scale,
		State: g.state.Sub("rules"),
		Store: g.records,
		Log:   g.log,

		PointsChanged: g.catalog.Notify,
	})
	g.catalog.UseRules(g.rules)
	g.buffer.KnowAlarms(g.rules.AlarmEvents)
	g.commands.Handle("alarms", func(context.Context, *command.Call) (any, error) { return g.rules.Alarms(), nil })
	g.commands.Handle("alarm.ack", g.acknowledgeAlarm)
	g.handleRuleCommands()
	g.commands.Other = g.ruleMethod
	g.mux.HandleFunc("GET /trace", g.serveTrace)
}

func (g *Gateway) writeForRule(ctx context.Context, node, device, point string, value message.Value) error {
	_, err := g.commands.Write(ctx, command.Rule(node), command.WriteParams{Device: device, Point: point, Value: value})
	return ruleWriteError(err)
}

// causedError is an error that also matches a cause that its text leaves out.
type causedError struct {
	error
	cause error
}

func (e causedError) Unwrap() []error { return []error{e.error, e.cause} }

// ruleWriteError tells rules what became of a write.
func ruleWriteError(err error) error {
	switch e, _ := errors.AsType[*command.Error](err); {
	case e != nil && e.Code == command.OutcomeUnknown:
		return causedError{err, rules.ErrOutcomeUnknown}
	case e != nil && e.Code == command.DeviceError:
		return causedError{err, rules.ErrUnreachable}
	case e != nil && e.Code == command.NotPermitted:
		return rules.NotPermitted(err)
	default:
		return err
	}
}

// AlarmParams are the parameters of alarm.ack. Its result is the alarm.
type AlarmParams struct {
	Device string `json:"device"`
	Type   string `json:"type"`
}

func (g *Gateway) acknowledgeAlarm(ctx context.Context, call *command.Call) (any, error) {
	p := AlarmParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	if p.Type == "" {
		return nil, command.Errorf(command.BadRequest, "params need a `device` and a `type`")
	}
	alarm, ok := g.rules.Acknowledge(p.Device, p.Type)
	if !ok {
		return nil, command.Errorf(command.UnknownAlarm, "device `%.200s` has no active alarm of type `%.200s`", p.Device, p.Type)
	}
	if err := g.records.Sync(ctx); err != nil {
		return nil, command.Errorf(command.OutcomeUnknown, "the alarm is acknowledged, but a power cut would undo that: %v", err)
	}
	return alarm, nil
}

// ruleMethod finds the chain that answers a method that the gateway does not have.
func (g *Gateway) ruleMethod(r *command.Request) command.Handler {
	var named struct{ Device string }
	_ = json.Unmarshal(r.Params, &named)
	request := rules.Request{Method: r.Method, Device: cmp.Or(r.Device, named.Device)}
	if !g.rules.Answers(request) {
		return nil
	}
	return func(ctx context.Context, call *command.Call) (any, error) {
		if _, ok := g.config.Load().Rules.Device(request.Device); !ok && request.Device != "" {
			return nil, unknownDevice(request.Device, nil)
		}
		if err := call.Decode(&request.Params); err != nil {
			return nil, err
		}
		result, err := g.rules.Ask(ctx, request)
		if errors.Is(err, rules.ErrOutcomeUnknown) {
			return nil, command.Errorf(command.OutcomeUnknown, "%v", err)
		}
		if err != nil {
			return nil, err
		}
		if err := variables.Save(ctx, g.records); err != nil {
			return nil, command.Errorf(command.OutcomeUnknown, "the chain has run, but a power cut could undo what it stored: %v", err)
		}
		return result, nil
	}
}

// serveTrace streams the steps of messages as lines of JSON.
func (g *Gateway) serveTrace(w http.ResponseWriter, r *http.Request) {
	device := r.URL.Query().Get("device")
	perSecond, err := strconv.ParseFloat(r.URL.Query().Get("rate"), 64)
	if err != nil || !(perSecond > 0 && perSecond <= maxTraceRate) {
		text := fmt.Sprintf("the rate must be above 0 and at most %d messages a second", maxTraceRate)
		http.Error(w, text, http.StatusBadRequest)
		return
	}
	if _, ok := g.config.Load().Rules.Device(device); !ok && device != "" {
		http.Error(w, unknownDevice(device, g.config.Load().DeviceNames()).Error(), http.StatusNotFound)
		return
	}
	tracer, stop := g.rules.Trace(device, perSecond)
	defer stop()
	encoder := json.NewEncoder(w)
	for err == nil {
		if len(tracer.Steps) == 0 {
			_ = http.NewResponseController(w).Flush()
		}
		select {
		case step := <-tracer.Steps:
			err = encoder.Encode(step)
		case <-r.Context().Done():
			return
		}
	}
}
