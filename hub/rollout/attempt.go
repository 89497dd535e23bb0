package rollout

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"tidegate/edge/command"
	gatewayconfig "tidegate/edge/config"
	"tidegate/edge/service/update/slots"
	"tidegate/hub"
	"tidegate/internal/message"
)

const (
	// maxLost is how often a command's outcome may be unknown before the command is taken to be the cause.
	maxLost = 5
	// lapse is the time after which a command that has not arrived never will.
	lapse = 2 * command.Deadline
)

// params are those of config.set, config.check, config.undo and update.install.
type params struct {
	YAML       string   `json:"yaml,omitempty"`
	Tag        string   `json:"tag,omitempty"`
	Of         string   `json:"of,omitempty"`
	Release    string   `json:"release,omitempty"`
	AllowOlder bool     `json:"allow_older,omitempty"`
	Trial      float64  `json:"trial_seconds,omitempty"`
	MayStop    []string `json:"may_stop,omitempty"`
}

// call runs a command. An error that came as its answer is a *command.Error. p and result may be nil.
func call(ctx context.Context, fleet *hub.Fleet, gateway, id, method string, p *params, result any) error {
	request := command.Request{ID: message.AppendString(nil, id), Method: method}
	if p != nil {
		request.Params, _ = json.Marshal(p)
	}
	data, _ := json.Marshal(request)
	answer, err := fleet.Call(ctx, gateway, data)
	if err != nil {
		return err
	}
	var response command.Response
	if err := json.Unmarshal(answer, &response); err != nil {
		return fmt.Errorf("cannot read the answer: %w", err)
	}
	return response.Decode(result)
}

func codeOf(err error) command.Code {
	if e, ok := errors.AsType[*command.Error](err); ok {
		return e.Code
	}
	return ""
}

// send writes the attempt down and then sends it, if its roll-out has a place for it. It may be repeated:
// a gateway tries a config once for each tag, and an update once for each id.
func (v *visit) send(ctx context.Context, aspect aspect, a *attempt) error {
	if !a.Undo {
		if entered, err := v.enter(ctx, a.Rollout); !entered {
			return err
		}
	}
	a.SentAt = time.Now().UTC()
	a.Silent = false
	a.Counted = false
	v.site.part(aspect).Attempt = a
	if err := v.save(ctx); err != nil {
		return err
	}
	method, p, err := v.commandFor(aspect, a)
	if err != nil {
		v.fail(aspect, err.Error())
		return nil
	}
	id := rand.Text()
	if aspect == software {
		id = fmt.Sprint(a.ID, ".", a.PutOff)
	}
	err = call(ctx, v.fleet, v.gateway.Name, id, method, &p, nil)
	switch codeOf(err) {
	case "":
		a.Arrived = err == nil
	case command.Busy, command.Expired, command.IDReused:
		a.PutOff++
	case command.OutcomeUnknown:
		a.Lost++
	default:
		v.fail(aspect, "it refused the change: "+err.Error())
		return nil
	}
	return err
}

func (v *visit) commandFor(aspect aspect, a *attempt) (method string, p params, err error) {
	r := v.rollout(a.Rollout)
	p = params{Trial: r.Trial.Seconds(), MayStop: r.MayStop}
	switch {
	case aspect == software:
		p.Release = releaseName(a.After, v.site.Facts.Platform)
		p.AllowOlder = r.AllowOlder || a.Undo
		return "update.install", p, nil
	case a.Undo:
		p.Tag = a.ID
		p.Of = a.Before
		p.MayStop = []string{"*"} // the earlier config may read none of the present devices
		return "config.undo", p, nil
	default:
		p.Tag = a.ID
		p.YAML, err = v.templates[r.Template].render(a.Values)
		return "config.set", p, err
	}
}

