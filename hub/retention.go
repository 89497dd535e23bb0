package hub

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"

	"tidegate/internal/link"
	"tidegate/internal/metrics"
)

const (
	day = 24 * time.Hour
	// DefaultRetention is how long a new stream keeps records: the longest month, and four days in which to export it.
	DefaultRetention = 35 * day
	// firstRetention is what the first release gave a stream unless it was told otherwise.
	firstRetention = 7 * day
	// settledKey, in the stream's metadata, says that its retention is not merely that release's default.
	settledKey  = "tidegate.retention"
	settledMark = "settled"
	// leastSample keeps the first burst of records from being taken for the usual rate.
	leastSample = 10 * time.Minute
	probeStream = "TIDEGATE_PROBE"
)

// Retention looks after the time for which records are kept, and says when they will not fit.
type Retention struct {
	Fleet *Fleet
	Log   *slog.Logger
	// Given is whether the operator has stated the retention.
	Given bool
	// Room returns the most that the stream can grow to from its present size. It is nil for a NATS of the operator's own.
	Room func(used int64) int64

	needed atomic.Int64
	short  atomic.Bool
	warned time.Time
}

// Run checks at once, and then less and less often, down to once an hour, until ctx ends.
func (r *Retention) Run(ctx context.Context) error {
	for wait := 5 * time.Second; ; wait = min(2*wait, time.Hour) {
		if err := r.Check(ctx); err != nil && ctx.Err() == nil && r.Fleet.nc.IsConnected() {
			r.Log.Warn("cannot tell whether the records will fit in NATS", "reason", err)
		}
		if !link.Sleep(ctx, wait) {
			return nil
		}
	}
}

// Check lengthens a retention that was the first release's default, if there is the room,
// and warns once a day while there is too little.
func (r *Retention) Check(ctx context.Context) error {
	info, err := r.Fleet.dataInfo(ctx)
	if err != nil {
		return err
	}
	rate, err := r.Fleet.storingRate(ctx, info)
	if err != nil {
		return err
	}
	settled := info.Config.Metadata[settledKey] != ""
	wanted := info.Config.MaxAge
	if !settled && !r.Given && wanted == firstRetention {
		wanted = DefaultRetention
	}
	// A stream that keeps records for ever has no size to reach, so it is held to the default.
	horizon := wanted
	if horizon == 0 {
		horizon = DefaultRetention + age(info)
	}
	needed := int64(min(rate*horizon.Seconds(), math.MaxInt64/2))
	room, fits, err := r.measure(ctx, info, needed)
	if err != nil {
		return err
	}
	r.needed.Store(needed)
	wasShort := r.short.Swap(!fits)
	if !fits && (!wasShort || time.Since(r.warned) > day) {
		r.warned = time.Now()
		r.warn(info, horizon, rate, room)
	} else if fits && wasShort {
		r.Log.Info("there is room for the records again", "needed", humanize.IBytes(uint64(needed)))
	}
	if settled || !fits && wanted != info.Config.MaxAge {
		return nil
	}
	return r.setForGood(ctx, info.Config.MaxAge, wanted)
}

// setForGood gives the stream its retention for good, unless someone has changed that since it was read.
func (r *Retention) setForGood(ctx context.Context, read, wanted time.Duration) error {
	info, err := r.Fleet.dataInfo(ctx)
	if err != nil || info.Config.MaxAge != read {
		return err
	}
	config := info.Config
	config.MaxAge = wanted
	if config.Metadata == nil {
		config.Metadata = map[string]string{}
	}
	config.Metadata[settledKey] = settledMark
	if _, err := r.Fleet.js.UpdateStream(ctx, config); err != nil {
		return err
	}
	if wanted != read {
		r.Log.Info("lengthened the retention to cover a month; --retention sets another", "from", Days(read), "to", Days(wanted))
	}
	return nil
}

func (r *Retention) warn(info *jetstream.StreamInfo, horizon time.Duration, rate float64, room int64) {
	facts := []any{"retention", Days(horizon), "needed", humanize.IBytes(uint64(r.needed.Load()))}
	if room >= 0 {
		enough := time.Duration(float64(room) / rate * float64(time.Second))
		facts = append(facts, "room", humanize.IBytes(uint64(room)), "enough_for", Days(enough))
	}
	if info.Config.MaxAge == firstRetention && horizon == DefaultRetention {
		r.Log.Warn("the disk will not hold a month of records, so the retention stays at 7d; add space, or give --retention",
			facts...)
		return
	}
	r.Log.Warn("the disk will not hold the records for their retention, and when it is full they will wait in the gateways; "+
		"add space, or shorten --retention", facts...)
}

