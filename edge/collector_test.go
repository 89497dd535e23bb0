package edge

import (
	"runtime"
	"runtime/debug"
	"testing"
	"testing/synctest"
	"time"
)

var garbage []byte

func TestGarbageIsCollectedInALullAndOnlyWhenItIsDue(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		c := newCollector()
		// collections is how many are forced during messages that come a gap apart.
		collections := func(messages int, gap time.Duration) uint32 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range messages {
				c.worked(time.Now())
				time.Sleep(gap)
			}
			synctest.Wait()
			runtime.ReadMemStats(&after)
			return after.NumForcedGC - before.NumForcedGC
		}
		if n := collections(10, time.Second); n != 0 {
			t.Errorf("%d collections of a clean heap", n)
		}
		for !c.nearGoal() {
			garbage = make([]byte, 64<<10)
		}
		if n := collections(20, time.Millisecond); n != 0 {
			t.Errorf("%d collections within a round", n)
		}
		if n := collections(10, 10*time.Millisecond); n != 1 {
			t.Errorf("%d collections once there were lulls, want 1", n)
		}
	})
}
