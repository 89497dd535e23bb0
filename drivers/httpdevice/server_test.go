package httpdevice

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAReadingWaitsOnlyBrieflyForTheOthersOnItsServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		held := func() time.Duration {
			began := time.Now()
			s.awaitOthers()
			return time.Since(began)
		}
		if got := held(); got != 0 {
			t.Errorf("with no other device it waited %v", got)
		}
		s.enter()
		if got := held(); got != longestHold {
			t.Errorf("behind a device that hangs it waited %v", got)
		}
		time.AfterFunc(time.Millisecond, s.leave)
		if got := held(); got != time.Millisecond {
			t.Errorf("behind a quick device it waited %v", got)
		}
	})
}
