// Package rollout keeps gateways on the config and software that an operator wants for them.
//
// A roll-out gives a config template, a software version or both to a selection of gateways. It goes on holding
// for them until it is undone or a newer one takes its place, so gateways that return or join catch up.
//
// All state is in the registry, and every write is a compare-and-swap. A change is written down before it is sent,
// and the gateway remembers its verdict. So any hub can take over at any step, and two that work at once do no harm.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"tidegate/edge/trial"
	"tidegate/hub"
)

const (
	rolloutOf   = hub.OfFleet + "rollout."  // by number
	templateOf  = hub.OfFleet + "template." // by the sum of its text
	siteOf      = hub.OfGateway + "rollouts."
	variablesOf = hub.OfGateway + "variables."
)

const maxAtOnce = 5000

// Spec is what an operator asks for, apart from the template.
type Spec struct {
	Selection hub.Selection `json:"selection"`
	Software  string        `json:"software,omitempty"` // a version
	// Stages says how many gateways have taken it at the end of each stage. One more stage takes the rest.
	Stages Stages `json:"stages"`
	// MaxFailed is how many of a stage's gateways may fail without halting it.
	MaxFailed      Amount        `json:"max_failed"`
	AtOnce         int           `json:"at_once"`
	Trial          time.Duration `json:"trial,omitempty"` // zero leaves it to the gateway
	MayStop        []string      `json:"may_stop,omitempty"`
	AllowOlder     bool          `json:"allow_older,omitempty"`
	OverwriteDrift bool          `json:"overwrite_drift,omitempty"`
}

// DefaultSpec tries one gateway first, and halts if over a tenth of a stage fails.
func DefaultSpec() Spec {
	return Spec{
		Stages:    Stages{{Number: 1}, {Number: 10, Percent: true}, {Number: 50, Percent: true}},
		MaxFailed: Amount{Number: 10, Percent: true},
		AtOnce:    100,
	}
}

func (s Spec) check(template *Template) error {
	switch {
	case s.Selection.IsZero():
		return errors.New("say which gateways with --select, such as --select all")
	case template == nil && s.Software == "":
		return errors.New("give --template, --software or both")
	case s.AtOnce < 1 || s.AtOnce > maxAtOnce:
		return fmt.Errorf("--at-once must be from 1 to %d", maxAtOnce)
	case s.Trial != 0 && (s.Trial < time.Second || s.Trial > trial.MaxLimit):
		return errors.New("--trial must be from 1s to 24h")
	}
	return nil
}

// mode is what a roll-out has been told to do.
type mode string

const (
	running mode = "running"
	paused  mode = "paused"
	halted  mode = "halted"
	undone  mode = "undone"
)

// rollout is an entry of the registry.
type rollout struct {
	ID int `json:"id"`
	Spec
	Template     string    `json:"template,omitempty"` // its key in the registry
	TemplateName string    `json:"template_name,omitempty"`
	Started      time.Time `json:"started"`
	// NamesAt is the time of the last rename before it. Its selection means the names that gateways had then.
	NamesAt time.Time `json:"names_at,omitzero"`
	Mode    mode      `json:"mode"`
	Reason  string    `json:"reason,omitempty"` // for a halt, or a pause that no operator asked for
	progress
}

func newRollout(ctx context.Context, fleet *hub.Fleet, spec Spec, template *Template) (*rollout, error) {
	renames, err := fleet.Renames(ctx)
	if err != nil {
		return nil, err
	}
	r := &rollout{Spec: spec, Started: time.Now().UTC(), NamesAt: renames.Latest, Mode: running}
	if template != nil {
		r.Template = template.key()
		r.TemplateName = template.Name
	}
	return r, nil
}

func (r *rollout) sets(a aspect) bool {
	if a == software {
		return r.Software != ""
	}
	return r.Template != ""
}

// Start checks every selected gateway as DryRun does, and begins a roll-out unless one of them has a problem.
// template may be nil. It returns the roll-out's number.
func Start(ctx context.Context, fleet *hub.Fleet, spec Spec, template *Template) (int, Report, error) {
	report, err := DryRun(ctx, fleet, spec, template)
	if err == nil {
		err = report.Err()
	}
	if err != nil {
		return 0, report, err
	}
	id, err := create(ctx, fleet, spec, template)
	return id, report, err
}

