package mqtt

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

func TestANewDeviceTakesThePlaceOfOneThatIsOfflineOrIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := open(t, drivertest.Host(t), `topic: "s/{device}", availability: {topic: "lwt/{device}"}, max_devices: 2`, "")
		u.publish("s/a 1")
		u.publish("s/b 2")
		u.publish("s/c 3")
		u.publish("lwt/b offline")
		u.publish("s/c 4")
		time.Sleep(2 * time.Hour)
		u.publish("s/c 5")
		u.publish("s/d 6")
		u.publish("s/a 7")
		want := "online|d/a online|d/a value=1|d/b online|d/b value=2|d/b offline|d/c online|d/c value=4|d/c value=5|" +
			"d/a offline|d/d online|d/d value=6"
		if got := strings.Join(u.Sent(), "|"); got != want || u.Feed.Status().Rejects != 2 {
			t.Errorf("got %s and %d rejects", got, u.Feed.Status().Rejects)
		}
	})
}

func TestWhatIsPastALimitIsCounted(t *testing.T) {
	u := open(t, drivertest.Host(t), "topic: a", "")
	var keys []string
	for i := range 1001 {
		keys = append(keys, fmt.Sprintf(`"k%d":%d`, i, i))
	}
	u.publish("a {" + strings.Join(keys, ",") + "}")
	got := len(u.Messages()[1].Values)
	if status := u.Feed.Status(); got != 1000 || !strings.Contains(status.RejectReason, "over 1000 values") {
		t.Errorf("got %d values, and %+v", got, status)
	}
	u.broker.deliver(mqttconn.Incoming{Topic: "a", Payload: []byte("1"), TooLarge: true, Ack: func() {}}, u.acks)
	if status := u.Feed.Status(); status.Rejects != 2 || !strings.Contains(status.RejectReason, "1024 KiB") {
		t.Errorf("got %+v", status)
	}
}

func TestLargeMessagesOnNewTopicsAreNotAllKept(t *testing.T) {
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for settings, points := range map[string]string{
		`topic: "cam/#"`:        "",
		`topic: "cam/{device}"`: "",
		`topic: "cam/+"`:        `id: {match: '^(\w)', as: text}`,
	} {
		host := drivertest.Host(t)
		feed := drivers.NewFeed("d", message.Normal, (*message.Message).Settle, host.Log)
		d := drivertest.Parse(t, Driver, entry(settings, points)).Open(host, feed).(*device)
		before := heap()
		for i := range 100 {
			picture := []byte(strings.Repeat("x", 300_000))
			d.broker.deliver(mqttconn.Incoming{Topic: fmt.Sprint("cam/", i), Payload: picture, Ack: func() {}}, &ackQueue{})
		}
		if grown := heap() - before; grown > 5<<20 || feed.Status().Readings < 100 {
			t.Errorf("%s: %d readings of 300 kB keep %d bytes", settings, feed.Status().Readings, grown)
		}
		d.Close()
	}
}

func TestSleepExplainsNeitherALostBrokerNorAnEvictedDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := open(t, drivertest.Host(t), `topic: "s/{device}", availability: {topic: "lwt/{device}"}, max_devices: 1`, "")
		defer u.Feed.ExpectSleep(drivers.Sleep(time.Hour))()
		u.publish("s/a 1")
		u.publish("lwt/a offline")
		u.publish("s/b 2")
		before := len(u.Sent())
		time.Sleep(2 * time.Hour)
		if later := u.Sent()[before:]; len(later) > 0 {
			t.Errorf("after the eviction came %q", later)
		}
		u.Device.Device.(*device).linked(errors.New("the broker has gone"))
		if state := u.Feed.Status().State; state != drivers.Offline {
			t.Errorf("with no broker it is %s", state)
		}
	})
}
