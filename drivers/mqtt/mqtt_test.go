package mqtt

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

func entry(settings, points string) string {
	return fmt.Sprintf(`{mqtt: {url: "mqtt://127.0.0.1:1", %s}, points: {%s}}`, settings, points)
}

// unconnected is a device whose broker is never dialled. Its messages come from publish.
type unconnected struct {
	*drivertest.Device
	broker *broker
	acks   *ackQueue
}

func open(t testing.TB, host *drivers.Host, settings, points string) unconnected {
	d := drivertest.Open(t, drivertest.Parse(t, Driver, entry(settings, points)), host)
	b := d.Device.(*device).broker
	b.start = func() {}
	return unconnected{d, b, &ackQueue{}}
}

// publish takes "topic payload", with a leading ! if it is retained.
func (u unconnected) publish(text string) {
	text, retained := strings.CutPrefix(text, "!")
	name, body, _ := strings.Cut(text, " ")
	u.broker.deliver(mqttconn.Incoming{Topic: name, Payload: []byte(body), Retained: retained, Ack: func() {}}, u.acks)
}

func TestAMessageIsAcknowledgedOnceAllItsReadingsHaveSettled(t *testing.T) {
	u := open(t, drivertest.Host(t), "topic: a", "")
	u.publish(`a [{"t":1},{"t":2}]`)
	for i, m := range u.Messages()[1:] {
		if len(u.acks.due) != 0 {
			t.Fatalf("it was acknowledged with %d readings settled", i)
		}
		m.Settle()
	}
	u.publish("a {damaged")
	u.publish("elsewhere 1")
	if len(u.acks.due) != 3 {
		t.Errorf("%d of 3 messages were acknowledged", len(u.acks.due))
	}
}

func TestAReloadHandsMessagesOverWithoutAGap(t *testing.T) {
	host := drivertest.Host(t)
	old := open(t, host, "topic: a", "old: {}")
	old.Start().Halt()
	old.publish("a 1")
	next := open(t, host, "topic: a", "new: {}")
	old.publish("a 2")
	old.Close()
	next.publish("a 3")
	if old.broker != next.broker {
		t.Error("the connection was not kept")
	}
	got := slices.Concat(old.Sent(), next.Sent())
	if !slices.Equal(got, []string{"online", "old=1", "online", "new=2", "new=3"}) {
		t.Errorf("got %q", got)
	}
}

func TestSilenceTakesEachDeviceOfflineOnceAndEndsItsValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := open(t, drivertest.Host(t), `topic: "{device}", offline_after: 1m`, "")
		u.Start()
		u.broker.set(&mqttconn.Conn{}, nil)
		u.publish("a 1")
		time.Sleep(40 * time.Second)
		u.publish("b 2")
		time.Sleep(40 * time.Second)
		if got := u.Now(); got != "d/b value=2" {
			t.Errorf("read %s", got)
		}
		time.Sleep(time.Hour)
		if got := u.Now(); !strings.Contains(got, "nothing was published") {
			t.Errorf("an hour later, read %s", got)
		}
		want := []string{"online", "d/a online", "d/a value=1", "d/b online", "d/b value=2", "d/a offline", "d/b offline"}
		if got := u.Sent(); !slices.Equal(got, want) {
			t.Error(got)
		}
	})
}

func TestAnOverdueWriteIsNotPublished(t *testing.T) {
	d := drivertest.Open(t, drivertest.Parse(t, Driver, entry("topic: a", "sp: {writable: true, publish: b}")), drivertest.Host(t))
	b := d.Device.(*device).broker
	b.start = func() {}
	b.set(&mqttconn.Conn{}, nil)
	d.RefusesOverdue("sp", message.IntValue(1))
}

