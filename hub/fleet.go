package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
)

// The streams, and the subjects that hubs use among themselves.
const (
	DataStream     = "TIDEGATE"
	registryStream = "TIDEGATE_REGISTRY"

	listed        = "tidegate-hub.registry.>" // the entries that make up the list of gateways
	credentialsOf = "tidegate-hub.registry.credentials."
	presenceOf    = "tidegate-hub.registry.presence."
	changeOf      = "tidegate-hub.changed." // JetStream repeats each write of a listed entry here
	pastOf        = "tidegate-hub.past."
	heartbeatOf   = "tidegate-hub.heartbeat."
	hubAlive      = "tidegate-hub.alive."
)

const (
	// natsTimeout bounds one exchange with JetStream.
	natsTimeout = 3 * time.Second
	// maxWriters is how many messages may await JetStream at once. An overload then
	// queues in the gateways, and not in NATS, where it would time out and be sent again.
	maxWriters = 128
)

// ErrUnsuitable marks a NATS server or stream that waiting will not mend.
var ErrUnsuitable = errors.New("cannot use this NATS")

// Fleet is the state that all hubs share, which lives in JetStream.
type Fleet struct {
	nc             *nats.Conn
	js             jetstream.JetStream
	data, registry jetstream.Stream
	writers        *semaphore.Weighted
}

// Storage says how records are kept. A zero field leaves an existing stream as it is.
type Storage struct {
	Replicas  int // by default 3 on a cluster, and otherwise 1
	Retention time.Duration
}

// OpenFleet finds the streams that a hub has created.
func OpenFleet(ctx context.Context, nc *nats.Conn) (*Fleet, error) {
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	f := &Fleet{nc: nc, js: js, writers: semaphore.NewWeighted(maxWriters)}
	f.data, err = js.Stream(ctx, DataStream)
	if err == nil {
		f.registry, err = js.Stream(ctx, registryStream)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, errors.New("no hub has run on this NATS server yet; start `tidegate-hub run` first")
	}
	if err != nil {
		return nil, fmt.Errorf("JetStream: %w", err)
	}
	return f, nil
}

// CreateFleet is OpenFleet for a hub: it creates the streams if need be.
func CreateFleet(ctx context.Context, nc *nats.Conn, storage Storage) (*Fleet, error) {
	var major, minor int
	_, _ = fmt.Sscanf(nc.ConnectedServerVersion(), "%d.%d", &major, &minor)
	if nc.IsConnected() && major*1000+minor < 2011 {
		return nil, fmt.Errorf("%w: it is version %s, and dropping duplicates needs 2.11 or later",
			ErrUnsuitable, nc.ConnectedServerVersion())
	}
	js, err := jetstream.New(nc)
	if err != nil {
		return nil, err
	}
	replicas := 1
	if nc.ConnectedClusterName() != "" {
		replicas = 3
	}
	replicas = cmp.Or(storage.Replicas, replicas)
	// Direct gets stay off, so that every read is answered by the leader.
	err = ensureStream(ctx, js, storage, jetstream.StreamConfig{
		Name:        DataStream,
		Description: "Readings and events of Tidegate gateways",
		Subjects:    []string{"tidegate.*." + telemetry, "tidegate.*." + events},
		Replicas:    replicas,
		MaxAge:      cmp.Or(storage.Retention, DefaultRetention),
		Discard:     jetstream.DiscardNew,
		// Marking it later would write the whole config, over any change that the operator was making.
		Metadata: map[string]string{settledKey: settledMark},
	})
	if err != nil {
		return nil, err
	}
	if err := ensureRegistry(ctx, js, Storage{Replicas: storage.Replicas}, replicas); err != nil {
		return nil, err
	}
	return OpenFleet(ctx, nc)
}

// ensureRegistry creates the registry and the audit, or gives them what they lack.
func ensureRegistry(ctx context.Context, js jetstream.JetStream, storage Storage, replicas int) error {
	err := ensureStream(ctx, js, storage, jetstream.StreamConfig{
		Name:              registryStream,
		Description:       "Credentials and whereabouts of Tidegate gateways",
		Subjects:          registrySubjects(),
		Replicas:          replicas,
		MaxMsgsPerSubject: 1,
		RePublish:         &jetstream.RePublish{Source: listed, Destination: changeOf + ">"},
	})
	if err != nil {
		return err
	}
	return ensureStream(ctx, js, storage, jetstream.StreamConfig{
		Name:        auditStream,
		Description: "What the operators of a Tidegate fleet have done",
		Subjects:    []string{auditSubject},
		Replicas:    replicas,
		MaxMsgs:     auditMessages,
	})
}

func ensureStream(ctx context.Context, js jetstream.JetStream, storage Storage, fresh jetstream.StreamConfig) error {
	stream, err := js.Stream(ctx, fresh.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, fresh)
	}
	if err != nil {
		return fmt.Errorf("stream %s: %w", fresh.Name, err)
	}
	old := stream.CachedInfo().Config
	if old.Retention != jetstream.LimitsPolicy {
		return fmt.Errorf("%w: stream %s must have `limits` retention, "+
			"since each gateway's position is kept in its last message", ErrUnsuitable, old.Name)
	}
	next := old
	next.Replicas = cmp.Or(storage.Replicas, old.Replicas)
	next.MaxAge = cmp.Or(storage.Retention, old.MaxAge)
	if fresh.Name == registryStream {
		for _, subject := range fresh.Subjects {
			if !slices.Contains(next.Subjects, subject) {
				next.Subjects = append(next.Subjects, subject)
			}
		}
	}
	if next.Replicas == old.Replicas && next.MaxAge == old.MaxAge && len(next.Subjects) == len(old.Subjects) {
		return nil
	}
	if next.MaxAge > 0 {
		next.Duplicates = min(next.Duplicates, next.MaxAge)
	}
	if _, err := js.UpdateStream(ctx, next); err != nil {
		return fmt.Errorf("stream %s: %w", old.Name, err)
	}
	return nil
}

// last returns the newest message on the subject; one with sequence 0 if there is none.
func last(ctx context.Context, stream jetstream.Stream, subject string) (*jetstream.RawStreamMsg, error) {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	m, err := stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return &jetstream.RawStreamMsg{}, nil
	}
	return m, err
}

// publishAfter stores m only if the newest message that matches filter has the given sequence.
func (f *Fleet) publishAfter(ctx context.Context, m *nats.Msg, filter string, sequence uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	// The retries are only for a stream that is between leaders.
	ack, err := f.js.PublishMsg(
		ctx,
		m,
		jetstream.WithExpectLastSequenceForSubject(sequence, filter),
		jetstream.WithRetryAttempts(10),
	)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

// apiCode is JetStream's code for err, or 0.
func apiCode(err error) jetstream.ErrorCode {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok {
		return api.ErrorCode
	}
	return 0
}

// overtaken reports whether publishAfter failed because another write came first, or is under way.
func overtaken(err error) bool {
	const underWay = 10164
	return apiCode(err) == jetstream.JSErrCodeStreamWrongLastSequence || apiCode(err) == underWay
}
