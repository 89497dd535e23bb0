package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"tidegate/edge/admin"
	"tidegate/edge/command"
	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/internal/inert"
)

// The exit statuses of `status`, besides 0.
const (
	exitFault   = 1
	exitUnknown = 3 // as for an init script whose service is not running
)

func (c *cli) status() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [DEVICE...]",
		Short: "Show whether the running gateway works and, if not, why",
		Long: "Show whether the running gateway works and, if not, why. Name devices, or patterns such as 'meter-*', " +
			"to see their values.\n\n" +
			"The exit status is 0 if it works, 1 if it has a fault, and 3 if it could not be asked.",
	}
	asJSON := cmd.Flags().Bool("json", false, "print the snapshot as one line of JSON")
	watch := cmd.Flags().BoolP("watch", "w", false, "show it again every second, until interrupted")
	all := cmd.Flags().BoolP("all", "a", false, "list every device, however many there are")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		daemon, err := c.daemon()
		if err != nil {
			return exitError{exitUnknown, err}
		}
		view := statusView{
			daemon:   daemon,
			devices:  args,
			json:     *asJSON,
			all:      *all,
			terminal: term.IsTerminal(int(os.Stdout.Fd())),
		}
		if *watch {
			return view.watch(cmd.Context())
		}
		text, health, err := view.fetch(cmd.Context())
		if err == nil {
			_, err = os.Stdout.Write(text)
		}
		switch {
		case errors.Is(err, admin.ErrNotRunning):
			_, likelyCause := config.Load(c.configPath, config.GatewayOnly)
			return exitError{exitUnknown, errors.Join(err, likelyCause)}
		case err != nil:
			return exitError{exitUnknown, err}
		case health == status.Fault:
			return exitError{status: exitFault}
		}
		return nil
	}
	return cmd
}

type statusView struct {
	daemon              admin.Client
	devices             []string
	json, all, terminal bool
}

// fetch asks the daemon, and returns what to print.
func (v statusView) fetch(ctx context.Context) (text []byte, _ status.Level, _ error) {
	ctx, cancel := context.WithTimeout(ctx, command.Deadline)
	defer cancel()
	var raw json.RawMessage
	if err := v.daemon.Call(ctx, "status", status.Params{Values: v.devices}, &raw); errors.Is(err, context.DeadlineExceeded) {
		return nil, "", fmt.Errorf("the gateway is running but gave no answer in %v; its disk may have stalled", command.Deadline)
	} else if err != nil {
		return nil, "", err
	}
	var s status.Snapshot
	if err := json.Unmarshal(raw, &s); err != nil {
		return nil, "", err
	}
	if v.json {
		return append(inert.JSON(raw), '\n'), s.Health, nil
	}
	r := report{colour: v.terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", all: v.all}
	if len(v.devices) > 0 {
		r.values(&s)
	} else {
		r.overview(&s)
	}
	return r.Bytes(), s.Health, nil
}

// watch outlasts a restart of the daemon.
func (v statusView) watch(ctx context.Context) error {
	screen := v.terminal && !v.json
	if screen {
		fmt.Print("\x1b[?1049h\x1b[?25l") // the spare screen, with no cursor
		defer fmt.Print("\x1b[?25h\x1b[?1049l")
	}
	for tick := time.Tick(time.Second); ; {
		text, _, err := v.fetch(ctx)
		if _, refused := errors.AsType[*command.Error](err); refused {
			return exitError{exitUnknown, err}
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && screen:
			text = fitScreen([]byte(inert.Text(err.Error())))
		case err != nil:
			fmt.Fprintln(os.Stderr, "tidegate:", err)
		case screen:
			text = fitScreen(text)
		case !v.json:
			text = append(text, '\n')
		}
		if _, err := os.Stdout.Write(text); err != nil {
			return err
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil
		}
	}
}

// fitScreen returns what draws text over the screen without a flicker, cut so that its top stays in view.
func fitScreen(text []byte) []byte {
	width, height, err := term.GetSize(int(os.Stdout.Fd()))
	if err != nil || width == 0 || height == 0 {
		width = 80
		height = 24
	}
	screen := bytes.NewBufferString("\x1b[H")
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSuffix(line, "\n")
		height -= 1 + max(0, visibleWidth(line)-1)/width
		if height < 1 {
			screen.WriteString("…")
			break
		}
		screen.WriteString("\x1b[K" + line + "\n")
	}
	screen.WriteString("\x1b[J")
	return screen.Bytes()
}
