package edge

import (
	"cmp"
	"context"
	"fmt"

	"tidegate/drivers/variables"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/trial"
)

// configTrial is a change that is running but not yet accepted.
type configTrial struct {
	candidate *config.Candidate
	terms     trial.Terms
	cancel    context.CancelFunc
}

// credentialParams are the parameters of credentials.set.
type credentialParams struct {
	Secrets    map[string]string `json:"secrets"`
	Files      map[string]string `json:"files"`
	Trial      *float64          `json:"trial_seconds"`
	MayStop    []string          `json:"may_stop"`
	NewAddress bool              `json:"new_address"`
}

var errOnTrial = command.Errorf(command.Busy,
	"another config is on trial; wait for its verdict, or end it with `config.rollback`")

func (g *Gateway) getConfig(context.Context, *command.Call) (any, error) {
	shown, err := g.config.Load().Show()
	if err != nil {
		return nil, command.Errorf(command.TooLarge, "the config cannot be sent: %v", err)
	}
	return struct {
		config.Shown
		Config string `json:"config"`
	}{shown, g.configOrigin()}, nil
}

// configParams are the parameters of config.set and config.check.
type configParams struct {
	YAML string `json:"yaml"`
	Tag  string `json:"tag"`
	// These are ignored, so that the answer of config.get can be sent back.
	Origin  string `json:"config"`
	Version string `json:"version"`
	credentialParams
}

func (p credentialParams) change(call *command.Call) config.Change {
	return config.Change{Secrets: p.Secrets, Files: p.Files, NewAddress: p.NewAddress, Uplink: call.Caller.Uplink}
}

func decodeConfigChange(call *command.Call) (config.Change, credentialParams, error) {
	var params configParams
	err := call.Decode(&params)
	if err == nil && params.YAML == "" {
		err = command.Errorf(command.InvalidConfig, "`yaml` is missing or empty")
	}
	change := params.change(call)
	change.YAML = &params.YAML
	change.Tag = params.Tag
	return change, params.credentialParams, err
}

func (g *Gateway) setConfig(_ context.Context, call *command.Call) (any, error) {
	change, params, err := decodeConfigChange(call)
	if err != nil {
		return nil, err
	}
	return g.tryChange(call, change, params, (*config.Store).Check)
}

// checkConfig answers with what config.get would give after a config.set, and changes nothing.
func (g *Gateway) checkConfig(_ context.Context, call *command.Call) (any, error) {
	change, _, err := decodeConfigChange(call)
	if err != nil {
		return nil, err
	}
	g.configs.Lock()
	defer g.configs.Unlock()
	candidate, err := g.configs.store.Check(change)
	if err != nil {
		return nil, invalidConfig(err)
	}
	text, err := candidate.Config.Redacted()
	return command.CheckedConfig{
		Changed:  !candidate.Same,
		YAML:     text,
		Warnings: g.reloaded(candidate.Config, false).Warnings,
	}, err
}

func (g *Gateway) undoConfig(_ context.Context, call *command.Call) (any, error) {
	var params struct {
		Of      string   `json:"of"`
		Tag     string   `json:"tag"`
		Trial   *float64 `json:"trial_seconds"`
		MayStop []string `json:"may_stop"`
	}
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	check := func(store *config.Store, change config.Change) (*config.Candidate, error) {
		return store.CheckUndo(params.Of, change)
	}
	change := config.Change{Uplink: call.Caller.Uplink, Tag: params.Tag}
	return g.tryChange(call, change, credentialParams{Trial: params.Trial, MayStop: params.MayStop}, check)
}

func (g *Gateway) setCredentials(_ context.Context, call *command.Call) (any, error) {
	var params credentialParams
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	if len(params.Secrets)+len(params.Files) == 0 {
		return nil, command.Errorf(command.BadRequest, "params need `secrets` or `files`")
	}
	return g.tryChange(call, params.change(call), params, (*config.Store).Check)
}

func (g *Gateway) requestCertificate(_ context.Context, call *command.Call) (any, error) {
	var params struct {
		KeyFile    string `json:"key_file"`
		CommonName string `json:"common_name"`
	}
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	g.configs.Lock()
	defer g.configs.Unlock()
	if g.configs.trial != nil {
		return nil, errOnTrial
	}
	request, err := g.configs.store.SigningRequest(params.KeyFile, cmp.Or(params.CommonName, g.config.Load().Name))
	return struct {
		CSR string `json:"csr"`
	}{request}, err
}

