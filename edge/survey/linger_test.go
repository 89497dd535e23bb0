package survey

import (
	"testing"

	"tidegate/edge/status"
)

func TestOnlyABacklogThatWillNotBeSentFillsTheBuffer(t *testing.T) {
	for name, c := range map[string]struct {
		uplink status.Uplink
		oldest status.Seconds
		want   bool
	}{
		"within its linger": {status.Uplink{State: status.Connected, Linger: 20}, 19, false},
		"past its linger":   {status.Uplink{State: status.Connected, Linger: 20}, 60, true},
		"down":              {status.Uplink{State: status.Down, Linger: 20}, 5, true},
		"refused":           {status.Uplink{State: status.Connected, Refusing: true}, 5, true},
		"catching up":       {status.Uplink{State: status.Connected, Drain: &status.Drain{Left: 9}}, 3600, false},
	} {
		if got := fillsBuffer(c.uplink, c.oldest); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
