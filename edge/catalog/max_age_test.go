package catalog

import (
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
)

func TestAValueGoesStaleByItsPointsOwnPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Catalog{}
		entry := newEntry(c, "boiler", discard, drivers.Point{Name: "temp"}, drivers.Point{Name: "outside", Period: time.Minute})
		entry.Poll = time.Second
		c.Set([]*Entry{entry})
		report(entry.Feed, message.IntField("temp", 70), message.IntField("outside", 5))
		time.Sleep(3 * time.Minute)
		if _, err := c.Fresh("boiler", "temp", 0); err == nil {
			t.Error("the point with its device's poll is fresh after 3 minutes")
		}
		if _, err := c.Fresh("boiler", "outside", 0); err != nil {
			t.Errorf("the slow point after 3 minutes: %v", err)
		}
		time.Sleep(11 * time.Second)
		if _, err := c.Fresh("boiler", "outside", 0); err == nil {
			t.Error("the slow point is fresh after three of its polls and 11 s")
		}
	})
}
