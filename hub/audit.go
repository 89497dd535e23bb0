package hub

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	auditStream  = "TIDEGATE_AUDIT"
	auditSubject = "tidegate-hub.audit"
	// auditMessages is how many are kept; an action takes two or three. A limit in bytes would have NATS reserve them.
	auditMessages = 300_000
)

// The outcomes of an Action.
const (
	Unfinished = "unfinished" // it is still running, or was killed
	Done       = "done"
	Failed     = "failed"
)

// Action is one thing that an operator did. No field may hold a secret.
type Action struct {
	ID       string    `json:"id"`
	Time     time.Time `json:"time"`
	Operator string    `json:"operator"`
	Command  string    `json:"command"`
	Target   string    `json:"target,omitempty"`
	Detail   string    `json:"detail,omitempty"`
	Outcome  string    `json:"outcome"`
}

type actionKey struct{}

// Audited records the action, runs do, and records the outcome. If it cannot record the action, it does not run do.
// An error's text can quote a secret, so it is not recorded.
func (f *Fleet) Audited(ctx context.Context, action Action, do func(context.Context) error) error {
	// The hubs that run may be older than this program, and not have made all that it needs.
	if err := ensureRegistry(ctx, f.js, Storage{}, f.registry.CachedInfo().Config.Replicas); err != nil {
		return err
	}
	return f.audited(ctx, action, do)
}

func (f *Fleet) audited(ctx context.Context, action Action, do func(context.Context) error) error {
	action.ID = rand.Text()
	action.Time = time.Now().UTC()
	action.Outcome = Unfinished
	if err := f.record(ctx, action); err != nil {
		return fmt.Errorf("nothing was done, because the audit cannot be written: %w", err)
	}
	failure := do(context.WithValue(ctx, actionKey{}, &action))
	action.Outcome = Done
	if failure != nil {
		action.Outcome = Failed
	}
	if err := f.record(context.WithoutCancel(ctx), action); err != nil {
		return errors.Join(failure, fmt.Errorf("the command ran, but the audit lists it as unfinished: %w", err))
	}
	return failure
}

// Note sets the detail of the action that Audited is running, if any.
func Note(ctx context.Context, format string, args ...any) {
	if action, ok := ctx.Value(actionKey{}).(*Action); ok {
		action.Detail = fmt.Sprintf(format, args...)
	}
}

// NoteAhead is Note, and records the detail at once, so that the audit has it even if the program is killed.
func (f *Fleet) NoteAhead(ctx context.Context, detail string) error {
	action, ok := ctx.Value(actionKey{}).(*Action)
	if !ok {
		return nil
	}
	action.Detail = detail
	return f.record(ctx, *action)
}

func (f *Fleet) record(ctx context.Context, action Action) error {
	if isToken(action.Target) {
		action.Target = "token " + TokenID(action.Target)
	}
	action.Target = fmt.Sprintf("%.500s", action.Target)
	action.Detail = fmt.Sprintf("%.2000s", action.Detail)
	data, err := json.Marshal(action)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	_, err = f.js.Publish(ctx, auditSubject, data, jetstream.WithRetryAttempts(10))
	return err
}

// Actions returns the actions that began at or after since, oldest first.
func (f *Fleet) Actions(ctx context.Context, since time.Time) ([]Action, error) {
	actions := []Action{}
	stream, err := f.js.Stream(ctx, auditStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return actions, nil
	}
	if err != nil {
		return nil, err
	}
	places := map[string]int{}
	err = scan(ctx, stream, jetstream.ConsumerConfig{}, func(m jetstream.Msg) error {
		var action Action
		if err := json.Unmarshal(m.Data(), &action); err != nil {
			return fmt.Errorf("stream %s: %w", auditStream, err)
		}
		if i, begun := places[action.ID]; begun {
			actions[i] = action
		} else if !action.Time.Before(since) {
			places[action.ID] = len(actions)
			actions = append(actions, action)
		}
		return nil
	})
	slices.SortStableFunc(actions, func(a, b Action) int { return a.Time.Compare(b.Time) })
	return actions, err
}
