package modbusserver

import (
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
)

func TestAPointGoesStaleByItsOwnPoll(t *testing.T) {
	usual := &point{pointConfig: &pointConfig{name: "power"}}
	slow := &point{pointConfig: &pointConfig{name: "energy"}}
	s := &source{points: []*point{usual, slow}}
	s.match(&catalog.Entry{Poll: time.Second, Points: []drivers.Point{{Name: "power"}, {Name: "energy", Period: time.Minute}}})
	if usual.staleAt != 13*time.Second || slow.staleAt != 190*time.Second {
		t.Errorf("they go stale at %v and %v", usual.staleAt, slow.staleAt)
	}
}
