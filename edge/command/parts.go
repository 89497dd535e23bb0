package command

import (
	"context"

	"tidegate/buffer"
	"tidegate/edge/catalog"
	"tidegate/edge/logring"
	"tidegate/edge/status"
	"tidegate/internal/state"
	"tidegate/rules"
)

// Parts is the running gateway, as the methods in the table see it.
type Parts struct {
	Catalog *catalog.Catalog
	Rules   *rules.Engine
	Buffer  *buffer.Buffer
	Records *state.Store
	Logs    *logring.Ring
	LastRun logring.Run
	// Name and Program are the gateway's name and rules in the config that is in force.
	Name     func() string
	Program  func() *rules.Program
	Snapshot func() *status.Snapshot
	// Write is Service.Write, with its limits and audit.
	Write func(context.Context, Caller, WriteParams) (Written, error)
}

// ServeParts adds each method that has a Run in the table, and those that rule chains answer.
func (s *Service) ServeParts(parts *Parts) {
	for _, m := range methods {
		if m.Run != nil {
			s.Handle(m.Name, func(ctx context.Context, call *Call) (any, error) { return m.Run(ctx, parts, call) })
		}
	}
	s.Other = parts.ruleMethod
}
