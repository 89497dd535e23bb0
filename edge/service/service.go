// Package service is the contract for what runs beside the pipeline, such as the status page.
//
// A Kind parses its section of the config into an immutable Spec, which opens into a Service.
// A reload leaves a service running unless its section has changed.
package service

import (
	"context"
	"log/slog"
	"time"

	"tidegate/buffer"
	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/edge/history"
	"tidegate/edge/status"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

// Kind is one sort of service.
type Kind struct {
	Key      string // of its section, at the top of the config
	Doc      string // one sentence, for the JSON Schema
	Settings any    // the struct that Parse decodes, for the JSON Schema
	// Parse records problems in n, and touches no network and no state. It is also
	// called if the section is left out. It returns nil if the service is off.
	Parse func(n conf.Node, site Site) Spec
}

// Site is the rest of the config, for checking the names that a section uses. A Spec must not
// keep it, since a service outlasts reloads that change it; at run time, ask the catalog.
type Site struct {
	Devices []catalog.Entry // with no Feed
	Uplinks []string
	Rules   *rules.Program
	// Spec returns the checked settings of a device, or nil.
	Spec func(device string) drivers.Spec
	// UserOfPort names a device that uses a serial port, or returns nothing.
	UserOfPort func(path string) string
}

// Spec is a service's checked settings.
type Spec interface {
	// Open does not wait, and does not fail. What goes wrong is for Service.Report
	// to tell and for Service.Run to try again. The service that it replaces has stopped.
	Open(Env) Service
}

// UsesFiles is a Spec whose service opens device nodes, which `doctor` then checks.
type UsesFiles interface {
	Files() []drivers.File
}

// Service is an open service. Only Run is required. The others may be called from any goroutine until Run's context ends.
type Service struct {
	// Run works until ctx ends, and releases all that Open took. A reload waits for it, so it must not wait for a reload.
	Run func(ctx context.Context)
	// Methods answers commands while the service runs. Each name must be in the table of methods.
	// A call that has begun may outlast Run.
	Methods map[string]command.Handler
	// Report adds the service's problems to a snapshot. It must not block, nor ask for a snapshot.
	Report func(*status.Snapshot)
	// Status returns the service's own part of a snapshot, which is shown under `services` by its key. It is bound as Report is.
	Status func() any
	// Buffered is given each batch that has entered the buffer, one call at a time, across reloads and up to the last
	// before a stop. It holds up the pipeline, so it must not block, nor use Env.Emit, Env.Buffer or Env.Snapshot.
	// It may keep the messages, which are read-only, but not the slice.
	Buffered func([]*message.Message)
	// History is what Env.History gives the other services. A call that has begun may outlast Run.
	History history.Reader
}

// Env is what the gateway lends to a service.
type Env struct {
	Log     *slog.Logger
	State   state.Dir    // the service's own, which may not exist yet
	Records *state.Store // for what changes often, and must outlast a crash
	Catalog *catalog.Catalog
	// Commands is the one command path, with its limits and audit. Caller is who the service is to it, and has no permissions.
	Commands *command.Service
	Caller   command.Caller
	// Snapshot describes the gateway now.
	Snapshot func() *status.Snapshot
	// Stuck returns an error if the pipeline has stopped moving.
	Stuck func() error
	// Buffer describes the backlog.
	Buffer func() buffer.Stats
	// Software is for the service that updates the gateway.
	Software Software
	// Emit buffers messages, which bypass the rules.
	Emit func([]*message.Message)
	// EmitAgain buffers copies of old messages for the uplinks alone. No service, tail or trial takes them for news.
	// It returns what it buffered for them, which is less if they take only a share.
	EmitAgain func([]*message.Message) []*message.Message
	// Delivered reports whether an uplink has got past a buffered message, and whether there is such an uplink.
	Delivered func(uplink string, m *message.Message) (delivered, exists bool)
	// Zone is the time zone of the running config.
	Zone func() *time.Location
	// OnTrial reports whether the config may yet be rolled back. Nothing should be deleted on its word until then.
	OnTrial func() bool
	// History returns the stored readings and events, or nil while `history` is off. Ask again for each use.
	History func() history.Reader
}

// Configured is a service that a config turns on.
type Configured struct {
	Key    string
	Spec   Spec
	Digest conf.Digest // of what needs the service reopened to change
}
