package drivers

import (
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

// Asleep is the state of a device that does not answer, and is not expected to.
const Asleep State = "asleep"

// Sleep is how long a device may go unheard before that is a fault. It is 0 for one that never sleeps.
type Sleep time.Duration

const endlessSleep Sleep = math.MaxInt64

// UnmarshalConf takes a duration, or true for any length of time.
func (s *Sleep) UnmarshalConf(n conf.Node) {
	var text string
	if !n.Decode(&text) {
		return
	}
	sleeps, isBool := conf.ReadBool(text)
	switch {
	case !isBool:
		n.Decode((*time.Duration)(s))
	case sleeps:
		*s = endlessSleep
	default:
		*s = 0
	}
}

// linkFault is a failure on the gateway's side.
type linkFault struct{ error }

func (e linkFault) Unwrap() error { return e.error }

// LinkFault marks an error that a device's sleep does not explain, such as a missing port.
func LinkFault(err error) error { return linkFault{err} }

// sleepLimit is shared by a feed and its members.
type sleepLimit struct {
	longest time.Duration
	ended   atomic.Bool // the device has been closed
}

// sleepWatch is the sleep of one feed.
type sleepWatch struct {
	timer     *time.Timer // runs from the start of the sleep
	announced bool        // an event has told of this sleep
	overslept bool
}

// ExpectSleep makes failures count as sleep, which the device is in until it
// is first heard. Call it before the feed is used, and end once it no longer is.
func (f *Feed) ExpectSleep(s Sleep) (end func()) {
	if s == 0 {
		return func() {}
	}
	limit := &sleepLimit{longest: time.Duration(s)}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sleepLimit = limit
	f.status.State = Asleep
	f.watchSleep()
	return func() {
		limit.ended.Store(true)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.wake()
	}
}

// sleepsThrough puts the device to sleep if that explains err. The caller holds f.mu.
func (f *Feed) sleepsThrough(err error) bool {
	if f.sleepLimit == nil || f.sleep.overslept {
		return false
	}
	f.watchSleep()
	if _, ours := errors.AsType[linkFault](err); ours {
		return false
	}
	if f.status.State != Asleep || !f.sleep.announced {
		f.sleep.announced = true
		f.Log().Info("device is asleep", "reason", err)
		asleep := message.Field{Name: "asleep", Value: message.BoolValue(true)}
		f.enter(Asleep, message.Offline, message.TextField("reason", secret.Hide(err.Error())), asleep)
	}
	return true
}

// watchSleep sees to it that the device goes offline if it sleeps too long. The caller holds f.mu.
func (f *Feed) watchSleep() {
	limit := f.sleepLimit
	if f.sleep.timer != nil || Sleep(limit.longest) == endlessSleep {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(limit.longest, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.sleep.timer != timer || limit.ended.Load() {
			return
		}
		f.sleep.overslept = true
		reason := fmt.Sprintf("it has slept for longer than %v", limit.longest)
		if f.status.LastError != "" {
			reason += ": " + f.status.LastError
		}
		f.status.LastError = reason
		f.status.Err = hint.Reword(reason, f.status.Err)
		f.goOffline(reason)
	})
	f.sleep.timer = timer
}

// wake ends a sleep. The caller holds f.mu.
func (f *Feed) wake() {
	if f.sleep.timer != nil {
		f.sleep.timer.Stop()
	}
	f.sleep = sleepWatch{}
}
