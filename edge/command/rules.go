package command

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"tidegate/drivers/variables"
	"tidegate/internal/message"
	"tidegate/rules"
)

// WriteForRule is the rules' Host.Write.
func (s *Service) WriteForRule(ctx context.Context, node, device, point string, value message.Value) error {
	_, err := s.Write(ctx, Rule(node), WriteParams{Device: device, Point: point, Value: value})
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
	switch e, _ := errors.AsType[*Error](err); {
	case e != nil && e.Code == OutcomeUnknown:
		return causedError{err, rules.ErrOutcomeUnknown}
	case e != nil && e.Code == DeviceError:
		return causedError{err, rules.ErrUnreachable}
	case e != nil && e.Code == NotPermitted:
		return rules.NotPermitted(err)
	default:
		return err
	}
}

// ruleMethod finds the chain that answers a method that the gateway does not have.
func (g *Parts) ruleMethod(r *Request) Handler {
	var named struct{ Device string }
	_ = json.Unmarshal(r.Params, &named)
	request := rules.Request{Method: r.Method, Device: cmp.Or(r.Device, named.Device)}
	if !g.Rules.Answers(request) {
		return nil
	}
	return func(ctx context.Context, call *Call) (any, error) {
		if _, ok := g.Program().Device(request.Device); !ok && request.Device != "" {
			return nil, NoSuchDevice(request.Device, nil)
		}
		if err := call.Decode(&request.Params); err != nil {
			return nil, err
		}
		result, err := g.Rules.Ask(ctx, request)
		if errors.Is(err, rules.ErrOutcomeUnknown) {
			return nil, Errorf(OutcomeUnknown, "%v", err)
		}
		if err != nil {
			return nil, err
		}
		if err := variables.Save(ctx, g.Records); err != nil {
			return nil, Errorf(OutcomeUnknown, "the chain has run, but a power cut could undo what it stored: %v", err)
		}
		return result, nil
	}
}

// confirmRuleChange gives a refusal by the rules its code. If there was none, it waits until the change is on the card.
func (g *Parts) confirmRuleChange(ctx context.Context, refusal error) error {
	switch {
	case errors.Is(refusal, rules.ErrNoAlarm):
		return Errorf(UnknownAlarm, "%v", refusal)
	case errors.Is(refusal, rules.ErrNoTotal):
		return Errorf(UnknownPoint, "%v", refusal)
	case refusal != nil:
		return Errorf(BadRequest, "%v", refusal)
	}
	if err := g.Records.Sync(ctx); err != nil {
		return Errorf(OutcomeUnknown, "the change is made, but a power cut would undo it: %v", err)
	}
	return nil
}
