package edge

import (
	"context"
	"time"

	"tidegate/buffer"
	"tidegate/edge/command"
	"tidegate/internal/link"
)

// logSavePeriod is how often, at most, the log is written to the card while the daemon runs.
const logSavePeriod = 10 * time.Minute

// restart is a request to stop cleanly and start again.
type restart struct {
	reason      string
	holdOutputs bool // they keep their state, and do not go to their safe one
}

func (g *Gateway) askRestart(r restart) {
	select {
	case g.restart <- r:
	default:
	}
}

// restartMethod refuses a restart that would be the first to meet a bad local file.
func (g *Gateway) restartMethod(_ context.Context, call *command.Call) (any, error) {
	if err := g.checkRestart(); err != nil {
		return nil, err
	}
	call.Then = func() { g.askRestart(restart{reason: "a restart was asked for by " + call.Caller.Name}) }
	return struct {
		Restarting bool `json:"restarting"`
	}{true}, nil
}

// openLogs brings back the last lines of the run before this one.
func (g *Gateway) openLogs(path string) {
	memory, _ := buffer.MemoryDir(path) // openConfigs has warned of a failure
	g.lastRun = g.logs.Keep(g.state, memory, g.configs.runs.LastCrash())
	if g.lastRun.Reason != "" {
		g.log.Info("the last run has ended", "reason", g.lastRun.Reason)
	}
}

func (g *Gateway) saveLogs(ctx context.Context) {
	g.logs.Save()
	for link.Sleep(ctx, logSavePeriod) {
		g.logs.SaveIfTroubled()
	}
}

func (g *Gateway) checkRestart() error {
	g.configs.Lock()
	defer g.configs.Unlock()
	if g.configs.store.Fault() != nil {
		return nil
	}
	if _, err := g.configs.store.ReadFile(); err != nil {
		return invalidConfig(err)
	}
	return nil
}
