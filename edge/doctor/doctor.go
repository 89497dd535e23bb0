// Package doctor examines the machine that a gateway runs on, and says how to
// mend what it finds. It opens no port and logs in nowhere, so it is safe
// beside a running daemon.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"tidegate/edge/admin"
	"tidegate/edge/config"
	"tidegate/edge/status"
	"tidegate/internal/clock"
	"tidegate/internal/conf"
)

// Finding is the result of one check.
type Finding struct {
	Level   status.Level `json:"level"`
	Subject string       `json:"subject"`
	Text    string       `json:"text"`
	Fix     string       `json:"fix,omitempty"`
}

// Report is the findings, in the order of the checks.
type Report []Finding

// Has reports whether any finding is of that level.
func (r Report) Has(level status.Level) bool {
	return slices.ContainsFunc(r, func(f Finding) bool { return f.Level == level })
}

func (r *Report) add(level status.Level, subject, fix, format string, args ...any) {
	*r = append(*r, Finding{level, subject, fmt.Sprintf(format, args...), fix})
}

// Examine runs every check for the gateway that the config file describes.
func Examine(ctx context.Context, configPath string) (r Report) {
	c := r.config(configPath)
	r.clock(clock.Now(), os.DirFS("/"))
	if c == nil {
		return r
	}
	running, known := r.daemon(ctx, c.StateDir)
	who := accountFor(c.StateDir)
	r.disk(c, running, who)
	files, checks := needsOf(c.Devices)
	files = append(files, filesOfServices(c.Services)...)
	r.ports(files, machine{root: "/"}, who)
	r.driverChecks(ctx, checks)
	r.certificates(c.Uplinks, time.Now())
	switch {
	case running != nil:
		r.fromDaemon(running)
	case known:
		r.probeUplinks(ctx, c.Uplinks)
	}
	return r
}

// config returns the config in force, or as much of it as can be read.
func (r *Report) config(path string) *config.Config {
	local, err := config.Load(path, config.Whole)
	switch problems, listed := errors.AsType[conf.Problems](err); {
	case listed:
		for _, p := range problems {
			r.add(status.Fault, "config", "", "%v", p)
		}
		local, err = config.Load(path, config.DevicesOnly)
		if err != nil {
			local, _ = config.Locate(path)
		}
		return local
	case errors.Is(err, fs.ErrNotExist):
		r.add(status.Fault, "config", "Write one with `tidegate init`, or name it with -c.", "%s is not there", path)
		return nil
	case errors.Is(err, fs.ErrPermission):
		r.add(status.Fault, "config", "Run `sudo tidegate doctor`.", "no permission to read %s", path)
		return nil
	case err != nil:
		r.add(status.Fault, "config", "", "%v", err)
		return nil
	}
	inForce, isRemote := config.InForce(local)
	if !isRemote {
		r.add(status.OK, "config", "", "%s is valid", path)
	} else {
		r.add(status.OK, "config", "", "%s is valid, and a remote config stands in for it", path)
	}
	for _, w := range inForce.Warnings {
		r.add(status.Warning, "config", "", "%v", w)
	}
	return inForce
}

func (r *Report) clock(now clock.Stamp, root fs.FS) {
	when := now.Time().UTC().Format("2006-01-02 15:04 MST")
	if !now.Unsynced {
		r.add(status.OK, "clock", "", "it is %s", when)
		return
	}
	fix := "Run `sudo timedatectl set-ntp true`, and let UDP port 123 out."
	if found, _ := fs.Glob(root, "sys/class/rtc/*"); len(found) == 0 {
		fix += " With no real-time clock, this board needs the network after each power cut."
	}
	r.add(status.Warning, "clock", fix,
		"it says %s but is not synchronised, so timestamps may be wrong and certificates refused", when)
}

// daemon returns the running daemon's status. known says that it is clear whether one runs.
func (r *Report) daemon(ctx context.Context, stateDir string) (_ *status.Snapshot, known bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var s status.Snapshot
	switch err := (admin.Client{StateDir: stateDir}).Call(ctx, "status", nil, &s); {
	case err == nil:
		r.add(status.OK, "daemon", "", "%s has been running for %v as %s", s.Version, s.Uptime, s.Name)
		return &s, true
	case errors.Is(err, admin.ErrNotRunning):
		r.add(status.Warning, "daemon", "Run `sudo systemctl start tidegate`; `journalctl -u tidegate` says why it stopped.",
			"it is not running")
		return nil, true
	default:
		r.add(status.Fault, "daemon", "See `journalctl -u tidegate`.", "cannot ask it about its uplinks and devices: %v", err)
		return nil, false
	}
}

// fromDaemon reports the uplinks as the daemon sees them. A second connection to a server could end the daemon's.
func (r *Report) fromDaemon(s *status.Snapshot) {
	for _, u := range s.Uplinks {
		if u.State == status.Connected && !u.Refusing {
			r.add(status.OK, "uplink "+u.Name, "", "connected to %s, with %s waiting", u.URL, status.Count(u.Backlog, "message"))
		}
	}
	if s.Counts.Online+s.Counts.Asleep > 0 {
		r.add(status.OK, "devices", "", "%s", s.Counts.OfDevices())
	}
	for _, p := range s.Problems {
		if p != status.ClockUnset { // the clock has a check of its own
			r.add(p.Level, "gateway", p.Hint, "%s", p)
		}
	}
}
