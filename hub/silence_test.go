package hub

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAFrozenGatewayIsSoonOfflineAndALiveOneIsNotAsked(t *testing.T) {
	for name, test := range map[string]struct {
		period   time.Duration // between its messages
		upload   time.Duration // of a large message, after the last of them
		asks     int
		earliest time.Duration
		latest   time.Duration
	}{
		"reporting every second":  {time.Second, 0, 1, 20 * time.Second, 20 * time.Second},
		"reporting every 20 s":    {20 * time.Second, 0, 1, 49 * time.Second, 50 * time.Second},
		"sending only keepalives": {time.Minute, 0, 0, 70 * time.Second, 70 * time.Second},
		"frozen in a slow upload": {time.Second, 500 * time.Second, 1, 510 * time.Second, 520 * time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := silence{keepalive: time.Minute}
			for range 10 {
				s.listen()
				time.Sleep(test.period)
				s.hear()
			}
			s.listen()
			frozen := time.Now()
			asks := 0
			for {
				v := s.check(frozen.Add(min(time.Since(frozen), test.upload)))
				if v.ask {
					asks++
				}
				if v.offline || v.end {
					break
				}
				time.Sleep(v.next)
			}
			if took := time.Since(frozen); took < test.earliest || took > test.latest || asks != test.asks {
				t.Errorf("%s: offline after %v and %d pings", name, took, asks)
			}
		})
	}
}
