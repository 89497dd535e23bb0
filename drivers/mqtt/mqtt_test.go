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

func TestMessagesBecomeReadings(t *testing.T) {
	for name, c := range map[string]struct {
		settings, points, messages, want string
		rejects                          int64
	}{
		"any JSON":              {"topic: a", "", `a {"t":21.50,"air":{"ok":true},"big":9007199254740993,"n":null}|b {"t":1}`, "air.ok=true big=9007199254740993 n=! t=21.5", 0},
		"plain payloads":        {`topic: "a/{point}"`, "", "a/t +021.5\n|a/mode eco|a/on true|a/t nan|a/air {\"rh\":4}", `t=21.5|mode="eco"|on=true|t=!|air.rh=4`, 0},
		"damaged JSON":          {"topic: a", "", `a {"t":2|a {"t":1}{"t":2}|a |a {"t":3}`, "t=3", 2},
		"by name and path":      {"topic: a", `t: {}, v: {json: "p[0]", scale: 0.1}`, `a {"t":1,"p":[2301]}|a {"other":1}|a {"t":2,"p":["x"]}|a 5`, "t=1 v=230.1|t=2 v=!", 1},
		"a point alone":         {"topic: a", "t: {}", `a 5|a {"t":6}|a {"t":`, "t=5|t=6", 1},
		"own topics":            {"", "on: {topic: a, as: bool}, t: {topic: b, unit: C, as: number}, id: {topic: c, as: text}", "a OFF|b 21 C|b warm|c 007", `on=false|t=21|id="007"`, 1},
		"a unit means a number": {"", "t: {topic: a, unit: C}, v: {topic: b, json: v, unit: V}", `a 21.5|a unavailable|a {"t":2}|b {"v":"230"}|b {"v":"n/a"}`, "t=21.5|t=2|v=230", 2},
		"a point's level":       {`topic: "a/{point}"`, "t: {from: temperature}, rh: {}", "a/temperature 1|a/rh 2|a/other 3", "t=1|rh=2", 0},
		"text and binary":       {"", "b: {topic: a, field: 2}, n: {topic: b, type: int16}", "a 1,2|b \xff\xfe|b \x01", "b=2|n=-2", 1},
		"retained":              {"topic: a", "", "!a 1|a 2", "a=2", 0},
		"retained is taken":     {"topic: a, retained: true", "", "!a 1", "a=1", 0},
		"attributes":            {"topic: a", "t: {}, fw: {send: attribute}", `a {"t":1,"fw":"x"}|a {"t":2,"fw":"x"}|a {"fw":"y"}`, `attributes fw="x"|t=1|t=2|attributes fw="y"`, 0},
		"devices by topic": {`topic: "s/{device}", max_devices: 2`, "", `s/a {"t":1}|s/b 2|s/c 3|s/ 4|s/a 5`,
			"d/a online|d/a t=1|d/b online|d/b value=2|d/a value=5", 2},
		"devices by field": {"topic: a, root: data, device: id", "", `a {"data":[{"id":7,"t":1},{"t":2},{"id":"\u001b","t":3}]}|a {}`, "d/7 online|d/7 t=1", 3},
		"bare NaN": {"topic: a", "", `a {"b":79,"t":nan}|a {"b":78,"t":-Infinity,"s":"a \" nan"}|a [{"t":-nan(ind),"u":ovf}]|a {"t":nano}|a +INF`,
			`b=79 t=!|b=78 s="a \" nan" t=!|t=! u=!|a=!`, 1},
		"other ways to print no value": {"topic: a", "", `a {"b":1,"t":None}|a {"a":,"b":2,"s":"None:,","t": }|a {"b":3,"t":NULL}`,
			`b=1 t=!|a=! b=2 s="None:," t=!|b=3 t=!`, 0},
		"NaN in a declared point": {"topic: a", "b: {}, t: {unit: C}", `a {"b":1,"t":NaN}|a {"t":"inf"}`, "b=1 t=!|t=!", 0},
		"keys that cannot be used": {"topic: a", "", `a {"":1,"t":2}|a {"\u0007":1,"t":3}|a {"a":{"b":1},"a.b":2,"t":4}|a {"":{"t":5}}`,
			"t=2|t=3|a.b=! t=4", 4},
		"a cleared point":  {"", "t: {topic: a, json: value}, h: {topic: b}", `a {"value":1}|b 2|!a `, "t=1|h=2|t=!", 0},
		"a cleared object": {`topic: "s/{device}"`, "", `s/a {"t":1,"h":2}|s/b |s/a `, "d/a online|d/a h=2 t=1|d/a h=! t=!", 0},
		"a cleared will":   {"topic: a, availability: {topic: b}", "", "a 1|b |a ", "a=1|offline", 0},
		"lists":            {"topic: a", "", `a [{"t":1},{"t":2}]|a [1,2]`, "t=1|t=2|a=[1,2]", 0},
		"an item":          {"topic: a", `t: {json: "[1].t"}`, `a [{"t":1},{"t":2}]`, "t=2", 0},
		"a last will":      {`topic: "a/{point}", availability: {topic: a/lwt}`, "", "!a/lwt Online|a/t 1|a/lwt Offline|a/t 2", "t=1|offline|online|t=2", 0},
		"its own traffic":  {`topic: "+/{point}"`, "", "tidegate/x 1|$SYS/x 2|a/x 3", "x=3", 0},
	} {
		u := open(t, drivertest.Host(t), c.settings, c.points)
		for text := range strings.SplitSeq(c.messages, "|") {
			u.publish(text)
		}
		if got := strings.Join(u.Sent(), "|"); got != "online|"+c.want || u.Feed.Status().Rejects != c.rejects {
			t.Errorf("%s: got %s and %d rejects (%s), want online|%s and %d", name, got, u.Feed.Status().Rejects, u.Feed.Status().LastError, c.want, c.rejects)
		}
	}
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
	if got := slices.Concat(old.Sent(), next.Sent()); old.broker != next.broker || !slices.Equal(got, []string{"online", "old=1", "online", "new=2", "new=3"}) {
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
		if got := strings.Join(u.Sent(), "|"); got != "online|d/a online|d/a value=1|d/b online|d/b value=2|d/a offline|d/b offline" {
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
