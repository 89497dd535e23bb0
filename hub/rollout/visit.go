package rollout

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"tidegate/edge/command"
	"tidegate/edge/trial"
	"tidegate/hub"
)

// errOvertaken ends a visit whose site another hub or the operator has changed meanwhile.
var errOvertaken = errors.New("the gateway's entry has changed")

// visit brings one gateway a step nearer to its desired state.
type visit struct {
	*world
	fleet    *hub.Fleet
	log      *slog.Logger
	turn     *semaphore.Weighted
	gateway  hub.Gateway
	mayBegin bool // it is this gateway's turn to be sent a change

	site  site
	saved []byte // the site as it is stored
	held  []int  // the roll-outs in which this visit has taken a place
}

func (v *visit) run(ctx context.Context) error {
	// The entry is read first, so that an answer which is older than another hub's write is never stored.
	var err error
	v.site, _, err = hub.Read[site](ctx, v.fleet, siteOf, v.gateway.Name)
	if err != nil {
		return err
	}
	if v.isBehind(&v.site) {
		return errOvertaken
	}
	v.saved, _ = json.Marshal(v.site)
	if v.site.ID == "" {
		v.site.ID = rand.Text()[:13]
	}
	var trouble error
	if v.gateway.Online {
		trouble = v.work(ctx)
	} else {
		v.noteSilence()
	}
	if err := v.save(ctx); err != nil {
		return err
	}
	return errors.Join(trouble, v.countVerdicts(ctx))
}

func (v *visit) save(ctx context.Context) error {
	if now, _ := json.Marshal(v.site); bytes.Equal(now, v.saved) {
		return nil
	}
	err := hub.Update(ctx, v.fleet, siteOf, v.gateway.Name, func(stored *site) error {
		if stored.Revision != v.site.Revision {
			return errOvertaken
		}
		*stored = v.site
		stored.Revision++
		return nil
	})
	if err != nil {
		return err
	}
	v.site.Revision++
	v.saved, _ = json.Marshal(v.site)
	return nil
}

func (v *visit) work(ctx context.Context) error {
	s := &v.site
	if err := s.ask(ctx, v.fleet, v.gateway); err != nil {
		return err
	}
	v.noteConfigSinceBackup()
	for _, a := range aspects {
		if !s.part(a).Attempt.underWay() {
			v.noteLateRollback(a)
			s.part(a).Overwrite = s.part(a).Overwrite && (s.drifted(a) || s.isBusy())
		} else if err := v.follow(ctx, a); err != nil {
			return err
		}
	}
	for !s.hasAttemptUnderWay() && !s.Software.Attempt.uncounted() && !s.Config.Attempt.uncounted() {
		next := v.next(v.gateway, s)
		if next.action == nothing {
			break
		}
		p := s.part(next.aspect)
		switch {
		case next.action == record:
			p.Attempt = nil
			p.push(next.change)
		case next.action == forget && p.Attempt != nil:
			p.Attempt = nil
		case next.action == forget:
			p.pop()
		case v.mayBegin || next.rollout.holds(s.ID):
			return v.begin(ctx, next)
		default:
			return nil
		}
	}
	return nil
}

// ask brings the facts up to date.
func (s *site) ask(ctx context.Context, fleet *hub.Fleet, g hub.Gateway) error {
	var facts command.Versions
	err := call(ctx, fleet, g.Name, rand.Text(), "versions", nil, &facts)
	tooOld := codeOf(err) == command.UnknownMethod
	if err != nil && !tooOld {
		return err
	}
	s.Facts = facts
	s.TooOld = tooOld
	s.Fingerprint = fingerprintOf(g)
	if tooOld {
		s.Facts.Version = g.Version
	}
	return nil
}

func (v *visit) begin(ctx context.Context, next step) error {
	a := &attempt{change: next.change, Undo: next.action == sendUndo}
	a.ID = next.rollout.attemptPrefix(&v.site) + rand.Text()[:13]
	if next.aspect == config && !a.Undo {
		a.After = a.ID
	}
	return v.send(ctx, next.aspect, a)
}

// changeRollout takes turns with the other visits, whose writes would otherwise keep overtaking each other.
func (v *visit) changeRollout(ctx context.Context, id int, change func(*rollout) error) error {
	if err := v.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer v.turn.Release(1)
	return changeRollout(ctx, v.fleet, id, change)
}

