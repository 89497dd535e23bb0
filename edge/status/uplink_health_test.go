package status

import "testing"

func TestConnectedUplinkIsHealthyOnlyWhileItDelivers(t *testing.T) {
	for _, c := range []struct {
		uplink Uplink
		want   Level
	}{
		{Uplink{Name: "working"}, OK},
		{Uplink{Name: "refused", Refusing: true}, Fault},
		{Uplink{Name: "unanswered", Unanswered: stalledAfter}, Fault},
		{Uplink{Name: "evicted by a clone", Flapping: true}, Warning},
	} {
		c.uplink.State = Connected
		s := Snapshot{Uplinks: []Uplink{c.uplink}}
		s.judgeUplinks()
		if got := s.Uplinks[0].Health; got != c.want || (len(s.Problems) == 0) != (c.want == OK) {
			t.Errorf("%s is %s with problems %v, want %s", c.uplink.Name, got, s.Problems, c.want)
		}
	}
}