func TestEveryWantedTopicMatchesExactlyOneSubscription(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	draw := func(levels ...string) (t topic) {
		for range 1 + random.IntN(3) {
			t = append(t, levels[random.IntN(len(levels))])
			if t.has("#") {
				break
			}
		}
		return t
	}
	for range 2000 {
		wanted := make([]topic, 1+random.IntN(4))
		for i := range wanted {
			wanted[i] = draw("a", "b", "$s", "a", "b", "+", "#")
		}
		name := draw("a", "b", "$s").String()
		matching := func(filters []topic) int {
			return len(slices.DeleteFunc(slices.Clone(filters), func(f topic) bool { return !mqttconn.Matches(f.String(), name) }))
		}
		if n := matching(cover(wanted)); n > 1 || n == 0 && matching(wanted) > 0 {
			t.Fatalf("%s matches %d of %v, the cover of %v", name, n, cover(wanted), wanted)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	drivertest.Refuses(t, Driver, map[string]string{
		entry("", ""):                     "needs a `topic`",
		entry("", "t: {}"):                "needs a `topic`",
		entry("topic: a/#/b", ""):         "whole level",
		entry(`topic: "a/x{device}"`, ""): "whole level",
		entry("topic: a", "t: {writable: true, publish: a/+}"):        "no wildcard",
		entry(`topic: "{device}"`, "t: {writable: true, publish: b}"): "cannot be written",
		entry(`topic: "{device}"`, "t: {}, u: {topic: b}"):            "needs a {device} level",
	})
}

func FuzzMessages(f *testing.F) {
	f.Add(`s/a [{"t":1,"ts":1700000000,"x":{"y":[1]}}]`)
	f.Add("s/\xff 1,2")
	host := &drivers.Host{Log: slog.New(slog.DiscardHandler)}
	f.Fuzz(func(t *testing.T, text string) {
		for _, points := range []string{"", "t: {}, y: {json: 'x.y[0]', scale: 0.1}, f: {field: 2}"} {
			u := open(t, host, `topic: "s/{device}", time: ts`, points)
			u.publish(text)
			for _, m := range u.Messages() {
				m.Settle()
				if new(message.Value).UnmarshalJSON(m.AppendJSON(nil)) != nil {
					t.Fatalf("sent %s", m.AppendJSON(nil))
				}
			}
			u.Close()
			if len(u.acks.due) != 1 {
				t.Fatalf("acknowledged %d times", len(u.acks.due))
			}
		}
	})
}

// BenchmarkDeliver takes messages of ten values for one of many devices.
func BenchmarkDeliver(b *testing.B) {
	body := []byte(`{"battery":97,"humidity":41.27,"linkquality":120,"pressure":1003.4,"temperature":21.53,"voltage":3005,"state":"ON","update":{"state":"idle","installed":40},"power":0}`)
	for _, devices := range []int{100, 1000} {
		for kind, pattern := range map[string]string{"exact": "site/%d", "wildcard": "site/%d/#"} {
			b.Run(fmt.Sprint(kind, "/", devices), func(b *testing.B) {
				host := drivertest.Host(b)
				acks := &ackQueue{}
				var d *device
				for i := range devices {
					s := drivertest.Parse(b, Driver, entry(fmt.Sprintf("topic: '"+pattern+"'", i), "")).(*spec)
					s.name = fmt.Sprint(i)
					d = s.Open(host, drivers.NewFeed(s.name, message.Normal, (*message.Message).Settle, host.Log)).(*device)
				}
				for b.Loop() {
					d.broker.deliver(mqttconn.Incoming{Topic: "site/7", Payload: body}, acks)
					acks.due = acks.due[:0]
				}
			})
		}
	}
}

func TestAWildcardThatCouldMergeDevicesIsWarnedOf(t *testing.T) {
	for topic, want := range map[string]int{"a/+": 1, "+/{device}": 1, "{device}/{device}": 0, "{device}/+": 0} {
		if _, doc := drivertest.Declare(Driver, entry(fmt.Sprintf("topic: %q", topic), "")); len(doc.Warnings()) != want {
			t.Errorf("%s: got %v", topic, doc.Warnings())
		}
	}
}
