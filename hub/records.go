package hub

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidegate/internal/link"
)

const (
	// readAhead is how many bytes a Reader asks for before they are needed.
	readAhead = 4 << 20
	// scanPatience is how long a scan waits for a NATS that is away.
	scanPatience = 2 * time.Minute
)

// ErrIdle is returned by a Reader that got nothing in the time given.
var ErrIdle = errors.New("no message came")

var errSkipped = errors.New("messages went missing on their way from NATS")

// Batch is one message of the data stream: an array of one gateway's readings, or of its events.
type Batch struct {
	Gateway  string
	Events   bool
	Sequence uint64 // its number in the stream
	Stored   time.Time
	Data     []byte
}

// Extent is what the data stream holds.
type Extent struct {
	Created     time.Time
	First, Last uint64    // sequence numbers; those before First have been deleted
	Oldest      time.Time // when First was stored, if it is there
}

// Extent asks what the data stream holds.
func (f *Fleet) Extent(ctx context.Context) (Extent, error) {
	info, err := f.dataInfo(ctx)
	if err != nil {
		return Extent{}, err
	}
	return Extent{
		Created: info.Created,
		First:   max(info.State.FirstSeq, 1),
		Last:    info.State.LastSeq,
		Oldest:  info.State.FirstTime,
	}, nil
}

// dataInfo leaves f.data alone, whose cached information the sessions read.
func (f *Fleet) dataInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := f.js.Stream(ctx, DataStream)
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", DataStream, err)
	}
	return stream.CachedInfo(), nil
}

// StoredAt returns when a message of the data stream was stored, or the zero time if it is not there.
func (f *Fleet) StoredAt(ctx context.Context, sequence uint64) (time.Time, error) {
	m, err := f.message(ctx, sequence)
	if err != nil {
		return time.Time{}, err
	}
	return m.Time, nil
}

// message returns a message of the data stream; one with sequence 0 if it is not there.
func (f *Fleet) message(ctx context.Context, sequence uint64) (*jetstream.RawStreamMsg, error) {
	if sequence == 0 {
		return &jetstream.RawStreamMsg{}, nil
	}
	m, err := f.data.GetMsg(ctx, sequence)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return &jetstream.RawStreamMsg{}, nil
	}
	return m, err
}

// Reader reads the data stream in order. Unlike the client's ordered consumer, it does not start again
// by itself, since the NATS that comes back may hold another stream. Any error but ErrIdle is its end.
type Reader struct {
	fleet    *Fleet
	consumer jetstream.Consumer
	messages jetstream.MessagesContext
	received uint64
	sent     uint64 // by NATS, at the last Check
}

// NewReader reads from a sequence number on, for one gateway or, if that is empty, for all.
func (f *Fleet) NewReader(ctx context.Context, gateway string, first uint64) (*Reader, error) {
	config := temporary(jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: first})
	if gateway != "" {
		if err := checkName(gateway); err != nil {
			return nil, err
		}
		config.FilterSubject = Subject(gateway, "*")
	}
	consumer, err := f.data.CreateConsumer(ctx, config)
	if err != nil {
		return nil, err
	}
	messages, err := consumer.Messages(jetstream.PullMaxBytes(max(readAhead, 2*f.nc.MaxPayload())))
	if err != nil {
		return nil, err
	}
	return &Reader{fleet: f, consumer: consumer, messages: messages}, nil
}

// Close ends the reading.
func (r *Reader) Close() {
	r.messages.Stop()
	r.fleet.dropConsumer(r.consumer)
}

func (f *Fleet) dropConsumer(consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = f.data.DeleteConsumer(ctx, consumer.CachedInfo().Name)
}

