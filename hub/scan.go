package hub

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidegate/internal/link"
)

const (
	// scanBatch is how many messages scan asks for at once.
	scanBatch = 4096
	// In a cluster, a new consumer can be reported before every server has a route to it.
	// scan then asks again after routePause, for up to natsTimeout.
	routePause = 20 * time.Millisecond
)

// temporary makes a consumer one that needs no acknowledgements, and that NATS deletes when its reader has gone.
func temporary(config jetstream.ConsumerConfig) jetstream.ConsumerConfig {
	config.AckPolicy = jetstream.AckNonePolicy
	config.MemoryStorage = true
	config.Replicas = 1
	config.InactiveThreshold = 5 * time.Minute
	return config
}

// scan visits the messages of a stream that config picks, until there are no more. It fails rather than skip one.
// It never waits for a message, since one that was there at the start may have been deleted since.
func scan(ctx context.Context, stream jetstream.Stream, config jetstream.ConsumerConfig, visit func(jetstream.Msg) error) error {
	consumer, err := stream.CreateConsumer(ctx, temporary(config))
	if err != nil {
		return err
	}
	defer func() { _ = stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) }()
	created := time.Now()
	var delivered uint64
	for pending := consumer.CachedInfo().NumPending; pending > 0; {
		batch, err := consumer.FetchNoWait(int(min(pending, scanBatch)))
		if err != nil {
			return err
		}
		before := delivered
		for m := range batch.Messages() {
			meta, err := m.Metadata()
			if err != nil {
				return err
			}
			delivered++
			if meta.Sequence.Consumer != delivered {
				return errScanBroken
			}
			pending = meta.NumPending
			if err := visit(m); err != nil {
				return err
			}
		}
		unrouted := errors.Is(batch.Error(), nats.ErrNoResponders) && time.Since(created) < natsTimeout
		if unrouted && link.Sleep(ctx, routePause) {
			continue
		}
		if err := errors.Join(batch.Error(), ctx.Err()); err != nil {
			return err
		}
		if delivered > before {
			continue
		}
		info, err := consumer.Info(ctx)
		if err != nil {
			return err
		}
		if info.Delivered.Consumer != delivered {
			return errScanBroken
		}
		pending = info.NumPending
	}
	return nil
}

var errScanBroken = errors.New("the connection to NATS broke while reading; try again")
