package update

import (
	"cmp"
	"context"
	"errors"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/trial"
	"tidegate/internal/link"
)

// holdConfig waits out a config's trial, unless someone at the command line waits for the answer.
func (u *updater) holdConfig(ctx context.Context, j *job) error {
	for {
		err := u.host.HoldConfig()
		refusal, _ := errors.AsType[*command.Error](err)
		downloaded := j.Request.URL != "" || j.Request.Release != ""
		if refusal == nil || refusal.Code != command.Busy || !downloaded || !link.Sleep(ctx, time.Second) {
			return err
		}
	}
}

// judge runs in the version that is on trial. If the daemon stops before the verdict, the launcher goes back.
func (u *updater) judge(ctx context.Context, j *job) {
	process := u.host.Process()
	process.Alive()
	version := u.record.Trial.Version
	verdict := errors.New("the terms of its trial cannot be read")
	if j.Before != nil {
		look := u.host.Watch(j.Terms, *j.Before)
		u.announce(j, Status{State: OnTrial, Version: version})
		verdict = trial.Judge(ctx, j.Terms, j.Before.Site, func() trial.Site {
			if u.env.Stuck() == nil {
				process.Alive()
			}
			return look()
		})
	}
	if ctx.Err() != nil && cancellation(ctx) == nil {
		return
	}
	verdict = cmp.Or(cancellation(ctx), verdict)
	if verdict == nil {
		verdict = u.accept(j)
	}
	if verdict == nil {
		return
	}
	u.record.GoBack(verdict.Error())
	if err := u.save(j); err != nil {
		u.env.Log.Error("the reason for going back will be lost", "reason", verdict, "error", err)
	}
	u.host.ChangeOver("going back from version " + version)
}

// accept returns nil once the running version is the one that starts from here on.
func (u *updater) accept(j *job) error {
	if err := u.endCancelling(); err != nil {
		return err
	}
	onTrial := u.record
	u.record.Accept(u.host.ConfigSum())
	if err := u.save(j); err != nil {
		u.record = onTrial
		return err
	}
	u.host.Process().Accepted()
	u.host.AcceptTrial()
	u.host.ReleaseConfig()
	u.tellOutcome(j)
	return nil
}
