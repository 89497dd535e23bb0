// Package systemd is the daemon's side of systemd: notifications, the
// watchdog, journal levels and the memory limit. It all works without systemd too.
package systemd

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// patience is how many watchdog periods one piece of work may take. A poll on
// a crowded bus rightly takes minutes, while a frozen process should not.
const patience = 10

func notify(lines ...string) { _, _ = daemon.SdNotify(false, strings.Join(lines, "\n")) }

// Ready says that a start or a reload is over.
func Ready() { notify(daemon.SdNotifyReady) }

// Reloading says that the daemon is changing over, until Ready.
func Reloading() { notify(daemon.SdNotifyReloading, daemon.SdNotifyMonotonicUsec()) }

// Stopping says that the process is about to end.
func Stopping() { notify(daemon.SdNotifyStopping, "STATUS=Stopping") }

// Status sets the line that `systemctl status` shows to the first line of text.
func Status(text string) {
	line, _, _ := strings.Cut(text, "\n")
	notify("STATUS=" + line)
}

// Describe keeps the status line up to date until ctx ends, if systemd is there to show it.
func Describe(ctx context.Context, summary func() string) {
	if os.Getenv("NOTIFY_SOCKET") == "" {
		return
	}
	for pause := time.Second; ; pause = min(2*pause, 30*time.Second) {
		Status(summary())
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// Watch feeds the watchdog, if there is one, until ctx ends. It holds back
// while stuck finds work that has taken longer than the limit it is given.
func Watch(ctx context.Context, stuck func(limit time.Duration) error, log *slog.Logger) {
	if period, _ := daemon.SdWatchdogEnabled(false); period > 0 {
		watch(ctx, period, stuck, func() { notify(daemon.SdNotifyWatchdog) }, log)
	}
}

func watch(ctx context.Context, period time.Duration, stuck func(time.Duration) error, feed func(), log *slog.Logger) {
	ticker := time.NewTicker(period / 4)
	defer ticker.Stop()
	starving := false
	for {
		err := stuck(patience * period)
		if err == nil {
			feed()
		} else if !starving {
			log.Error("stuck, so the watchdog will restart the gateway", "cause", err)
		}
		starving = err != nil
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