// Days writes a retention as --retention takes it, to a hundredth of a day.
func Days(d time.Duration) string { return humanize.FtoaWithDigits(d.Hours()/24, 2) + "d" }

// measure finds whether the stream can grow to needed. room is -1 if only that is known.
func (r *Retention) measure(ctx context.Context, info *jetstream.StreamInfo, needed int64) (room int64, fits bool, _ error) {
	used := int64(info.State.Bytes)
	room = math.MaxInt64
	if r.Room != nil {
		room = r.Room(used)
	}
	if info.Config.MaxBytes > 0 {
		room = min(room, info.Config.MaxBytes)
	}
	// NATS has set aside the space for a stream that has a limit.
	if r.Room != nil || info.Config.MaxBytes > 0 {
		return room, needed <= room, nil
	}
	// A cluster counts what its streams have used against a reservation, and a single server does not.
	if r.Fleet.nc.ConnectedClusterName() != "" {
		needed -= used
	}
	fits, err := r.Fleet.canReserve(ctx, info.Config, needed)
	return -1, fits, err
}

// canReserve creates an empty stream with a size limit, which NATS refuses if it lacks the space, and
// deletes it. Only the system account may ask a server how much space it has.
func (f *Fleet) canReserve(ctx context.Context, like jetstream.StreamConfig, bytes int64) (bool, error) {
	if bytes <= 0 {
		return true, nil
	}
	_ = f.js.DeleteStream(ctx, probeStream) // left by a hub that was killed
	_, err := f.js.CreateStream(ctx, jetstream.StreamConfig{
		Name:        probeStream,
		Description: "Made for a moment by a Tidegate hub, to find whether its records will fit",
		Subjects:    []string{"tidegate-hub.probe"},
		Storage:     like.Storage,
		Replicas:    like.Replicas,
		Placement:   like.Placement,
		MaxBytes:    bytes,
	})
	// JetStream's codes for a lack of space.
	const (
		noSuitablePeers = 10005
		overAccount     = 10002
		noResources     = 10023
		noMemory        = 10028
		noStorage       = 10047
	)
	switch apiCode(err) {
	case noSuitablePeers, overAccount, noResources, noMemory, noStorage:
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("stream %s: %w", probeStream, err)
	}
	_ = f.js.DeleteStream(context.WithoutCancel(ctx), probeStream)
	return true, nil
}

// age is that of the oldest message.
func age(info *jetstream.StreamInfo) time.Duration {
	if info.State.Msgs == 0 {
		return 0
	}
	return info.TimeStamp.Sub(info.State.FirstTime)
}

// storingRate is in bytes a second: over the whole stream, or over the last day if the fleet has grown.
func (f *Fleet) storingRate(ctx context.Context, info *jetstream.StreamInfo) (float64, error) {
	sample := max(age(info), leastSample)
	if info.Config.MaxAge > 0 {
		sample = min(sample, info.Config.MaxAge)
	}
	rate := float64(info.State.Bytes) / sample.Seconds()
	if sample <= day {
		return rate, nil
	}
	config := temporary(jetstream.ConsumerConfig{})
	config.DeliverPolicy = jetstream.DeliverByStartTimePolicy
	config.OptStartTime = new(info.TimeStamp.Add(-day))
	consumer, err := f.data.CreateConsumer(ctx, config)
	if err != nil {
		return 0, err
	}
	defer f.dropConsumer(consumer)
	share := float64(consumer.CachedInfo().NumPending) / float64(info.State.Msgs)
	return max(rate, share*float64(info.State.Bytes)/day.Seconds()), nil
}

// AddMetrics adds what the last check found.
func (r *Retention) AddMetrics(page *metrics.Page) {
	page.Gauge("tidegate_hub_retention_needed_bytes", "What the records will take when they span their retention.").
		Add(float64(r.needed.Load()))
	page.Gauge("tidegate_hub_retention_fits", "0 while NATS lacks the space for that.").Add(metrics.Bool(!r.short.Load()))
}

// Room returns the most that a stream of the embedded server can grow to from its present size. The server
// takes three quarters of the space that it finds at its start, and other programs may have used some since.
func (e *Embedded) Room(used int64) int64 {
	config := e.server.JetStreamConfig()
	var disk unix.Statfs_t
	if config == nil || unix.Statfs(config.StoreDir, &disk) != nil {
		return math.MaxInt64
	}
	return min(config.MaxStore, used+int64(disk.Bavail*uint64(disk.Bsize)))
}
