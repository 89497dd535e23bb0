package trial

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// startsUntilDying starts a daemon again and again, with between done after each start. It returns 0 if it is never given up.
func startsUntilDying(t *testing.T, between func(r *Runs, dir string)) (starts int, reason error) {
	dir := filepath.Join(t.TempDir(), "run")
	for starts = 1; starts < 20; starts++ {
		r := BeginRun(dir, "config")
		if r.Dying() != nil {
			return starts, r.Dying()
		}
		between(r, dir)
	}
	return 0, nil
}

func TestOnlyDeathsCountAgainstAChange(t *testing.T) {
	for name, c := range map[string]struct {
		between func(*Runs, string)
		starts  int
		reason  string
	}{
		"kills":      {func(*Runs, string) {}, maxDeaths + 1, "died 5 times"},
		"stops":      {between: func(r *Runs, _ string) { r.End() }},
		"power cuts": {between: func(_ *Runs, dir string) { _ = os.RemoveAll(dir) }},
		"changes":    {between: func(r *Runs, _ string) { r.Changed("config") }},
		"edits":      {between: func(r *Runs, _ string) { r.Changed("another config") }},
		"panics": {
			func(r *Runs, _ string) {
				_ = os.WriteFile(r.crashPath(), []byte("panic: boom\n\ngoroutine 1\n"), 0o600)
			},
			maxCrashes + 1, "the last time with: panic: boom",
		},
		"kills for lack of memory": {
			func(r *Runs, _ string) {
				r.record.OOMKills--
				r.save()
			},
			maxCrashes + 1, "out of memory",
		},
		"a death a day": {between: func(r *Runs, _ string) {
			for i := range r.record.Deaths {
				r.record.Deaths[i].At -= 24 * deathWindow.Milliseconds()
			}
			r.save()
		}},
	} {
		starts, reason := startsUntilDying(t, c.between)
		if starts != c.starts || reason != nil && !strings.Contains(reason.Error(), c.reason) {
			t.Errorf("%s: given up at start %d with %v, want %d with %q", name, starts, reason, c.starts, c.reason)
		}
	}
}
