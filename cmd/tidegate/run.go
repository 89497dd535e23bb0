package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"tidegate/edge"
	"tidegate/edge/config"
	"tidegate/internal/conf"
	"tidegate/internal/secret"
	"tidegate/internal/systemd"
)

// exitBadConfig is EX_CONFIG, which tells a service manager that restarting cannot help.
const exitBadConfig = 78

func (c *cli) run() *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the gateway in the foreground",
		Args:  cobra.NoArgs,
		Long:  "Run the gateway in the foreground, logging to stderr. SIGTERM stops it cleanly and SIGHUP reloads the config.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := c.runGateway(cmd.Context())
			c.process.Started() // it has not died, whatever the error
			again := errors.Is(err, edge.ErrRestart)
			if c.process.OnTrial() {
				c.giveUpTrial(err)
				again = true
			}
			if again {
				if cmd.Context().Err() != nil {
					return nil // a signal to stop came during the restart
				}
				err = c.reexec()
			}
			return reported(err)
		},
	}
}

func (c *cli) runGateway(signalled context.Context) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, end := context.WithCancel(context.Background())
	defer end()
	context.AfterFunc(signalled, func() {
		systemd.Stopping()
		end()
	})
	log := slog.New(systemd.LogHandler())
	slog.SetDefault(slog.New(secret.LogHandler(log.Handler()))) // a library may quote what a server has sent
	limit := systemd.LimitMemory()
	if systemd.Journaled() {
		log.Info("memory", "soft_limit", conf.Size(limit))
	}
	if limit < conf.ScarceMemory {
		systemd.ReadProgramByPage()
	}
	g, err := edge.Open(c.configPath, log.Handler(), c.process)
	if err != nil {
		return explainStart(err)
	}
	// The watchdog is fed until Run returns, since a stop takes time too.
	running, stop := context.WithCancel(context.Background())
	var helpers sync.WaitGroup
	helpers.Go(func() { systemd.Watch(running, g.Stuck, log) })
	err = g.Run(ctx, func() {
		systemd.Ready()
		c.process.Started()
		helpers.Go(func() { systemd.Describe(ctx, g.Summary) })
		helpers.Go(func() { reloadOnHangup(ctx, g, hangups) })
	})
	end()
	stop()
	helpers.Wait()
	return err
}

func reloadOnHangup(ctx context.Context, g *edge.Gateway, hangups <-chan os.Signal) {
	for {
		select {
		case <-hangups:
			systemd.Reloading()
			_ = g.Reload(ctx)
			systemd.Ready()
		case <-ctx.Done():
			return
		}
	}
}

func explainStart(err error) error {
	if _, bad := errors.AsType[config.BadFileError](err); bad {
		return exitError{exitBadConfig, err}
	}
	if errors.Is(err, syscall.EROFS) && systemd.Journaled() {
		return fmt.Errorf("%w; the service may write only to /var/lib/tidegate, "+
			"unless `systemctl edit tidegate` adds the state_dir to ReadWritePaths=", err)
	}
	return err
}

// reported hands the reason for a failure to systemd, and returns what is left to print.
func reported(err error) error {
	if err == nil || !systemd.Journaled() {
		return err
	}
	systemd.Status(err.Error())
	log := slog.New(systemd.LogHandler())
	for line := range strings.SplitSeq(err.Error(), "\n") {
		log.Error(line)
	}
	exit, _ := errors.AsType[exitError](err)
	return exitError{status: cmp.Or(exit.status, 1)}
}

// giveUpTrial is for a version that has stopped before it was accepted. It must not exit with an error,
// since a service manager may take that as final.
func (c *cli) giveUpTrial(err error) {
	reason := "its trial was cut short by a stop or a restart"
	if err != nil && !errors.Is(err, edge.ErrRestart) {
		reason = "it failed: " + secret.Hide(err.Error())
	}
	launcher, _ := config.Launcher(c.configPath)
	c.process.GiveUp(launcher.StateDir, reason)
}

// reexec starts the packaged program afresh in this process, so that a restart needs no service manager.
func (c *cli) reexec() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	systemd.Reloading()
	signal.Ignore(syscall.SIGHUP) // or one would end the new program before it listens for them
	return syscall.Exec(cmp.Or(c.process.Launcher, program), os.Args, os.Environ())
}
