package catalog

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/nodes"
)

var quiet = slog.New(slog.DiscardHandler)

// newEntry returns a device that is polled each second, and whose messages go to push.
func newEntry(c *Catalog, name string, push func(*message.Message), points ...drivers.Point) *Entry {
	feed := drivers.NewFeed(name, message.Normal, push, quiet)
	feed.Declare(points)
	feed.OnChange(c.Notify)
	return &Entry{Name: name, Poll: time.Second, Points: points, Feed: feed}
}

func discard(*message.Message) {}

func report(feed *drivers.Feed, fields ...message.Field) {
	feed.Reading(message.NewEvent(message.Telemetry, feed.Name(), message.Normal, fields...))
}

// boiler returns a catalog of one device, whose readings pass through rules.
func boiler(t *testing.T, chains string) (*Catalog, *drivers.Feed) {
	doc := conf.Parse("rules.yaml", []byte(chains))
	site := rules.Site{Devices: []rules.Device{{Name: "boiler", Poll: time.Second, Points: []string{"temp", "mode"}}}}
	program := rules.Compile(doc.Root(), site, nodes.Kinds())
	if err := doc.Err(); err != nil {
		t.Fatal(err)
	}
	c := &Catalog{}
	engine := rules.New(program, rules.Host{Emit: func([]*message.Message) {}, Log: quiet, PointsChanged: c.Notify})
	t.Cleanup(engine.Close)
	c.UseRules(engine)
	push := func(m *message.Message) { engine.Process([]*message.Message{m}) }
	temp := drivers.Point{Name: "temp", Unit: "°C"}
	mode := drivers.Point{Name: "mode", Names: []string{"off", "on"}}
	e := newEntry(c, "boiler", push, temp, mode)
	c.Set([]*Entry{e})
	return c, e.Feed
}

func TestPointsAreTypedAndHaveValuesBeforeAndAfterTheRules(t *testing.T) {
	c, feed := boiler(t, "main: [{compute: {hot: temp > 50, temp: temp * 2}}]")
	report(feed, message.IntField("temp", 60))
	d, _ := c.Device("boiler")
	var got []string
	for _, p := range d.Points() {
		got = append(got, fmt.Sprintf("%s is a %s, computed: %v", p.Name, p.Kind, p.Computed))
	}
	want := []string{"temp is a number, computed: false", "mode is a enum, computed: false", "hot is a bool, computed: true"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if before := d.BeforeRules().Get("temp").Value; before.Float() != 60 {
		t.Errorf("before the rules it is %v", before)
	}
	if after := d.AfterRules().Get("temp").Value; after.Float() != 120 {
		t.Errorf("after the rules it is %v", after)
	}
}

func TestAValueIsNotFreshOnceItIsOldOrBadOrItsDeviceHasBeenAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, feed := boiler(t, "main: [{compute: {double: temp * 2}}]")
		expect := func(point string, maxAge time.Duration, want string) {
			t.Helper()
			v, err := c.Fresh("boiler", point, maxAge)
			got := v.String()
			if err != nil {
				got = err.Error()
			}
			if got != want || v.Good() != (err == nil) {
				t.Errorf("%s is %v, %v; want %s", point, v, err, want)
			}
		}
		expect("temp", 0, "there is no value yet")
		report(feed, message.IntField("temp", 60))
		time.Sleep(13 * time.Second)
		expect("temp", 0, "60")
		expect("double", 0, "120")
		time.Sleep(time.Second)
		expect("temp", 0, "the value is over 13s old")
		expect("double", 0, "the value is over 13s old")
		expect("double", time.Minute, "120")

		feed.Failed(errors.New("no answer"))
		time.Sleep(time.Second)
		feed.Heard()
		expect("temp", time.Minute, "the device is offline")
		expect("double", time.Minute, "the device is offline")
		report(feed, message.IntField("temp", 61))
		expect("temp", 0, "61")
		report(feed, message.Field{Name: "temp", Value: message.BadValue("open circuit")})
		expect("temp", 0, "open circuit")

		if _, err := c.Fresh("nobody", "temp", 0); !errors.Is(err, latest.ErrNoValue) {
			t.Errorf("an unknown device: got %v", err)
		}
	})
}

func TestDiscoveriesAreListedAndAnnounced(t *testing.T) {
	c := &Catalog{}
	rooms := newEntry(c, "rooms", discard)
	c.Set([]*Entry{rooms, newEntry(c, "rooms/own", discard)})
	expectChange := func(what string, want bool, do func()) {
		t.Helper()
		changed := c.Changed()
		do()
		got := false
		select {
		case <-changed:
			got = true
		default:
		}
		if got != want {
			t.Errorf("%s was announced: %v", what, got)
		}
	}
	var hall *drivers.Feed
	expectChange("a new device", true, func() { hall = rooms.Feed.Member("rooms/hall", quiet) })
	expectChange("a new point", true, func() { report(hall, message.IntField("temp", 1)) })
	expectChange("a new value", false, func() { report(hall, message.IntField("temp", 2)) })

	rooms.Feed.Member("rooms/own", quiet)
	want := []string{"rooms", "rooms/hall", "rooms/own"}
	if got := c.Names(); !slices.Equal(got, want) {
		t.Errorf("the devices are %q, want %q", got, want)
	}
	if d, _ := c.Device("rooms/own"); d.Discovered() {
		t.Error("a discovered device took the name of a declared one")
	}
	if d, _ := c.Device("rooms"); len(d.Points()) > 0 {
		t.Errorf("the entry has its members' points: %v", d.Points())
	}

	expectChange("a forgotten device", true, hall.Forget)
	if _, found := c.Device("rooms/hall"); found {
		t.Error("a forgotten device is still found")
	}
	expectChange("a reload", true, func() { c.Set(nil) })
}
