package command

import (
	"context"

	"tidegate/edge/logring"
	"tidegate/internal/clock"
	"tidegate/internal/version"
)

func ping(_ context.Context, g *Parts, _ *Call) (any, error) {
	now := clock.Now()
	return struct {
		Name     string `json:"name"`
		Version  string `json:"version"`
		TS       int64  `json:"ts"`
		Unsynced bool   `json:"ts_unsynced,omitempty"`
	}{g.Name(), version.Version, now.Unix, now.Unsynced}, nil
}

func listDevices(_ context.Context, g *Parts, _ *Call) (any, error) { return Describe(g.Catalog), nil }

func recentLogs(_ context.Context, g *Parts, call *Call) (any, error) {
	params := struct {
		Lines    int  `json:"lines"`
		Previous bool `json:"previous"`
	}{Lines: 50}
	if err := call.Decode(&params); err != nil {
		return nil, err
	}
	if params.Lines < 1 || params.Lines > logring.MaxLines {
		return nil, Errorf(BadRequest, "`lines` must be from 1 to %d", logring.MaxLines)
	}
	if params.Previous {
		run := g.LastRun
		run.Lines = append([]string{}, run.Lines[max(0, len(run.Lines)-params.Lines):]...)
		return run, nil
	}
	return g.Logs.Last(params.Lines), nil
}
