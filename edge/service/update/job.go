package update

import (
	"cmp"
	"encoding/json"
	"net/url"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/trial"
)

// Options are what every way of asking for an update can say.
type Options struct {
	AllowOlder bool     `json:"allow_older,omitempty"`
	Trial      *float64 `json:"trial_seconds,omitempty"`
	MayStop    []string `json:"may_stop,omitempty"`
}

// request is the parameters of update.install.
type request struct {
	URL     string `json:"url,omitempty"`
	Release string `json:"release,omitempty"` // the name of a file on an uplink's server
	Uplink  string `json:"uplink,omitempty"`  // that server, and whose budget pays; the caller's if left out
	Options
	// Package is set by a ThingsBoard uplink, which is to be told of each step.
	Package *assignment `json:"package,omitempty"`
}

// job is an update from its request to its outcome. It is stored, and the versions on both sides of the update read it.
type job struct {
	Request request     `json:"request"`
	Caller  string      `json:"caller"`
	Terms   trial.Terms `json:"terms"`

	// The download.
	Signature []byte `json:"signature,omitempty"`
	Looked    bool   `json:"looked,omitempty"` // for a signature beside the file
	Form      int    `json:"form,omitempty"`   // how many forms of the release have been given up
	Tag       string `json:"tag,omitempty"`    // of the file of which a part is on disk
	Size      int64  `json:"size,omitempty"`   // of that file, once it is known
	// Installs counts the installs that have begun and not ended, so that one that kills the daemon is given up.
	Installs int `json:"installs,omitempty"`

	Before *trial.Baseline `json:"before,omitempty"` // set once the release is in its slot
}

func (u *updater) newJob(r request, caller command.Caller) (*job, error) {
	limit, err := trial.LimitOf(r.Trial, u.trial)
	if err != nil {
		return nil, command.Errorf(command.BadRequest, "%v", err)
	}
	r.Uplink = cmp.Or(caller.Uplink, r.Uplink)
	terms := trial.Terms{Limit: limit, Uplink: caller.Uplink, MayStop: r.MayStop}
	return &job{Request: r, Caller: caller.Name, Terms: terms}, nil
}

// hasSameSource reports whether both fetch the same files. ThingsBoard is told of each package's end, so those never do.
func (r request) hasSameSource(other request) bool {
	return r.URL == other.URL && r.Release == other.Release && r.Uplink == other.Uplink && r.Package == nil && other.Package == nil
}

// takeOver goes on from a stored job's download if that is of the same release, and reports whether it is.
func (j *job) takeOver(stored json.RawMessage) bool {
	var earlier job
	if json.Unmarshal(stored, &earlier) != nil || earlier.Before != nil || !earlier.Request.hasSameSource(j.Request) {
		return false
	}
	earlier.Request = j.Request
	earlier.Caller = j.Caller
	earlier.Terms = j.Terms
	*j = earlier
	return true
}

// checkSource returns why a job's release cannot be fetched from where it says.
func (u *updater) checkSource(r request) error {
	if (r.URL == "") == (r.Release == "") {
		return command.Errorf(command.BadRequest, "params need either `url` or `release`")
	}
	if r.Release != "" {
		if u.host.Link(r.Uplink).Releases == nil {
			return command.Errorf(command.BadRequest, "`release` needs an uplink to a hub; name one with `uplink`, or give a `url`")
		}
		return nil
	}
	if parsed, err := url.Parse(r.URL); err != nil || parsed.Scheme != "https" || parsed.Host == "" {
		return command.Errorf(command.BadRequest, "`url` must start with https://")
	}
	return nil
}

// patience is how long the version on trial may give no sign of life.
func (j *job) patience() time.Duration { return min(max(j.Terms.Limit, 10*time.Second), 2*time.Minute) }
