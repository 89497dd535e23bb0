package modbus

import (
	"bytes"
	"fmt"
	"log/slog"
	"sync"

	"tidegate/drivers"
	"tidegate/internal/clock"
	"tidegate/internal/counter"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

var (
	fallen = message.BadValue("the total has fallen")
	jumped = message.BadValue("the total has jumped, and later readings have yet to bear that out")
)

// totals checks the points that only rise. What it knows of them is stored, so that
// a restart while an inverter sleeps does not let a zero through. A nil *totals does nothing.
type totals struct {
	store *state.Store
	log   *slog.Logger

	mu     sync.Mutex
	points []total
	codec  state.Codec
}

// total is one point that only rises.
type total struct {
	*field
	key     state.Key
	counter counter.Counter
	stored  []byte // the counter, as last stored
}

func totalKey(device, point string) state.Key {
	return state.Key{Owner: "modbus", Device: device, Name: point}
}

// risingMeanings says what each point that only rises stands for at this device.
func (s *spec) risingMeanings(d *drivers.Declaration) (meanings []string) {
	for _, f := range s.rising {
		meanings = append(meanings, d.Meaning(s.points[f.slot].Name))
	}
	return meanings
}

func loadTotals(host *drivers.Host, s *spec, log *slog.Logger) *totals {
	if err := importTotals(host, s); err != nil {
		log.Warn("cannot load the last totals", "error", err)
	}
	t := &totals{store: host.Store, log: log, points: make([]total, len(s.rising))}
	for i, f := range s.rising {
		p := &t.points[i]
		p.field = f
		p.key = totalKey(s.name, s.points[f.slot].Name)
		if !t.store.Load(p.key, &p.counter) {
			p.counter = counter.Counter{}
		}
		p.counter.Mean(s.meanings[i])
	}
	return t
}

// importTotals takes over the device's file from the first release, if its values mean what they did.
func importTotals(host *drivers.Host, s *spec) error {
	if host.State == "" || host.Store == nil {
		return nil
	}
	dir := host.State.Sub("modbus")
	return host.Store.Import(func() (map[state.Key]state.Record, error) {
		var file struct {
			Of     string // the settings that gave the values their meaning
			Values map[string]message.Value
		}
		err := dir.Load(s.name, &file)
		if err != nil || file.Of != fmt.Sprintf("%v %d %s %x", s.URL, s.Unit, s.Order, s.digest) {
			return nil, err
		}
		records := map[state.Key]state.Record{}
		for point, last := range file.Values {
			records[totalKey(s.name, point)] = new(counter.Known(last))
		}
		return records, nil
	}, dir.Path(s.name))
}

// check marks the totals in values that are not believed as bad.
func (t *totals) check(values []message.Value) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	now := clock.Now()
	for i := range t.points {
		if p := &t.points[i]; values[p.slot].IsNumber() {
			values[p.slot] = t.judge(p, values[p.slot], now)
		}
	}
}

// judge returns v if it is believed, and otherwise why not.
func (t *totals) judge(p *total, v message.Value, now clock.Stamp) message.Value {
	last := p.counter.Last()
	verdict := p.counter.Read(p.counting, v, now).Verdict
	if encoded := t.codec.Encode(&p.counter); !bytes.Equal(encoded, p.stored) {
		p.stored = append(p.stored[:0], encoded...)
		t.store.Put(p.key, &p.counter)
	}
	switch verdict {
	case counter.DoubtedFall:
		return fallen
	case counter.DoubtedRise:
		return jumped
	case counter.Reset:
		t.log.Info("a total has been reset", "point", p.key.Name, "from", last, "to", v)
	case counter.Rebased:
		t.log.Info("a total has a new baseline", "point", p.key.Name, "from", last, "to", v)
	case counter.Started, counter.Counted, counter.Returned:
	}
	return v
}
