package httpdevice

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAReadingWaitsOnlyBrieflyForOtherPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r round
		held := func() time.Duration {
			began := time.Now()
			r.beginPoll()
			r.endPoll()
			return time.Since(began)
		}
		if got := held(); got != 0 {
			t.Errorf("with no other device it waited %v", got)
		}
		r.beginPoll()
		if got := held(); got != longestHold {
			t.Errorf("beside a device that hangs it waited %v", got)
		}
		time.AfterFunc(time.Millisecond, r.endPoll)
		if got := held(); got != time.Millisecond {
			t.Errorf("beside a quick device it waited %v", got)
		}
	})
}
