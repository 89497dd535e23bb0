package drivers_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/internal/message"
)

func TestEveryRejectIsReportedAtABoundedRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		events := make(chan *message.Message, 1000)
		feed := drivers.NewFeed("d", message.Normal, func(m *message.Message) { events <- m },
			slog.New(slog.NewTextHandler(&log, nil)))
		const day = 24 * 3600
		for range day {
			feed.Reject(errors.New("bad checksum"))
			time.Sleep(time.Second)
		}
		feed.Flush()
		summaries := len(events)
		if lines := strings.Count(log.String(), "\n"); summaries < 90 || summaries > 101 || lines != summaries {
			t.Errorf("a day of rejects made %d events and %d lines of log", summaries, lines)
		}
		var reported int64
		for range summaries {
			m := <-events
			if m.Schema.Type != "rejected" || m.Device != "d" || m.Get("reason").Text() != "bad checksum" {
				t.Fatalf("got %s", m.AppendJSON(nil))
			}
			reported += m.Get("count").Int()
		}
		if status := feed.Status(); reported != day || status.Rejects != day || status.State != drivers.Starting {
			t.Errorf("%d of %d were reported, and the status is %+v", reported, day, status)
		}

		time.Sleep(2 * time.Hour)
		if len(events) != 0 {
			t.Fatal("there was a summary of nothing")
		}
		feed.Reject(errors.New("noise"))
		time.Sleep(2 * time.Second)
		if len(events) != 1 {
			t.Error("the first reject after a calm was not reported promptly")
		}
	})
}
