// Package trial decides whether a change to a gateway may stay. It knows
// nothing of what was changed: it compares the site before with the site after.
//
// Judge watches the first minutes. Runs notices a daemon that keeps dying, at
// any time. Going back is the caller's work.
package trial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The time that a site has to show that it works.
const (
	DefaultLimit = 5 * time.Minute
	MaxLimit     = 24 * time.Hour
)

const (
	// shortest is how long a change must have run before it is accepted, unless the limit is under twice that.
	shortest   = 30 * time.Second
	lookPeriod = 250 * time.Millisecond
	// listed is how many failings a verdict names.
	listed = 5
)

// Terms is what the caller of a change asks of its trial.
type Terms struct {
	// Limit is the time allowed. A device that reports more seldom, or an uplink that lingers, gets longer.
	Limit time.Duration `json:"limit"`
	// Uplink is the one that the change came by, if any. It must work, whatever it did before.
	Uplink string `json:"uplink,omitempty"`
	// Readdressed lists the uplinks on which a command must arrive, since commands reach them in a new way.
	Readdressed []string `json:"readdressed,omitempty"`
	// MayStop holds names and patterns of the devices whose readings the change is meant to stop.
	MayStop []string `json:"may_stop,omitempty"`
}

// LimitOf returns the time that a caller's `trial_seconds` stands for, or usual if that is nil.
func LimitOf(seconds *float64, usual time.Duration) (time.Duration, error) {
	if seconds == nil {
		return usual, nil
	}
	if *seconds < 1 || *seconds > MaxLimit.Seconds() {
		return 0, fmt.Errorf("`trial_seconds` must be from 1 to %v", MaxLimit.Seconds())
	}
	return time.Duration(*seconds * float64(time.Second)), nil
}

// Site is the gateway as it is seen at one moment.
type Site struct {
	Devices []Device `json:"devices"`
	Uplinks []Uplink `json:"uplinks"`
	// Silenced says that readings came out of the rules before the change, and that none does since.
	Silenced bool `json:"-"`
}

// Device is a configured device. Before a change, only Name, Reporting and Interval count.
type Device struct {
	Name      string        `json:"name"`
	Reporting bool          `json:"reporting"` // it answers, and its last reading held a value
	Interval  time.Duration `json:"interval"`  // the usual time between its readings

	Untouched bool   `json:"-"` // the change left it running as it was
	Fresh     bool   `json:"-"` // it has given a reading since the change
	Asleep    bool   `json:"-"` // it does not answer, and is expected not to at times
	Blocked   bool   `json:"-"` // the rules stop its readings, which they let through before
	Problem   string `json:"-"` // why it fails; empty if it is only silent
}

// Uplink is a configured uplink. Before a change, only Name and Connected count.
type Uplink struct {
	Name      string `json:"name"`
	Connected bool   `json:"connected"` // and not refusing messages

	Untouched    bool          `json:"-"`
	Acknowledged bool          `json:"-"` // its server has taken a message since the change
	Commanded    bool          `json:"-"` // a command has come by it since the change
	Waiting      bool          `json:"-"` // readings wait for it, and it has delivered none since the change
	Refused      bool          `json:"-"` // a message has been set aside since the change, as one that a server will not take
	Starved      bool          `json:"-"` // the rules sent it readings before, and send it none since
	Linger       time.Duration `json:"-"` // how long it may hold readings back
	Problem      string        `json:"-"`
}

// Judge watches a site that has just been changed, by calling look. It returns
// nil once the change has proved itself, the reason if it has not in the time
// allowed, or ctx's error.
func Judge(ctx context.Context, terms Terms, before Site, look func() Site) error {
	j := newJudge(terms, before)
	began := time.Now()
	ticker := time.NewTicker(lookPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		elapsed := time.Since(began)
		failings := j.failings(look())
		if len(failings) == 0 && elapsed >= j.shortest {
			return nil
		}
		if err := overdue(failings, elapsed); err != nil {
			return err
		}
	}
}

// failing is something that the site has yet to show, and the time that it has for it.
type failing struct {
	text    string
	allowed time.Duration
}

func overdue(failings []failing, elapsed time.Duration) error {
	var texts []string
	for _, f := range failings {
		if elapsed >= f.allowed && !slices.Contains(texts, f.text) {
			texts = append(texts, f.text)
		}
	}
	if len(texts) == 0 {
		return nil
	}
	if more := len(texts) - listed; more > 0 {
		texts = append(texts[:listed], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(texts, "; "))
}
