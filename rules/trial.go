package rules

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// trialOwner's records are the alarms that stood when a trial began.
const trialOwner = "rules.trial"

// trialKey has a record for as long as a trial lasts.
var trialKey = state.Key{Owner: "rules", Name: "trial"}

// alarmBeforeTrial is an alarm that a rollback would raise again.
type alarmBeforeTrial struct {
	activeAlarm
	digest string
}

func (a *alarmBeforeTrial) Fields(c *state.Codec) {
	c.Text(&a.digest)
	a.activeAlarm.Fields(c)
}

// alarmDigest sums up all that decides a device's alarms: its settings, and the nodes that see it.
func (p *Program) alarmDigest(device string) string {
	sum := sha256.New()
	declared, _ := p.Device(device)
	sum.Write(declared.Digest[:])
	place := p.place(device)
	for _, n := range p.nodes {
		if n.applied.has(place) {
			fmt.Fprintln(sum, n.identity)
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// BeginTrial is called before a config that may be rolled back is applied. Until the trial
// ends, even across restarts, nothing is forgotten for having left the config, and no alarm is cleared for it.
func (e *Engine) BeginTrial() {
	e.inTurn(func(w *worker) {
		if w.onTrial {
			return
		}
		w.onTrial = true
		w.saveNow(trialKey, &state.Value{})
		for _, a := range w.alarms.list() {
			w.saveNow(a.key(trialOwner), &alarmBeforeTrial{a, w.running.Load().alarmDigest(a.Device)})
		}
	})
}

// AcceptTrial ends a trial, if there is one, whose config stays.
func (e *Engine) AcceptTrial() { e.inTurn((*worker).endTrial) }

// RollBackTrial ends a trial, if there is one, once the config from before it runs again.
// Alarms that the trial's own settings cleared stand again. Totals go on from where
// they are, since what has been sent cannot be taken back.
func (e *Engine) RollBackTrial() {
	e.inTurn(func(w *worker) {
		for _, key := range w.host.Store.Keys(trialOwner) {
			var before alarmBeforeTrial
			if w.host.Store.Load(key, &before) {
				w.reinstate(before.Alarm)
			}
		}
		w.endTrial()
	})
}

func (w *worker) reinstate(before Alarm) {
	now, active := w.alarms.get(before.Device, before.Type)
	switch {
	case !active:
		w.announce(before, AlarmCreated, w.now)
	case now.Since != before.Since:
		before.Acknowledged = before.Acknowledged || now.Acknowledged
		w.announce(before, AlarmUpdated, w.now)
	}
}

func (w *worker) endTrial() {
	if !w.onTrial {
		return
	}
	w.onTrial = false
	w.saveNow(trialKey, nil)
	for _, key := range w.host.Store.Keys(trialOwner) {
		w.saveNow(key, nil)
	}
	w.forgetOrphans()
}

// trialChanges keeps an alarm's record from before a trial in step with the
// changes that the earlier config would have made too.
func (w *worker) trialChanges(a activeAlarm, change string) []message.Change {
	var before alarmBeforeTrial
	key := a.key(trialOwner)
	if !w.onTrial || !w.host.Store.Load(key, &before) {
		return nil
	}
	switch {
	case change == AlarmAcknowledged:
		before.Acknowledged = true
		return []message.Change{w.host.Store.Change(key, &before)}
	case change == AlarmCleared && before.digest == w.running.Load().alarmDigest(a.Device):
		return []message.Change{w.host.Store.Change(key, nil)}
	default:
		return nil
	}
}
