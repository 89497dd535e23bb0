package page

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/history"
	"tidegate/edge/service"
	"tidegate/edge/status"
	"tidegate/internal/message"
)

// site returns a catalog of devices that have each given one reading.
func site(devices, points int) *catalog.Catalog {
	declared := make([]drivers.Point, points)
	values := make([]message.Value, points)
	for i := range declared {
		declared[i].Name = fmt.Sprint("r", i)
		values[i] = message.Float32Value(float32(i) / 7)
	}
	entries := make([]*catalog.Entry, devices)
	for i := range entries {
		feed := drivers.NewFeed(fmt.Sprint("d", i), message.Normal, func(*message.Message) {}, slog.New(slog.DiscardHandler))
		feed.Declare(declared)
		feed.Reading(feed.Message(drivers.Schema(declared), values))
		entries[i] = &catalog.Entry{Name: feed.Name(), Points: declared, Feed: feed}
	}
	c := &catalog.Catalog{}
	c.Set(entries)
	return c
}

func TestAPlotHasGapsWhereThereWasNoGoodValue(t *testing.T) {
	h := newRecent()
	devices := site(1, 1).Devices()
	feed := devices[0].Entry.Feed
	schema := message.NewSchema(message.Telemetry, "r0")
	sample := func(v message.Value) {
		feed.Reading(feed.Message(schema, []message.Value{v}))
		h.sample(devices)
	}
	sample(message.Float64Value(-math.MaxFloat64))
	sample(message.BadValue("x"))
	sample(message.IntValue(0))
	feed.Failed(errors.New("no answer"))
	h.sample(devices)
	sample(message.Float64Value(math.MaxFloat64))

	want := plot{Low: -math.MaxFloat64, High: math.MaxFloat64, Levels: strings.Repeat(" ", samples-5) + "A g /"}
	if got := *h.plots(feed.Latest(), 1)[0]; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	feed.Failed(errors.New("no answer"))
	for range samples {
		h.sample(devices)
	}
	if got := h.plots(devices[0].BeforeRules(), 1)[0]; got != nil {
		t.Errorf("old samples were kept: %+v", got)
	}
}

func TestHistoryStaysBoundedAndFollowsWhatIsLookedAt(t *testing.T) {
	h := newRecent()
	devices := site(200, 100).Devices()
	random := rand.New(rand.NewPCG(1, 2))
	h.sample(devices)
	if h.plots(devices[199].BeforeRules(), preview)[preview-1] == nil {
		t.Error("the last device has no plots before it is looked at")
	}
	for range 300 {
		opened := devices[random.IntN(len(devices))].BeforeRules()
		h.plots(opened, 100)
		if random.IntN(20) == 0 {
			devices = append(site(1, 100).Devices(), devices...) // as a reload does
		}
		h.sample(devices)
		held := 0
		for _, d := range h.devices {
			held += len(d.series)
		}
		if held > maxSeries || h.plots(opened, 100)[99] == nil {
			t.Fatalf("%d series are held, %d of them of the open device", held, len(h.devices[opened].series))
		}
	}
	h.sample(nil)
	if len(h.devices) > 0 {
		t.Error("the history of removed devices was kept")
	}
}

func BenchmarkPage(b *testing.B) {
	for _, n := range []int{200, 2000} {
		all := site(n, 100)
		devices := all.Devices()
		snapshot := &status.Snapshot{Devices: make([]status.Device, n)}
		s := &Server{recent: newRecent(), env: service.Env{Catalog: all, History: func() history.Reader { return nil }}}
		b.Run(fmt.Sprint("sample/", n, "devices"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				s.recent.sample(devices)
			}
		})
		b.Run(fmt.Sprint("view/", n, "devices"), func(b *testing.B) {
			r := httptest.NewRequest(http.MethodGet, "/view.json?open=d0&show=d1&show=d2&show=d3&show=d4&show=d5", nil)
			b.ReportAllocs()
			for b.Loop() {
				s.serveView(httptest.NewRecorder(), r, snapshot)
			}
		})
	}
}
