package systemd

import (
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"
)

func TestWatchdogOutlastsSlowWorkButNotAHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var fedAt atomic.Int64
		var done atomic.Bool
		stuck := func(limit time.Duration) error {
			if !done.Load() && time.Since(began) > limit {
				return errors.New("one poll")
			}
			return nil
		}
		var logged strings.Builder
		go watch(t.Context(), time.Minute, stuck, func() {
			fedAt.Store(int64(time.Since(began)))
		}, slog.New(journalHandler(&logged)))
		time.Sleep(time.Hour + time.Second)
		synctest.Wait()
		if got := time.Duration(fedAt.Load()); got != 10*time.Minute {
			t.Errorf("last fed after %v, want 10m", got)
		}
		if got := strings.Count(logged.String(), "one poll"); got != 1 {
			t.Errorf("the cause was logged %d times", got)
		}
		done.Store(true)
		time.Sleep(time.Minute)
		if time.Duration(fedAt.Load()) < time.Hour {
			t.Error("not fed once the work was done")
		}
	})
}

func TestJournalGetsOneLineAndPriorityPerRecord(t *testing.T) {
	var out strings.Builder
	log := slog.New(journalHandler(&out))
	log.Info("up", "device", "a\n<0>b")
	log.With("uplink", "cloud").Warn("down")
	log.Error("lost", "level", "INFO")
	want := "<6>msg=up device=\"a\\n<0>b\"\n<4>msg=down uplink=cloud\n<3>msg=lost level=INFO\n"
	if out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestCgroupLimit(t *testing.T) {
	const ram = 8 << 30
	for name, c := range map[string]struct {
		groups string
		files  map[string]string
		want   int64
	}{
		"the service's": {
			"0::/system.slice/t.service\n",
			map[string]string{"system.slice/t.service/memory.max": "268435456\n"},
			256 << 20,
		},
		"its slice's":   {"0::/a/b\n", map[string]string{"a/b/memory.max": "max\n", "a/memory.high": "1000\n"}, 1000},
		"a container's": {"0::/\n", map[string]string{"memory.max": "5368709120\n"}, 5 << 30},
		"version 1": {
			"5:cpu:/x\n4:memory:/a\n",
			map[string]string{
				"memory/a/memory.limit_in_bytes": "2000\n",
				"memory/memory.limit_in_bytes":   "9223372036854771712\n",
			},
			2000,
		},
		"no controller": {"0::/a\n", nil, ram},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for file, text := range c.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupLimit(root, ram); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