// enter takes or confirms a place in a running roll-out. It is the one gate before any change is sent.
func (v *visit) enter(ctx context.Context, id int) (entered bool, _ error) {
	if err := v.save(ctx); err != nil {
		return false, err
	}
	err := v.changeRollout(ctx, id, func(r *rollout) error {
		if r.holds(v.site.ID) {
			entered = r.Mode == running
			return hub.ErrUnchanged
		}
		entered = r.enter(v.site.ID, v.sizes[id])
		if !entered {
			return hub.ErrUnchanged
		}
		return nil
	})
	v.held = append(v.held, id)
	return entered && err == nil, err
}

// isOverdue reports whether an offline gateway has had the time to roll back by itself and to connect again.
func (w *world) isOverdue(g hub.Gateway, a *attempt) bool {
	if g.Online || !a.underWay() || a.Undo || a.Silent || w.rollout(a.Rollout) == nil {
		return false
	}
	limit := w.rollout(a.Rollout).Trial
	if limit == 0 {
		limit = trial.DefaultLimit
	}
	limit = 2*limit + 5*time.Minute
	return time.Since(a.SentAt) > limit && time.Since(g.Since) > limit
}

// noteSilence counts a gateway that stays away as failed, since the change may be what has cut it off.
func (v *visit) noteSilence() {
	for _, a := range aspects {
		if attempt := v.site.part(a).Attempt; v.isOverdue(v.gateway, attempt) {
			attempt.Silent = true
		}
	}
}

// countVerdicts tells the roll-outs of the verdicts that have been saved. Each part of it may be repeated.
func (v *visit) countVerdicts(ctx context.Context) error {
	for _, a := range aspects {
		attempt := v.site.part(a).Attempt
		if !attempt.uncounted() {
			continue
		}
		err := v.count(ctx, attempt.Rollout, func(r *rollout) error {
			r.fail(v.site.ID, v.sizes[r.ID])
			return nil
		})
		if err != nil {
			return err
		}
		attempt.Counted = true
		if err := v.save(ctx); err != nil {
			return err
		}
	}
	for _, r := range v.rollouts {
		if !v.mayHold(r) || v.needsPlace(v.gateway, &v.site, r) {
			continue
		}
		err := v.count(ctx, r.ID, func(r *rollout) error {
			if !r.holds(v.site.ID) {
				return hub.ErrUnchanged
			}
			r.leave(v.site.ID, v.site.hasPassed(r), v.sizes[r.ID])
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (v *visit) mayHold(r *rollout) bool {
	return r.holds(v.site.ID) || slices.Contains(v.held, r.ID)
}

// count changes a roll-out's progress, and tells the log and the audit if that halts it.
func (v *visit) count(ctx context.Context, id int, change func(*rollout) error) error {
	var reason string
	err := v.changeRollout(ctx, id, func(r *rollout) error {
		reason = ""
		was := r.Mode
		err := change(r)
		if r.Mode != was {
			reason = r.Reason
		}
		return err
	})
	if err != nil || reason == "" {
		return err
	}
	v.log.Warn("a roll-out has halted", "rollout", id, "reason", reason)
	halt := hub.Action{Operator: "hub", Command: "rollout halt", Target: fmt.Sprint(id), Detail: reason}
	return v.fleet.Audited(ctx, halt, func(context.Context) error { return nil })
}

// needsPlace reports whether the gateway is trying r, or is about to.
func (w *world) needsPlace(g hub.Gateway, s *site, r *rollout) bool {
	for _, a := range aspects {
		if attempt := s.part(a).Attempt; attempt.underWay() && attempt.Rollout == r.ID && !attempt.Undo {
			return !attempt.Silent
		}
	}
	next := w.next(g, s)
	return g.Online && next.action == send && next.rollout == r
}

// hasPassed reports whether the gateway runs all of r, and has tried some of it.
func (s *site) hasPassed(r *rollout) (tried bool) {
	for _, a := range aspects {
		last := s.part(a).last()
		if r.sets(a) && last.Rollout != r.ID {
			return false
		}
		tried = tried || r.sets(a) && last.Tried
	}
	return tried
}
