package service

import (
	"context"
	"net/http"

	"tidegate/edge/service/update/release"
	"tidegate/edge/service/update/slots"
	"tidegate/edge/trial"
	"tidegate/edge/uplink"
	"tidegate/internal/link"
)

// Software is what the gateway lends to the service that replaces its program.
type Software interface {
	// Process is how this program was started.
	Process() *slots.Process
	// LastDeath says why the run before this one died. It is empty if the last that started up also stopped cleanly.
	LastDeath() string
	// ConfigSum changes with the local file, and with what the cloud has put over it.
	ConfigSum() string
	// ConfigPath is the local file, and Keys reads `update.keys` from it as it is now.
	ConfigPath() string
	Keys() (release.Keys, error)
	// Receive sets the handler for a release that the command line sends, or with nil takes it away.
	Receive(http.HandlerFunc)

	// Link returns the named uplink, or the first if there is no such one.
	Link(name string) Link

	// HoldConfig refuses changes to the config until ReleaseConfig, or says why the config is in no state for an update.
	HoldConfig() error
	ReleaseConfig()
	// BeginTrial describes the site, and keeps the rules' state from being forgotten until AcceptTrial.
	BeginTrial(trial.Terms) trial.Baseline
	// Watch begins to watch the site in the version that is on trial.
	Watch(trial.Terms, trial.Baseline) (look func() trial.Site)
	AcceptTrial()
	// ChangeOver stops the gateway with its outputs held, and starts the launcher.
	ChangeOver(reason string)
}

// Link is an uplink as a download uses it. It is good until the next reload.
type Link struct {
	Meter    *link.Meter
	Releases uplink.ReleaseReader // nil if its server holds none
	// Yield waits, for a few seconds at most, while urgent messages are on their way.
	Yield func(context.Context)
	// Allowed returns why so many bytes must not be downloaded now, or nil.
	Allowed func(bytes int64) error
}