// Next returns the next message, or ErrIdle if none comes within wait.
func (r *Reader) Next(ctx context.Context, wait time.Duration) (Batch, error) {
	if err := ctx.Err(); err != nil {
		return Batch{}, err
	}
	m, err := r.messages.Next(jetstream.NextMaxWait(wait))
	if errors.Is(err, nats.ErrTimeout) {
		return Batch{}, ErrIdle
	}
	if err != nil {
		return Batch{}, err
	}
	meta, err := m.Metadata()
	if err != nil {
		return Batch{}, err
	}
	r.received++
	if meta.Sequence.Consumer != r.received {
		return Batch{}, errSkipped
	}
	dot := strings.LastIndexByte(m.Subject(), '.')
	return Batch{
		Gateway:  lastName(m.Subject()[:dot]),
		Events:   m.Subject()[dot+1:] == events,
		Sequence: meta.Sequence.Stream,
		Stored:   meta.Timestamp,
		Data:     m.Data(),
	}, nil
}

// Check tells, after ErrIdle, whether there is nothing more to read or the Reader is broken.
func (r *Reader) Check(ctx context.Context) (caughtUp bool, _ error) {
	if r.received < r.sent {
		return false, errSkipped
	}
	info, err := r.consumer.Info(ctx)
	if err != nil {
		return false, err
	}
	r.sent = info.Delivered.Consumer
	return info.NumPending == 0 && r.received == r.sent, nil
}

// Span is a run of the data stream's sequence numbers, which includes both ends.
type Span struct{ First, Last uint64 }

// Scan passes on each message of a span once and in order, for one gateway or, if that is empty, for all.
// It outlasts a restart of NATS. It waits for the span's last message, unless that has been deleted.
func (f *Fleet) Scan(ctx context.Context, gateway string, span Span, visit func(Batch) error) error {
	if gateway != "" {
		if err := checkName(gateway); err != nil {
			return err
		}
	}
	s := spanScan{fleet: f, gateway: gateway, rest: span, visit: visit, heard: time.Now()}
	for s.rest.First <= s.rest.Last {
		err := s.read(ctx)
		if err == nil || s.failure != nil {
			return s.failure
		}
		if time.Since(s.heard) > scanPatience || f.nc.IsClosed() {
			return fmt.Errorf("NATS is away: %w", err)
		}
		if !link.Sleep(ctx, 500*time.Millisecond) {
			return ctx.Err()
		}
	}
	return nil
}

// spanScan is how far a Scan has come.
type spanScan struct {
	fleet   *Fleet
	gateway string
	rest    Span
	visit   func(Batch) error
	heard   time.Time // when NATS last answered
	failure error     // one that trying again will not mend
}

func (s *spanScan) read(ctx context.Context) error {
	extent, err := s.fleet.Extent(ctx)
	if err != nil {
		return err
	}
	if extent.Last+1 < s.rest.First {
		s.failure = errors.New("the stream has been replaced by a shorter one while it was being read")
		return s.failure
	}
	reader, err := s.fleet.NewReader(ctx, s.gateway, s.rest.First)
	if err != nil {
		return err
	}
	defer reader.Close()
	for s.rest.First <= s.rest.Last {
		batch, err := reader.Next(ctx, time.Second)
		switch {
		case errors.Is(err, ErrIdle):
			if over, err := s.over(ctx, reader); over || err != nil {
				return err
			}
		case err != nil:
			return err
		case batch.Sequence > s.rest.Last:
			return nil
		default:
			s.failure = s.visit(batch)
			if s.failure != nil {
				return s.failure
			}
			s.rest.First = batch.Sequence + 1
		}
		s.heard = time.Now()
	}
	return nil
}

// over reports whether the rest of the span has been deleted.
func (s *spanScan) over(ctx context.Context, reader *Reader) (bool, error) {
	// The leader is asked first, so that the reader's server has had the time to catch up with it.
	extent, err := s.fleet.Extent(ctx)
	if err != nil {
		return false, err
	}
	caughtUp, err := reader.Check(ctx)
	return caughtUp && extent.Last >= s.rest.Last, err
}
