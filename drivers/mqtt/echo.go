package mqtt

import (
	"hash/maphash"
	"time"

	"tidegate/internal/mqttconn"
)

const (
	// echoWait is how long the copy of a publication is awaited.
	echoWait = 5 * time.Minute
	// generation is the fewest fingerprints that are remembered; the most is twice as many.
	generation = 4096
	// fingerprintBytes is how much of a payload tells it from others. A large one may come back cut short.
	fingerprintBytes = 64 << 10
)

// echoes tells the gateway's own publications, which a subscription brings back, from those of devices.
// A topic alone cannot, since a device may share it, or a rule may copy it to another broker.
type echoes struct {
	sent  fingerprints[*echo]
	heard fingerprints[bool] // what devices have published
}

type echo struct {
	due      int // copies that have yet to come back
	sent     time.Time
	retained bool
}

// expect takes a publication of the gateway's. One that went to another address may still come back, since
// a broker can have several, or a bridge. But if a device said it first, it is being passed on to elsewhere.
func (e *echoes) expect(p mqttconn.Publication, sameAddress bool) {
	key := fingerprint(p.Topic, p.Payload)
	if !sameAddress && e.heard.get(key) {
		return
	}
	awaited := e.sent.get(key)
	if awaited == nil || time.Since(awaited.sent) > echoWait {
		awaited = &echo{}
	}
	awaited.due++
	awaited.sent = time.Now()
	awaited.retained = p.Retain
	e.sent.put(key, awaited)
}

// isOwn must be asked once about each message. A copy beyond those that were sent is a device's.
func (e *echoes) isOwn(m mqttconn.Incoming) bool {
	key := fingerprint(m.Topic, m.Payload)
	awaited := e.sent.get(key)
	switch {
	case awaited == nil:
	case m.Retained && awaited.retained:
		return true
	case awaited.due > 0 && time.Since(awaited.sent) <= echoWait:
		awaited.due--
		return true
	}
	e.heard.put(key, true)
	return false
}

// disconnected gives up the copies that are due, since a clean session misses them.
func (e *echoes) disconnected() {
	for _, half := range []map[uint64]*echo{e.sent.newer, e.sent.older} {
		for _, awaited := range half {
			awaited.due = 0
		}
	}
}

var fingerprintSeed = maphash.MakeSeed()

func fingerprint(topic string, payload []byte) uint64 {
	var h maphash.Hash
	h.SetSeed(fingerprintSeed)
	_, _ = h.WriteString(topic)
	_ = h.WriteByte(0)
	_, _ = h.Write(payload[:min(len(payload), fingerprintBytes)])
	return h.Sum64()
}

// fingerprints is a map that drops its older half when it is full.
type fingerprints[V any] struct{ newer, older map[uint64]V }

func (f *fingerprints[V]) get(key uint64) V {
	if v, ok := f.newer[key]; ok {
		return v
	}
	return f.older[key]
}

func (f *fingerprints[V]) put(key uint64, v V) {
	if f.newer == nil || len(f.newer) >= generation {
		f.older = f.newer
		f.newer = map[uint64]V{}
	}
	f.newer[key] = v
}
