// Package overview joins each gateway's connection, health and place in roll-outs.
// The command line, the metrics and the fleet page all read the same Fleet.
package overview

import (
	"context"
	"time"

	"tidegate/hub"
	"tidegate/hub/rollout"
)

// Status is a gateway's state in one word.
type Status string

// The statuses. Fault, Warning and OK are the verdict of a current report.
const (
	Fault     Status = "fault"
	Offline   Status = "offline"
	Warning   Status = "warning"
	Unknown   Status = "unknown" // online, with no current report
	NeverSeen Status = "never seen"
	OK        Status = "ok"
)

// Statuses lists them, those that most need attention first.
var Statuses = []Status{Fault, Offline, Warning, Unknown, NeverSeen, OK}

// Gateway is a hub.Gateway whose Health is nil unless it is current, so that no reader can take old health for present.
type Gateway struct {
	hub.Gateway
	Status     Status            `json:"status"`
	LastHealth *hub.Health       `json:"last_health,omitempty"` // a report that is out of date
	Rollout    *rollout.Standing `json:"rollout,omitempty"`     // nil if no roll-out has included it
}

// Drifted reports whether the gateway has left what a roll-out gave it.
func (g *Gateway) Drifted() bool { return g.Rollout != nil && g.Rollout.State == rollout.Drift }

// Fleet is the fleet at one moment.
type Fleet struct {
	Taken    time.Time // when the reading of it began
	Gateways []Gateway // by name
	Rollouts []rollout.Summary
	Waiting  int // gateways that wait for approval, and so are not among the others
}

// Read returns the gateways that the selection picks, or with none all of them.
func Read(ctx context.Context, fleet *hub.Fleet, selection hub.Selection) (*Fleet, error) {
	taken := time.Now()
	list, err := fleet.Gateways(ctx)
	if err != nil {
		return nil, err
	}
	rollouts, err := rollout.List(ctx, fleet, list)
	if err != nil {
		return nil, err
	}
	if !selection.IsZero() {
		list, err = selection.Pick(list)
		if err != nil {
			return nil, err
		}
	}
	f := Join(taken, list, rollouts)
	f.Waiting, err = fleet.CountWaiting(ctx)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Join is Read for what has been read already.
func Join(taken time.Time, list []hub.Gateway, rollouts rollout.Overview) *Fleet {
	f := &Fleet{Taken: taken, Gateways: make([]Gateway, len(list)), Rollouts: rollouts.Rollouts}
	for i, listed := range list {
		g := Gateway{Gateway: listed}
		if g.Health != nil && !g.Health.Current {
			g.LastHealth = g.Health
			g.Health = nil
		}
		g.Status = statusOf(g.Gateway)
		if standing, managed := rollouts.Sites[g.Name]; managed {
			g.Rollout = &standing
		}
		f.Gateways[i] = g
	}
	return f
}

func statusOf(g hub.Gateway) Status {
	switch {
	case g.Health != nil:
		return Status(g.Health.Verdict)
	case g.Online:
		return Unknown
	case g.Hub == "":
		return NeverSeen
	}
	return Offline
}
