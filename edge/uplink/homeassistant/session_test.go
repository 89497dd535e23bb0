package homeassistant

import (
	"log/slog"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/uplink"
	"tidegate/internal/message"
)

func TestAnEntityWaitsOnlyForAPointOfItsOwnEntry(t *testing.T) {
	entry := func(name, point string) *catalog.Entry {
		feed := drivers.NewFeed(name, message.Normal, func(*message.Message) {}, slog.New(slog.DiscardHandler))
		return &catalog.Entry{Name: name, Points: []drivers.Point{{Name: point}}, Feed: feed}
	}
	all := &catalog.Catalog{}
	all.Set([]*catalog.Entry{entry("hall", "temp"), entry("hall/pump", "speed")})
	s := session{Announcer: &Announcer{env: uplink.Env{Catalog: all}, began: time.Now()}}
	for o, want := range map[owner]bool{
		{Device: "hall/7", Point: "temp"}:     true,
		{Device: "hall/pump", Point: "speed"}: true,
		{Device: "hall/pump", Point: "temp"}:  false,
		{Device: "yard/7", Point: "temp"}:     false,
	} {
		if got := s.mayReturn(o); got != want {
			t.Errorf("%+v: got %t, want %t", o, got, want)
		}
	}
}