type changeCheck func(*config.Store, config.Change) (*config.Candidate, error)

// tryChange checks a change, and runs it on trial once the call has been answered.
func (g *Gateway) tryChange(call *command.Call, change config.Change, params credentialParams, check changeCheck) (any, error) {
	limit, err := trial.LimitOf(params.Trial, trial.DefaultLimit)
	if err != nil {
		return nil, command.Errorf(command.BadRequest, "%v", err)
	}
	terms := trial.Terms{Limit: limit, Uplink: call.Caller.Uplink, MayStop: params.MayStop}
	return g.planAndApply(call, func() (Reloaded, func(), error) {
		c := &g.configs
		if c.trial != nil {
			return Reloaded{}, nil, errOnTrial
		}
		if err := c.store.CheckTag(change.Tag); err != nil {
			return Reloaded{}, nil, err
		}
		candidate, err := check(c.store, change)
		if err != nil {
			return Reloaded{}, nil, invalidConfig(err)
		}
		result := func() Reloaded {
			r := g.reloaded(candidate.Config, !candidate.Same)
			r.Version = candidate.Config.Version()
			if candidate.Same {
				r.Version = g.config.Load().Version()
			}
			return r
		}
		if candidate.Same {
			err := c.store.AcceptSame(candidate)
			c.publishStatus()
			return result(), func() {}, err
		}
		if err := c.store.BeginTrialOf(candidate); err != nil {
			return Reloaded{}, nil, fmt.Errorf("cannot store the config: %w", err)
		}
		terms.Readdressed = candidate.Readdressed
		c.trial = &configTrial{candidate: candidate, terms: terms}
		c.publishStatus()
		return result(), func() { g.startTrial(call.Caller) }, nil
	})
}

func (g *Gateway) startTrial(caller command.Caller) {
	c := &g.configs
	t := c.trial
	ctx, cancel := context.WithCancel(context.Background())
	t.cancel = cancel
	w := g.watcher.Prepare(g.config.Load(), t.candidate.Config, t.terms)
	c.runs.Changed(c.fingerprint)
	g.rules.BeginTrial()
	g.beginVariablesTrial(t.candidate.Config)
	g.apply(t.candidate.Config, w)
	g.reportConfigState(config.OnTrial, "set by "+caller.Name)
	c.judging.Go(func() {
		verdict := trial.Judge(ctx, t.terms, w.Before, func() trial.Site { return g.watcher.Look(w) })
		c.Lock()
		defer c.Unlock()
		if ctx.Err() == nil {
			g.finishTrial(verdict)
		}
	})
}

// finishTrial accepts the change if verdict is nil and it can be stored, and otherwise goes back.
func (g *Gateway) finishTrial(verdict error) {
	c := &g.configs
	candidate := c.trial.candidate
	g.stopTrial()
	if verdict == nil {
		verdict = c.store.Accept(candidate)
	}
	if verdict != nil {
		c.store.EndTrial()
		c.store.NoteRollback(verdict)
		g.leaveTrial(c.store.Running())
		c.publishStatus()
		g.reportConfigState(config.RolledBack, verdict.Error())
		return
	}
	g.rules.AcceptTrial()
	variables.EndTrial(g.records)
	g.applyUplinks(candidate.Config, nil)
	c.publishStatus()
	g.reportConfigState(config.Accepted, "the devices and uplinks are working")
}

func (g *Gateway) rollBackMethod(_ context.Context, call *command.Call) (any, error) {
	return g.planAndApply(call, func() (Reloaded, func(), error) {
		c := &g.configs
		if c.trial == nil {
			return Reloaded{Config: g.configOrigin()}, func() {}, nil
		}
		result := Reloaded{Changed: true, Config: originLocal}
		if c.store.IsRemote() {
			result.Config = originRemote
		}
		return result, func() { g.finishTrial(fmt.Errorf("asked for by %s", call.Caller.Name)) }, nil
	})
}

// stopTrial ends the judging, and reports whether there was a trial.
func (g *Gateway) stopTrial() bool {
	t := g.configs.trial
	if t == nil {
		return false
	}
	t.cancel()
	g.configs.trial = nil
	g.watcher.End()
	return true
}
