package hub

import (
	"context"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

// lateStream is a stream whose new consumers cannot be reached at first.
type lateStream struct {
	jetstream.Stream
	gone jetstream.Consumer // has been deleted, so that nobody answers for it
}

func (s lateStream) CreateConsumer(ctx context.Context, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	consumer, err := s.Stream.CreateConsumer(ctx, config)
	return &lateConsumer{Consumer: consumer, gone: s.gone}, err
}

type lateConsumer struct {
	jetstream.Consumer
	gone    jetstream.Consumer
	fetches int
}

func (c *lateConsumer) FetchNoWait(batch int) (jetstream.MessageBatch, error) {
	c.fetches++
	if c.fetches <= 2 {
		return c.gone.FetchNoWait(batch)
	}
	return c.Consumer.FetchNoWait(batch)
}

func TestAScanWaitsForTheRouteToItsConsumer(t *testing.T) {
	s := newSite(t)
	want := []string{"first", "second"}
	for _, text := range want {
		must(s.js.Publish(t.Context(), "tidegate.g.telemetry", []byte(text)))
	}
	stream := must(s.js.Stream(t.Context(), DataStream))
	gone := must(stream.CreateConsumer(t.Context(), jetstream.ConsumerConfig{Name: "gone"}))
	must(0, stream.DeleteConsumer(t.Context(), "gone"))

	var got []string
	err := scan(t.Context(), lateStream{stream, gone}, jetstream.ConsumerConfig{}, func(m jetstream.Msg) error {
		got = append(got, string(m.Data()))
		return nil
	})
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}