var errTaken = errors.New("the number is taken")

func create(ctx context.Context, fleet *hub.Fleet, spec Spec, template *Template) (int, error) {
	r, err := newRollout(ctx, fleet, spec, template)
	if err != nil {
		return 0, err
	}
	if template != nil {
		err := hub.Update(ctx, fleet, templateOf, r.Template, func(text *string) error {
			*text = template.text
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	earlier, err := loadRollouts(ctx, fleet)
	if err != nil {
		return 0, err
	}
	if len(earlier) > 0 {
		r.ID = earlier[0].ID
	}
	for {
		r.ID++
		err := hub.Update(ctx, fleet, rolloutOf, strconv.Itoa(r.ID), func(entry *rollout) error {
			if entry.ID != 0 {
				return errTaken
			}
			*entry = *r
			return nil
		})
		if !errors.Is(err, errTaken) {
			return r.ID, err
		}
	}
}

func changeRollout(ctx context.Context, fleet *hub.Fleet, id int, change func(*rollout) error) error {
	return hub.UnlessUnchanged(hub.Update(ctx, fleet, rolloutOf, strconv.Itoa(id), func(r *rollout) error {
		if r.ID == 0 {
			return noSuchRollout(id)
		}
		return change(r)
	}))
}

func noSuchRollout(id int) error {
	return fmt.Errorf("there is no roll-out %d; `rollout list` shows them", id)
}

// Pause sends the roll-out to no more gateways. Those that are trying it finish.
func Pause(ctx context.Context, fleet *hub.Fleet, id int) error {
	return changeRollout(ctx, fleet, id, func(r *rollout) error {
		if r.Mode != running {
			return fmt.Errorf("roll-out %d is already %s", id, r.Mode)
		}
		r.Mode = paused
		return nil
	})
}

// Resume goes on after a pause or a halt. After a halt, other gateways take the places of those that failed.
func Resume(ctx context.Context, fleet *hub.Fleet, id int) error {
	return changeRollout(ctx, fleet, id, func(r *rollout) error {
		switch r.Mode {
		case running:
			return fmt.Errorf("roll-out %d is neither paused nor halted", id)
		case undone:
			return fmt.Errorf("roll-out %d has been undone; start a new one", id)
		case halted:
			r.StageFailed = nil
		}
		r.Mode = running
		r.Reason = ""
		return nil
	})
}

// Undo ends a roll-out for good, and takes the gateways that run it back to what they ran before.
func Undo(ctx context.Context, fleet *hub.Fleet, id int) error {
	return changeRollout(ctx, fleet, id, func(r *rollout) error {
		if r.Mode == undone {
			return fmt.Errorf("roll-out %d is already undone", id)
		}
		r.Mode = undone
		r.Reason = ""
		return nil
	})
}

// Retry has the gateways that failed try again. With overwrite, those that have drifted get their desired state too.
// It returns how many are to try.
func Retry(ctx context.Context, fleet *hub.Fleet, gateways []hub.Gateway, overwrite bool) (count int, _ error) {
	for _, g := range gateways {
		err := hub.Update(ctx, fleet, siteOf, g.Name, func(s *site) error {
			changed := s.retry(overwrite)
			if !changed {
				return hub.ErrUnchanged
			}
			s.Revision++
			return nil
		})
		if err == nil {
			count++
		} else if !errors.Is(err, hub.ErrUnchanged) {
			return count, err
		}
	}
	return count, nil
}

// Reset forgets what roll-outs have done to a gateway whose card has been replaced with a new one.
// That would otherwise count as drifted, and never get its desired state.
func Reset(ctx context.Context, fleet *hub.Fleet, gateway string) error {
	return hub.UnlessUnchanged(hub.Update(ctx, fleet, siteOf, gateway, func(s *site) error {
		if s.ID == "" {
			return hub.ErrUnchanged
		}
		*s = site{ID: s.ID, Revision: s.Revision + 1}
		return nil
	}))
}
