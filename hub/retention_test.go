package hub

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidegate/internal/metrics"
)

// smallNATS is an operator's own server with 100 MiB. It has a stream as the first release made it, unless maxAge is negative.
func smallNATS(t *testing.T, maxAge time.Duration) *nats.Conn {
	t.Parallel()
	s := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true,
		JetStream: true, StoreDir: t.TempDir(), JetStreamMaxStore: 100 << 20,
	}))
	s.Start()
	t.Cleanup(s.WaitForShutdown)
	t.Cleanup(s.Shutdown)
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS did not start")
	}
	nc := must(nats.Connect(s.ClientURL()))
	t.Cleanup(nc.Close)
	if maxAge >= 0 {
		must(must(jetstream.New(nc)).CreateStream(t.Context(), jetstream.StreamConfig{
			Name:     DataStream,
			Subjects: []string{"tidegate.*.telemetry", "tidegate.*.events"},
			MaxAge:   maxAge,
			Discard:  jetstream.DiscardNew,
		}))
	}
	return nc
}

// checkRetention does what a hub does at its start, after bytes have been stored, and returns the retention and the log.
func checkRetention(t *testing.T, nc *nats.Conn, given time.Duration, stored int) (time.Duration, string) {
	fleet := must(CreateFleet(t.Context(), nc, Storage{Retention: given}))
	must(fleet.js.Publish(t.Context(), "tidegate.g.telemetry", make([]byte, stored)))
	var log bytes.Buffer
	r := Retention{Fleet: fleet, Log: slog.New(slog.NewTextHandler(&log, nil)), Given: given != 0}
	must(0, r.Check(t.Context()))
	if _, err := fleet.js.Stream(t.Context(), probeStream); err == nil {
		t.Error("the probe was left behind")
	}
	return must(fleet.dataInfo(t.Context())).Config.MaxAge, log.String()
}

func TestRetentionCoversAMonthUnlessItWasChosenOrWouldNotFit(t *testing.T) {
	// A megabyte in the first ten minutes comes to 5 GB in 35 days.
	const little, much = 100, 1e6
	for name, c := range map[string]struct {
		before, given, want time.Duration
		stored              int
		log                 string
	}{
		"a new stream":          {before: -1, want: 35 * day, stored: little},
		"the old default":       {before: 168 * time.Hour, want: 35 * day, stored: little, log: "lengthened the retention"},
		"a week that is given":  {before: 168 * time.Hour, given: 168 * time.Hour, want: 7 * day, stored: little},
		"one that was chosen":   {before: 48 * time.Hour, want: 2 * day, stored: little},
		"for ever":              {before: 0, want: 0, stored: little},
		"no room for a month":   {before: 168 * time.Hour, want: 7 * day, stored: much, log: "the retention stays at 7d"},
		"no room for a new one": {before: -1, want: 35 * day, stored: much, log: "retention=35d needed=\"4.7 GiB\""},
	} {
		t.Run(name, func(t *testing.T) {
			got, log := checkRetention(t, smallNATS(t, c.before), c.given, c.stored)
			if got != c.want || !strings.Contains(log, c.log) || c.log == "" && log != "" {
				t.Errorf("the retention is %v and the log %q, want %v and %q", got, log, c.want, c.log)
			}
		})
	}
}

func TestTheCheckOfANewStreamLeavesItsConfigToTheOperator(t *testing.T) {
	nc := smallNATS(t, -1)
	updates := must(nc.SubscribeSync("$JS.API.STREAM.UPDATE." + DataStream))
	checkRetention(t, nc, 0, 10)
	must(0, nc.Flush())
	if n, _, err := updates.Pending(); n != 0 || err != nil {
		t.Errorf("the config was written %d times: %v", n, err)
	}
}

func TestAWeekThatWasGivenOnceStays(t *testing.T) {
	nc := smallNATS(t, 168*time.Hour)
	checkRetention(t, nc, 168*time.Hour, 10)
	if got, log := checkRetention(t, nc, 0, 10); got != 168*time.Hour {
		t.Errorf("the retention became %v: %s", got, log)
	}
}

func TestASmallDiskIsReportedOnceWithWhatItHolds(t *testing.T) {
	s := newSite(t)
	must(s.js.Publish(t.Context(), "tidegate.g.telemetry", make([]byte, 1e6)))
	var log bytes.Buffer
	room := int64(1.45e9)
	r := Retention{Fleet: s.Fleet, Log: slog.New(slog.NewTextHandler(&log, nil)), Room: func(int64) int64 { return room }}
	fits := func() bool {
		must(0, r.Check(t.Context()))
		var page metrics.Page
		r.AddMetrics(&page)
		return strings.Contains(string(page.Bytes()), "\ntidegate_hub_retention_fits 1\n")
	}
	for range 2 {
		if fits() || strings.Count(log.String(), `room="1.4 GiB" enough_for=10.06d`) != 1 {
			t.Fatal(log.String())
		}
	}
	room = 6e9
	if !fits() || !strings.Contains(log.String(), "there is room for the records again") {
		t.Error(log.String())
	}
	if got := s.nats.Room(0); got <= 0 || got > s.nats.server.JetStreamConfig().MaxStore {
		t.Errorf("the embedded server has room for %d bytes", got)
	}
}
