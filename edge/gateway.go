// Package edge assembles the gateway: it starts, reloads and stops the
// drivers, queue, rules, buffer, uplinks and services.
package edge

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tidegate/buffer"
	"tidegate/drivers"
	"tidegate/edge/admin"
	"tidegate/edge/budget"
	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/console"
	"tidegate/edge/logring"
	"tidegate/edge/permissive"
	"tidegate/edge/queue"
	"tidegate/edge/selection"
	"tidegate/edge/service"
	"tidegate/edge/service/update/slots"
	"tidegate/edge/status"
	"tidegate/edge/survey"
	"tidegate/edge/trial/fallback"
	"tidegate/edge/trial/watch"
	"tidegate/internal/message"
	"tidegate/internal/secret"
	"tidegate/internal/state"
	"tidegate/internal/version"
	"tidegate/rules"
)

// ErrRestart is returned by Run after a clean stop that was asked for by the restart command, or by an update.
var ErrRestart = errors.New("restart requested")

// Gateway is the running daemon.
type Gateway struct {
	log     *slog.Logger
	logs    *logring.Ring
	state   state.Dir
	records *state.Store
	started time.Time
	restart chan restart
	lastRun logring.Run

	devices  *deviceSet
	catalog  catalog.Catalog
	queue    *queue.Queue
	rules    *rules.Engine
	buffer   *buffer.Buffer
	selector *selection.Selector
	budget   *budget.Budget
	uplinks  uplinkSet
	audits   command.Repeats
	services service.Set
	commands *command.Service
	gate     *permissive.Gate
	stopGate func()
	software software
	mux      *http.ServeMux // served on the admin socket

	surveyor *survey.Surveyor
	tails    status.Tails
	buffered atomic.Int64 // counts the messages that have entered the buffer

	config    atomic.Pointer[config.Config] // the one in force
	configs   configs
	watcher   watch.Watcher
	fallbacks fallback.Checker          // under the lock of configs
	pumpBegan atomic.Pointer[time.Time] // nil while the pump waits for work
}

// Open chooses a config for the local file at path, takes its state directory and
// opens the buffer. Nothing else starts before Run, which must follow.
func Open(path string, handler slog.Handler, process *slots.Process) (*Gateway, error) {
	g := &Gateway{logs: &logring.Ring{}, started: time.Now(), restart: make(chan restart, 1), mux: http.NewServeMux()}
	g.log = slog.New(secret.LogHandler(slog.NewMultiHandler(handler, slog.NewTextHandler(g.logs, nil))))
	g.openSoftware(process)
	if err := g.openConfigs(path); err != nil {
		return nil, err
	}
	c := g.config.Load()
	g.state = state.Dir(c.StateDir)
	g.openLogs(path)
	g.queue = queue.New(c.Queue)
	g.commands = command.NewService(c.StateDir, g.log)
	if dir, err := buffer.MemoryDir(filepath.Join(c.StateDir, "commands")); err == nil {
		g.commands.UseMemoryDir(dir)
	}
	if err := g.openBuffer(c); err != nil {
		err = fmt.Errorf("open the buffer: %w", err)
		g.logs.End(secret.Hide(err.Error()))
		return nil, errors.Join(err, g.configs.close())
	}
	if err := g.records.TakeOffline(g.state); err != nil {
		g.log.Error("cannot take over the values that were written while stopped", "error", err)
	}
	host := &drivers.Host{Log: g.log, State: g.state.Sub("devices"), Store: g.records, Home: c.StateDir}
	g.devices = newDeviceSet(host, &g.catalog, drivers.NewRounds(g.queue), g.push)
	g.openCommands()
	g.openGate()
	g.openRules(c)
	if !process.OnTrial() {
		g.rollBackState(c) // no other trial outlasts the process
	}
	g.openSurveyor()
	g.serveCommands()
	g.emit(console.TakeAudits(g.state, g.log))
	return g, nil
}

// Run runs the gateway until ctx ends, then stops it without losing a message.
// It calls ready once everything has started, which waits for no device and no network.
func (g *Gateway) Run(ctx context.Context, ready func()) error {
	c := g.config.Load()
	g.log.Info("starting", "version", version.Version, "name", c.Name, "devices", len(c.Devices), "uplinks", len(c.Uplinks))
	stopBuffer := start(g.buffer.Run)
	stopPump := start(g.pump)
	g.configs.Lock()
	g.warn(c)
	g.applyPermissives(c)
	startServices := g.changeServices(c)
	g.devices.apply(c.Devices)
	g.startUplinks(c)
	startServices()
	stopTrends := start(g.surveyor.Run)
	g.reportNotices()
	g.configs.Unlock()
	stopAdmin := start(admin.Server(string(g.state), g.mux, g.log))
	stopGuard := start(g.guardUplinks)
	stopBudget := start(g.budget.Run)
	stopSavingLogs := start(g.saveLogs)
	ready()

	var err error
	ending := restart{reason: "a signal asked it to stop"}
	select {
	case <-ctx.Done():
	case ending = <-g.restart:
		err = ErrRestart
	}

	// Each stage stops after all that feed it.
	g.log.Info("stopping", "reason", ending.reason)
	stopSavingLogs()
	g.stopChanges()
	stopGuard()
	stopAdmin()
	g.commands.Close()
	g.devices.halt()
	stopPump()
	g.rules.Close()
	g.stopGate()
	if ending.holdOutputs && ctx.Err() == nil {
		g.devices.host.BeginHandOver()
	}
	g.devices.apply(nil)
	g.audits.Flush()
	g.selector.Flush()
	g.stopUplinks()
	stopBudget()
	g.commands.Wait()
	g.drain()
	g.audits.Flush()
	g.selector.Close()
	g.services.Stop()
	stopTrends()
	stopBuffer()
	err = errors.Join(err, g.buffer.Close())
	g.logs.End(ending.reason)
	return errors.Join(err, g.configs.close())
}

// push queues a device's message for the rules.
func (g *Gateway) push(m *message.Message) {
	g.watcher.Entered(m)
	g.queue.Push(m)
}

// emit buffers messages that have left the rules or that bypass them. It may overwrite batch.
func (g *Gateway) emit(batch []*message.Message) {
	withCopies := g.selector.Append(batch)
	g.watcher.Left(withCopies)
	g.showBuffered(slices.DeleteFunc(batch, (*message.Message).IsCarrier))
}

// start runs work in a goroutine. stop ends its context and waits for it.
func start(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// showBuffered is called, from any goroutine, with messages that have just been buffered.
func (g *Gateway) showBuffered(batch []*message.Message) {
	g.buffered.Add(int64(len(batch)))
	g.tails.Send(batch)
	g.services.Buffered(batch)
}

func (g *Gateway) openBuffer(c *config.Config) (err error) {
	g.buffer, err = buffer.Open(c.StateDir, c.Buffer, c.UplinkNames(), g.log)
	if err != nil {
		return err
	}
	g.records = g.buffer.Records()
	g.buffer.Watch(g.showBuffered)
	g.budget = budget.Open(g.records, c.Budget, func(m *message.Message) { g.emit([]*message.Message{m}) })
	g.selector = selection.New(g.buffer.Append, g.records)
	g.selector.Configure(g.shares(c, nil), func() {})
	g.watcher.Catalog = &g.catalog
	g.watcher.Buffer = g.buffer
	g.watcher.Budget = g.budget
	g.watcher.Uplinks = g.uplinks.surveyed
	return nil
}