// follow reads the verdict on an attempt from the facts, or else sends it again.
func (v *visit) follow(ctx context.Context, aspect aspect) error {
	a := v.site.part(aspect).Attempt
	if aspect == software {
		return v.followSoftware(ctx, a)
	}
	tried := v.site.Facts.Tried
	switch {
	case tried.Tag != a.ID:
		return v.sendAgain(ctx, config, a)
	case tried.State == gatewayconfig.Accepted:
		v.pass(config, !tried.Same)
	case tried.State == gatewayconfig.RolledBack:
		v.fail(config, "it rolled back: "+tried.Reason)
	default:
		return v.await(ctx, a, "config.rollback")
	}
	return nil
}

func (v *visit) followSoftware(ctx context.Context, a *attempt) error {
	u := v.site.Facts.Update
	switch {
	case u == nil && time.Since(v.gateway.Since) < time.Minute:
		// It may have connected before its services have started.
	case u == nil:
		v.fail(software, "updates have been turned off there")
	case u.UnderWay:
		return v.await(ctx, a, "update.cancel")
	case v.site.mark(software) == a.After:
		v.pass(software, true)
	case !a.Arrived:
		return v.sendAgain(ctx, software, a)
	case u.State == slots.Accepted:
		v.fail(software, fmt.Sprintf("the release that is named %s holds version %s", a.After, u.Version))
	case u.State == slots.RolledBack:
		v.fail(software, "it rolled back: "+u.Reason)
	default:
		v.fail(software, "the update failed: "+cmp.Or(u.Reason, u.State))
	}
	return nil
}

// await lets a trial run, unless its roll-out has been undone.
func (v *visit) await(ctx context.Context, a *attempt, cancel string) error {
	a.Arrived = true
	if a.Undo || !v.isUndone(a.Rollout) {
		return nil
	}
	return call(ctx, v.fleet, v.gateway.Name, rand.Text(), cancel, nil, nil)
}

// sendAgain is for an attempt of which the gateway shows no sign.
func (v *visit) sendAgain(ctx context.Context, aspect aspect, a *attempt) error {
	s := &v.site
	target := v.target(v.gateway, s, aspect)
	wanted := s.mark(aspect) == a.Before && (a.Undo || target != nil && target.ID == a.Rollout)
	switch {
	case a.Lost >= maxLost:
		v.fail(aspect, "the gateway stopped or disconnected each time that it was sent the change")
	case wanted && !s.isBusy():
		return v.send(ctx, aspect, a)
	case !wanted && time.Since(a.SentAt) > lapse:
		s.part(aspect).Attempt = nil
	}
	return nil
}

func (v *visit) pass(aspect aspect, tried bool) {
	p := v.site.part(aspect)
	a := p.Attempt
	p.Attempt = nil
	if a.Undo {
		p.pop()
		return
	}
	a.Tried = tried
	p.push(a.change)
}

func (v *visit) fail(aspect aspect, reason string) {
	p := v.site.part(aspect)
	a := p.Attempt
	if aspect == config && !a.Undo {
		reason = v.templates[v.rollout(a.Rollout).Template].explain(a.Values, reason)
	}
	a.Failure = fmt.Sprintf("%.1000s", reason)
	p.Overwrite = false
	v.log.Warn("a gateway has not taken a roll-out", "gateway", v.gateway.Name, "rollout", a.Rollout, "reason", a.Failure)
}

// noteLateRollback finds a change that passed its trial, and that the gateway has given up since for its crashes.
func (v *visit) noteLateRollback(aspect aspect) {
	p := v.site.part(aspect)
	last := p.last()
	if !v.site.drifted(aspect) || last.Before == last.After {
		return
	}
	var reason string
	tried := v.site.Facts.Tried
	u := v.site.Facts.Update
	switch {
	case aspect == config && tried.Tag == last.After && tried.State == gatewayconfig.RolledBack:
		reason = tried.Reason
	case aspect == software && u != nil && plainVersion(u.Version) == last.After && u.State == slots.RolledBack:
		reason = u.Reason
	default:
		return
	}
	p.pop()
	p.Attempt = &attempt{change: last}
	v.fail(aspect, "it rolled back after its trial: "+reason)
}
