// Tidegate is an edge gateway daemon, and the command line that goes with it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"tidegate/edge/admin"
	"tidegate/edge/config"
	"tidegate/edge/service/update/slots"
	"tidegate/internal/conf"
	"tidegate/internal/inert"
	"tidegate/internal/manual"
	"tidegate/internal/secret"
	"tidegate/internal/systemd"
	"tidegate/internal/version"
)

// exitError gives an error an exit status other than 1. With no error in it, nothing is printed.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

// cli holds the flags that all commands share.
type cli struct {
	configPath string
	process    *slots.Process
}

// daemon returns a client for the daemon that the config file describes.
func (c *cli) daemon() (admin.Client, error) {
	located, err := config.Locate(c.configPath)
	if err != nil {
		return admin.Client{}, err
	}
	return admin.Client{StateDir: located.StateDir}, nil
}

func main() {
	systemd.LimitMemory() // before any config is read, so that one too large is refused
	process := launch(os.Args[1:])
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	root := newRoot(os.Args[1:], process)
	root.SetArgs(negativeNumbersLast(os.Args[1:]))
	err := root.ExecuteContext(ctx)
	if err == nil {
		return
	}
	exit, ok := errors.AsType[exitError](err)
	if !ok {
		exit = exitError{1, err}
	}
	text := inert.Lines(secret.Hide(err.Error()))
	if _, listed := errors.AsType[conf.Problems](err); listed {
		fmt.Fprintln(os.Stderr, text)
	} else if exit.err != nil {
		fmt.Fprintln(os.Stderr, "tidegate:", text)
	}
	os.Exit(exit.status)
}

// newRoot looks at args only to choose the flags of `scan`.
func newRoot(args []string, process *slots.Process) *cobra.Command {
	c := &cli{process: process}
	root := &cobra.Command{
		Use:          "tidegate",
		Short:        "An edge gateway that reads equipment, runs rules on site and delivers the data",
		Version:      version.Version,
		SilenceUsage: true, SilenceErrors: true,
	}
	root.PersistentFlags().StringVarP(&c.configPath, "config", "c", defaultConfigPath, "the config `file`")
	cobra.EnableCommandSorting = false
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	section("Set up:", c.initConfig(), c.check(), c.doctor(), c.provision(), c.registerMap(),
		parent("import", "Turn another product's files into Tidegate settings",
			withSunSpec(importRegisters()), importSunSpec(), importTBGateway(), importTBChains()),
		parent("rules", "Test and draw the rules", c.rulesTest(), c.rulesGraph()))
	section("Reach devices:", c.read(), c.write(), scanCommand(config.Drivers(), args), c.raw())
	section("Run:", c.run(), c.reload(), c.call(), c.totals(), c.update())
	section("Watch:", c.status(), c.tail(), c.traceRules(), c.listAlarms(), c.buffer(), c.history())
	root.AddCommand(schemaCommand(), manual.Command(manualEnd), versionCommand())
	root.AddCommand(c.updateHelpers()...)
	explainArguments(root)
	return root
}

// negativeNumbersLast lets `write boiler setpoint -5` work, by moving a negative
// number behind a `--` at the end.
func negativeNumbersLast(args []string) []string {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		_, err := strconv.ParseFloat(arg, 64)
		negative := err == nil && strings.HasPrefix(arg, "-")
		if negative && i > 0 && !strings.HasPrefix(args[i-1], "-") {
			return slices.Concat(args[:i], args[i+1:], []string{"--", arg})
		}
	}
	return args
}

// explainArguments shows how a command is used when it is given too many or too few arguments.
func explainArguments(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		explainArguments(child)
	}
	if check := cmd.Args; check != nil && !cmd.HasSubCommands() {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if check(cmd, args) == nil {
				return nil
			}
			if i := slices.IndexFunc(args, func(arg string) bool { return strings.HasSuffix(arg, ".yaml") }); i >= 0 {
				return fmt.Errorf("usage: %s\nA config is given with -c, as in -c %s", cmd.UseLine(), args[i])
			}
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
	}
}

// parent prints its help when it is run alone, and refuses a command that it does not have.
func parent(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run:   func(*cobra.Command, []string) { fmt.Println("tidegate", version.Version) },
	}
}
