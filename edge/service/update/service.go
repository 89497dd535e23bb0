package update

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"tidegate/edge/command"
	"tidegate/edge/service"
	"tidegate/edge/service/update/release"
	"tidegate/edge/service/update/slots"
)

var (
	errBusy     = command.Errorf(command.Busy, "an update is under way; wait for its outcome, or end it with `update.cancel`")
	errReplaced = errors.New("another update was asked for")
	errRepeated = errors.New("the same update was asked for again")
)

// updater runs one task at a time: a download and its install, an install alone, or a trial.
type updater struct {
	*Spec
	env   service.Env
	host  service.Software
	dir   slots.Dir
	tasks chan func(context.Context) // to run, which takes them while it is idle

	record slots.Record // belongs to the task that is running

	mu             sync.Mutex
	status         Status
	cancel         context.CancelCauseFunc // ends the task that is running; nil if there is none
	fetching       *request                // what that task downloads, if anything
	asked          error                   // why that task must end, once update.cancel has said that it will
	pastCancelling bool                    // that task has passed the last moment at which it can be ended
	stopped        chan struct{}
}

// cancelled is the cause of a task's end when that was asked for. Any other cause leaves the job to be taken up again.
type cancelled struct{ error }

func cancellation(ctx context.Context) error {
	c, _ := errors.AsType[cancelled](context.Cause(ctx))
	return c.error
}

// Open implements service.Spec.
func (s *Spec) Open(env service.Env) service.Service {
	u := &updater{
		Spec:    s,
		env:     env,
		host:    env.Software,
		dir:     slots.Dir{Dir: env.State},
		tasks:   make(chan func(context.Context)),
		stopped: make(chan struct{}),
	}
	first := u.load()
	u.host.Receive(u.receive)
	return service.Service{
		Run:     func(ctx context.Context) { u.run(ctx, first) },
		Methods: map[string]command.Handler{"update.install": u.installMethod, "update.cancel": u.cancelMethod},
		Status:  func() any { return u.currentStatus() },
	}
}

// load reads the record, and returns the task that it calls for.
func (u *updater) load() func(context.Context) {
	var err error
	u.record, err = u.dir.Read()
	if err != nil {
		u.env.Log.Error("the record of updates cannot be read", "error", err)
	}
	j := &job{}
	stored := json.Unmarshal(u.record.Job, j) == nil
	if u.record.Trial != nil && u.host.Process().OnTrial() {
		u.status = Status{State: OnTrial, Version: u.record.Trial.Version}
		return func(ctx context.Context) { u.judge(ctx, j) }
	}
	if u.record.Trial != nil {
		u.record.GoBack("its trial could not be run")
	}
	u.status = statusOf(u.record.Outcome)
	switch {
	case stored && j.Before == nil && u.record.Outcome == nil:
		u.status = Status{State: Downloading}
		return func(ctx context.Context) { u.fetchAndInstall(ctx, j) }
	case u.record.Outcome != nil && !u.record.Outcome.Told:
		return func(context.Context) { u.tellOutcome(j) }
	default:
		return func(context.Context) { u.removeDownload() }
	}
}

func (u *updater) run(ctx context.Context, task func(context.Context)) {
	defer close(u.stopped)
	defer u.host.Receive(nil)
	for {
		running, cancel := context.WithCancelCause(ctx)
		u.setCancel(cancel)
		task(running)
		u.setCancel(nil)
		cancel(nil)
		select {
		case task = <-u.tasks:
		case <-ctx.Done():
			return
		}
	}
}

func (u *updater) setCancel(cancel context.CancelCauseFunc) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.cancel = cancel
	u.asked = nil
	u.pastCancelling = false
}

// endCancelling comes before a step that cannot be called off. It returns why the task must end instead, if it must.
// From then on update.cancel says that it has cancelled nothing.
func (u *updater) endCancelling() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.pastCancelling = u.asked == nil
	return u.asked
}

func (u *updater) setFetching(r *request) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.fetching = r
}

// submit has task run next. It takes the place of a download, which may be one that can never end.
// If that is a download of the same release as r, its job stays stored for task to take over.
func (u *updater) submit(ctx context.Context, r request, task func(context.Context)) error {
	u.mu.Lock()
	state := u.status.State
	if state == Downloading && u.cancel != nil {
		var cause error = cancelled{errReplaced}
		if u.fetching != nil && u.fetching.hasSameSource(r) {
			cause = errRepeated
		}
		u.cancel(cause)
	}
	u.mu.Unlock()
	if state == Checking || state == Starting || state == OnTrial {
		return errBusy
	}
	select {
	case u.tasks <- task:
		return nil
	case <-ctx.Done():
		return errBusy
	case <-u.stopped:
		return errBusy
	}
}

func (u *updater) installMethod(ctx context.Context, call *command.Call) (any, error) {
	var r request
	if err := call.Decode(&r); err != nil {
		return nil, err
	}
	j, err := u.newJob(r, call.Caller)
	if err != nil {
		return nil, err
	}
	if err := u.checkSource(j.Request); err != nil {
		return nil, err
	}
	stored := make(chan error, 1)
	err = u.submit(ctx, j.Request, func(ctx context.Context) {
		resumed := j.takeOver(u.record.Job)
		if !resumed {
			u.removeDownload()
		}
		u.record.Outcome = nil
		err := u.save(j)
		if err == nil {
			u.announce(j, Status{State: Downloading})
		}
		stored <- err
		if err == nil {
			u.fetchAndInstall(ctx, j)
		}
	})
	if err == nil {
		err = <-stored
	}
	return Status{State: Downloading}, err
}

func (u *updater) cancelMethod(_ context.Context, call *command.Call) (any, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	cancel := u.cancel
	underWay := cancel != nil && !u.status.HasEnded() && !u.pastCancelling
	if underWay {
		reason := fmt.Errorf("asked for by %s", call.Caller.Name)
		u.asked = reason
		call.Then = func() { cancel(cancelled{reason}) }
	}
	return struct {
		Cancelled bool `json:"cancelled"`
	}{underWay}, nil
}

// save writes the record, with j in it unless that is nil.
func (u *updater) save(j *job) error {
	u.record.Job = nil
	if j != nil {
		u.record.Job, _ = json.Marshal(j)
	}
	if err := u.dir.Write(u.record); err != nil {
		return fmt.Errorf("cannot store the update: %w", err)
	}
	return nil
}

// fail ends a job that has changed nothing.
func (u *updater) fail(j *job, err error) {
	u.record.Outcome = &slots.Outcome{State: slots.Failed, Reason: err.Error()}
	if errors.Is(err, errRunning) {
		u.record.Outcome = &slots.Outcome{State: slots.Accepted, Version: release.Own().Version, Reason: err.Error()}
	}
	u.tellOutcome(j)
}

// tellOutcome reports how a job ended, and forgets it.
func (u *updater) tellOutcome(j *job) {
	outcome := u.record.Outcome
	if outcome.Died {
		outcome.Reason += ": " + cmp.Or(u.host.LastDeath(), "it never finished starting")
	}
	u.removeDownload()
	u.announce(j, statusOf(outcome))
	outcome.Told = true
	if err := u.save(nil); err != nil {
		u.env.Log.Error("the outcome of the update may be reported again", "error", err)
	}
}

func (u *updater) removeDownload() {
	_ = os.Remove(u.dir.File(downloadFile))
	_ = os.Remove(u.dir.File(unpackedFile))
}
