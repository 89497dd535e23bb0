package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Kind is one sort of entry in the registry: a prefix, one word and a dot, such as OfGateway + "labels.".
// An entry is JSON, and has a kind and a key. A backup takes in every kind.
type Kind string

const (
	// OfGateway begins the kinds whose key is a gateway's name. Rename moves their entries, and Remove deletes them.
	OfGateway Kind = "tidegate-hub.gateway."
	// OfFleet begins the kinds that have any other key.
	OfFleet Kind = "tidegate-hub.fleet."
)

// registrySubjects are all that the registry stores.
func registrySubjects() []string {
	return []string{
		credentialsOf + "*",
		presenceOf + "*",
		pastOf + "*",
		heartbeatOf + "*",
		string(OfGateway) + ">",
		string(OfFleet) + ">",
	}
}

// Subject is where the entry is stored.
func (k Kind) Subject(key string) string { return string(k) + escape(key) }

// Read returns an entry and its revision. Both are zero if there is none.
func Read[T any](ctx context.Context, f *Fleet, kind Kind, key string) (entry T, revision uint64, _ error) {
	return read[T](ctx, f, kind.Subject(key))
}

// Update changes or creates an entry. change runs again if someone else writes the entry meanwhile.
// If change fails, nothing is written and its error is returned.
func Update[T any](ctx context.Context, f *Fleet, kind Kind, key string, change func(*T) error) error {
	return update(ctx, f, kind.Subject(key), change)
}

// List returns the entries of a kind by their keys.
func List[T any](ctx context.Context, f *Fleet, kind Kind) (map[string]T, error) {
	entries, err := listOnce[T](ctx, f, kind)
	if errors.Is(err, errScanBroken) { // which a short stall of NATS is enough to cause
		return listOnce[T](ctx, f, kind)
	}
	return entries, err
}

func listOnce[T any](ctx context.Context, f *Fleet, kind Kind) (map[string]T, error) {
	entries := map[string]T{}
	err := f.eachEntry(ctx, string(kind)+"*", func(subject string, data []byte) error {
		var entry T
		if err := json.Unmarshal(data, &entry); err != nil {
			return fmt.Errorf("%s: %w", subject, err)
		}
		entries[lastName(subject)] = entry
		return nil
	})
	return entries, err
}

// Delete removes an entry, if there is one.
func (f *Fleet) Delete(ctx context.Context, kind Kind, key string) error {
	return f.purge(ctx, kind.Subject(key))
}

func (f *Fleet) purge(ctx context.Context, filter string) error {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	return f.registry.Purge(ctx, jetstream.WithPurgeSubject(filter))
}

// eachEntry visits the entries whose subjects match the filter. One that is written meanwhile can come twice.
func (f *Fleet) eachEntry(ctx context.Context, filter string, visit func(subject string, data []byte) error) error {
	return scan(ctx, f.registry, jetstream.ConsumerConfig{FilterSubject: filter}, func(m jetstream.Msg) error {
		return visit(m.Subject(), m.Data())
	})
}

// ErrUnchanged is for a change that finds its work done, so that nothing is written.
var ErrUnchanged = errors.New("the entry needs no change")

// UnlessUnchanged returns err, or nil in place of ErrUnchanged.
func UnlessUnchanged(err error) error {
	if errors.Is(err, ErrUnchanged) {
		return nil
	}
	return err
}

// create writes an entry, unless the subject has one.
func create[T any](ctx context.Context, f *Fleet, subject string, entry T) error {
	return UnlessUnchanged(update(ctx, f, subject, func(stored **T) error {
		if *stored != nil {
			return ErrUnchanged
		}
		*stored = &entry
		return nil
	}))
}

// ofGateway matches a gateway's entries of all the kinds that begin with OfGateway.
func ofGateway(gateway string) string { return (OfGateway + "*.").Subject(gateway) }

// has reports whether any entry matches the filter.
func (f *Fleet) has(ctx context.Context, filter string) (bool, error) {
	m, err := last(ctx, f.registry, filter)
	return err == nil && m.Sequence > 0, err
}

// read returns an entry of the registry, which is zero if there is none, and its revision.
func read[T any](ctx context.Context, f *Fleet, subject string) (entry T, revision uint64, _ error) {
	m, err := last(ctx, f.registry, subject)
	if err != nil || m.Sequence == 0 {
		return entry, 0, err
	}
	err = json.Unmarshal(m.Data, &entry)
	return entry, m.Sequence, err
}

// update changes an entry of the registry. change runs again if someone else writes it meanwhile.
func update[T any](ctx context.Context, f *Fleet, subject string, change func(*T) error) error {
	for {
		entry, revision, err := read[T](ctx, f, subject)
		if err != nil {
			return err
		}
		if err := change(&entry); err != nil {
			return err
		}
		data, err := json.Marshal(entry)
		if err != nil {
			return err
		}
		_, err = f.publishAfter(ctx, &nats.Msg{Subject: subject, Data: data}, subject, revision)
		if !overtaken(err) {
			return err
		}
	}
}
