package trial

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/state"
)

// A daemon keeps dying if it dies this often within deathWindow.
const (
	maxCrashes  = 3 // by a panic, the watchdog or for lack of memory
	maxDeaths   = 5 // by those, or for no known reason, as when it is killed
	deathWindow = time.Hour
)

const runsDocument = "runs"

// Runs counts the deaths of a daemon since its last change. The count lies in a
// folder in memory, so a power cut clears it and is never taken for a death.
// If that folder cannot be written, nothing is counted.
type Runs struct {
	dir    state.Dir
	record runRecord
	dying  error
	crash  string
}

type runRecord struct {
	Subject  string  `json:"subject"`
	Running  bool    `json:"running"`
	OOMKills int64   `json:"oom_kills"` // the kernel's count when the run began
	Deaths   []death `json:"deaths,omitempty"`
}

type death struct {
	At    int64  `json:"at"`              // milliseconds since boot
	Cause string `json:"cause,omitempty"` // empty if it is not known
}

// BeginRun notes in dir that the daemon is starting. subject identifies what it
// is about to run; the deaths of anything else are forgotten.
func BeginRun(dir, subject string) *Runs {
	r := &Runs{dir: state.Dir(dir)}
	var last runRecord
	_ = r.dir.Load(runsDocument, &last)
	r.record = runRecord{Subject: subject, Running: true, OOMKills: oomKills()}
	if last.Running {
		r.crash = r.cause(last)
	}
	if last.Running && last.Subject == subject {
		now := clock.Now().Mono
		deaths := append(last.Deaths, death{At: now, Cause: r.crash})
		r.record.Deaths = slices.DeleteFunc(deaths, func(d death) bool { return now-d.At > deathWindow.Milliseconds() })
		r.dying = keepsDying(r.record.Deaths)
	}
	r.save()
	r.recordCrashes()
	return r
}

// Dying returns nil, or why what the daemon is about to run must be given up.
func (r *Runs) Dying() error { return r.dying }

// LastCrash is the cause of the death of the run before this one, or "" if there was none or it is not known.
func (r *Runs) LastCrash() string { return r.crash }

// KeepsCrashing reports whether crashes alone are reason enough for Dying. Other deaths may come from outside.
func (r *Runs) KeepsCrashing() bool { return len(crashesAmong(r.record.Deaths)) >= maxCrashes }

// Changed starts the count afresh, for a daemon that runs something else from here on.
func (r *Runs) Changed(subject string) {
	r.record.Subject = subject
	r.record.Deaths = nil
	r.save()
}

// End notes that the daemon is stopping in good order.
func (r *Runs) End() {
	_ = r.dir.Remove(runsDocument)
	_ = os.Remove(r.crashPath())
	_ = os.Remove(string(r.dir))
}

func (r *Runs) save() { _ = r.dir.Save(runsDocument, r.record) }

func (r *Runs) crashPath() string { return filepath.Join(string(r.dir), "crash") }

// recordCrashes has the runtime leave its last words for the next start.
func (r *Runs) recordCrashes() {
	if r.dir == "" {
		return
	}
	f, err := os.OpenFile(r.crashPath(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return
	}
	defer f.Close()
	_ = debug.SetCrashOutput(f, debug.CrashOptions{})
}

func (r *Runs) cause(last runRecord) string {
	report, _ := os.ReadFile(r.crashPath())
	firstLine, _, _ := bytes.Cut(bytes.TrimSpace(report), []byte("\n"))
	switch {
	case len(firstLine) > 0:
		return string(firstLine)
	case r.record.OOMKills > last.OOMKills:
		return "the kernel ran out of memory"
	default:
		return ""
	}
}

func crashesAmong(deaths []death) []death {
	return slices.DeleteFunc(slices.Clone(deaths), func(d death) bool { return d.Cause == "" })
}

func keepsDying(deaths []death) error {
	crashes := crashesAmong(deaths)
	switch {
	case len(crashes) >= maxCrashes:
		return fmt.Errorf("the gateway died %d times with it, the last time with: %s", len(deaths), crashes[len(crashes)-1].Cause)
	case len(deaths) >= maxDeaths:
		return fmt.Errorf("the gateway died %d times with it", len(deaths))
	default:
		return nil
	}
}

// oomKills is how many processes the kernel has killed for lack of memory, or 0 if it does not say.
func oomKills() int64 {
	text, _ := os.ReadFile("/proc/vmstat")
	for line := range strings.Lines(string(text)) {
		if number, ok := strings.CutPrefix(line, "oom_kill "); ok {
			count, _ := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
			return count
		}
	}
	return 0
}
