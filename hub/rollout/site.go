package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/edge/command"
	"tidegate/hub"
)

// maxTaken is how many roll-outs a site remembers of each aspect. A gateway keeps fewer configs than that.
const maxTaken = 6

// aspect is one of the two things that a roll-out can set.
type aspect string

const (
	software aspect = "software"
	config   aspect = "config"
)

// aspects are in the order in which they are sent, since a config may need the new version.
var aspects = []aspect{software, config}

// site is a gateway's entry in the registry.
type site struct {
	ID       string `json:"id"` // outlasts a rename
	Revision int    `json:"revision"`

	// Facts is the gateway's last answer. It is out of date once the gateway's fingerprint differs from Fingerprint.
	Facts       command.Versions `json:"facts"`
	TooOld      bool             `json:"too_old,omitempty"` // it cannot give that answer
	Fingerprint string           `json:"cue"`

	Software part `json:"software,omitzero"`
	Config   part `json:"config,omitzero"`
}

// part is what roll-outs have done to one aspect of a site.
type part struct {
	Taken     []change `json:"taken,omitempty"` // oldest first
	Attempt   *attempt `json:"attempt,omitempty"`
	Overwrite bool     `json:"overwrite,omitempty"` // the operator has asked to end its drift
}

// change is a roll-out as one gateway gets it. A mark says what runs: it is a version, or a config's tag.
type change struct {
	Rollout int       `json:"rollout"`
	Before  string    `json:"before"` // the mark
	After   string    `json:"after"`
	Values  Variables `json:"values,omitempty"`
	Tried   bool      `json:"tried,omitempty"` // it has passed a trial, and was not what ran already
	// Found says that the gateway took it after a backup that has been restored, so its Values are not known.
	Found bool `json:"found,omitempty"`
}

// attempt is a change that is under way, or has failed.
type attempt struct {
	change
	ID      string    `json:"id"`
	Undo    bool      `json:"undo,omitempty"`
	SentAt  time.Time `json:"sent_at"`           // the latest time; it is written before the command is sent
	Arrived bool      `json:"arrived,omitempty"` // the gateway is known to have begun it
	PutOff  int       `json:"put_off,omitempty"` // times that it was answered without being run
	Lost    int       `json:"lost,omitempty"`    // times that its outcome was unknown
	Failure string    `json:"failure,omitempty"`
	Silent  bool      `json:"silent,omitempty"`  // the gateway has been away too long to wait for its verdict
	Counted bool      `json:"counted,omitempty"` // the roll-out knows of the failure or the silence
}

func (a *attempt) underWay() bool { return a != nil && a.Failure == "" }
func (a *attempt) failed() bool   { return a != nil && a.Failure != "" }

func (a *attempt) uncounted() bool {
	return a != nil && !a.Undo && !a.Counted && (a.failed() || a.Silent)
}

func (s *site) part(a aspect) *part {
	if a == software {
		return &s.Software
	}
	return &s.Config
}

// last is the latest change that the gateway took, or zero.
func (p *part) last() change {
	if len(p.Taken) == 0 {
		return change{}
	}
	return p.Taken[len(p.Taken)-1]
}

func (p *part) push(c change) {
	p.Taken = append(p.Taken, c)
	p.Taken = p.Taken[max(0, len(p.Taken)-maxTaken):]
	p.Overwrite = false
}

func (p *part) pop() { p.Taken = p.Taken[:max(0, len(p.Taken)-1)] }

// knows reports whether the roll-out is the last that the gateway took, or was sent.
func (p *part) knows(r *rollout) bool {
	return p.last().Rollout == r.ID || p.Attempt != nil && p.Attempt.Rollout == r.ID
}

func (s *site) mark(a aspect) string {
	if a == software {
		return plainVersion(s.Facts.Version)
	}
	return s.Facts.Tag
}

// plainVersion is a version as the names of releases have it.
func plainVersion(version string) string { return strings.TrimPrefix(version, "v") }

// drifted reports whether the gateway runs something other than what it last took.
func (s *site) drifted(a aspect) bool {
	p := s.part(a)
	return len(p.Taken) > 0 && !p.Attempt.underWay() && p.last().After != s.mark(a) && !s.isBusy()
}

func (s *site) driftReason(a aspect) string {
	switch {
	case a == software:
		return "it has been changed to version " + s.Facts.Version
	case s.Facts.Config == "local":
		return "it runs its local file, which has been edited"
	default:
		return "it has been sent another config"
	}
}

// isBusy reports whether the gateway is in the middle of a change, by whomever.
func (s *site) isBusy() bool {
	return s.Facts.Config == "trial" || s.Facts.Update != nil && s.Facts.Update.UnderWay
}

func (s *site) hasAttemptUnderWay() bool {
	return s.Software.Attempt.underWay() || s.Config.Attempt.underWay()
}

// refusal says why the gateway takes no changes of an aspect from the hub, or is empty.
func (s *site) refusal(a aspect) string {
	switch {
	case s.TooOld:
		return "its version is too old for roll-outs; upgrade its package"
	case s.Fingerprint == "":
		return "" // it has not been asked yet
	case a == config && !slices.Contains(s.Facts.Allow, command.Config):
		return "its local file does not give the hub `allow: [config]`"
	case a == software && !slices.Contains(s.Facts.Allow, command.Update):
		return "its local file does not give the hub `allow: [update]`"
	case a == software && s.Facts.Update == nil:
		return "its local file has no `update.keys`"
	}
	return ""
}

// retry forgets failures, and reports whether that leaves anything to do.
func (s *site) retry(overwrite bool) (changed bool) {
	for _, a := range aspects {
		p := s.part(a)
		if p.Attempt.failed() {
			p.Attempt = nil
			changed = true
		}
		if overwrite && s.drifted(a) {
			p.Overwrite = true
			changed = true
		}
	}
	return changed
}

// fingerprintOf changes whenever the gateway's answer to `versions` may have.
func fingerprintOf(g hub.Gateway) string {
	fingerprint := fmt.Sprint(g.Since.UnixNano(), " ", g.Version)
	if h := g.Health; h != nil {
		fingerprint += fmt.Sprint(" ", h.ConfigVersion, " ", h.ConfigOrigin, " ", h.Updating)
	}
	return fingerprint
}
