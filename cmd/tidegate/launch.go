package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tidegate/buffer"
	"tidegate/edge/config"
	"tidegate/edge/service/update"
	"tidegate/edge/service/update/slots"
	"tidegate/internal/inert"
	"tidegate/internal/systemd"
	"tidegate/internal/version"
)

const defaultConfigPath = "/etc/tidegate/tidegate.yaml"

// launch replaces this process with the version that an update has installed, and returns if this program is the one to run.
// It comes before the command line is checked, since that version may have other commands and flags.
func launch(args []string) *slots.Process {
	process := slots.Inherit()
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	path := flags.StringP("config", "c", defaultConfigPath, "")
	help := flags.BoolP("help", "h", false, "")
	_ = flags.Parse(args)
	if process.Launcher != "" || slices.Contains([]string{slots.GuardCommand, update.CheckCommand}, flags.Arg(0)) {
		return process
	}
	launcher, found := config.Launcher(*path)
	if !found {
		return process
	}
	if flags.Arg(0) != "run" || *help {
		if err := launcher.Command(); err != nil {
			reason := inert.Text(err.Error())
			fmt.Fprintf(os.Stderr, "tidegate: this is the packaged version %s, since %s\n", version.Version, reason)
		}
		return process
	}
	signal.Ignore(syscall.SIGHUP) // until the daemon listens for them
	launcher.MemoryDir = func() (string, error) { return buffer.MemoryDir(*path) }
	if err := launcher.Daemon(); err != nil {
		slog.New(systemd.LogHandler()).Error("the packaged version runs, since no installed one can", "reason", err)
	}
	return process
}

// updateHelpers are the commands that one version runs in another. Installed gateways depend on their names.
func (c *cli) updateHelpers() []*cobra.Command {
	return []*cobra.Command{{
		Use:    update.CheckCommand,
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE:   func(*cobra.Command, []string) error { return config.CheckInForce(c.configPath) },
	}, {
		Use:    slots.GuardCommand + " STATE_DIR PATIENCE",
		Hidden: true,
		Args:   cobra.ExactArgs(2),
		RunE: func(_ *cobra.Command, args []string) error {
			patience, err := time.ParseDuration(args[1])
			if err != nil {
				return err
			}
			return slots.Guard(args[0], patience)
		},
	}}
}
