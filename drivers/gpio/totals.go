package gpio

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"sync"

	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

const owner = "gpio"

// totals is one device's pulse counts, by point.
type totals struct {
	store     *state.Store
	device    string
	importErr error // set if the totals of the first release cannot be read

	mu     sync.Mutex
	points map[string]*total
}

// total is one point's count.
type total struct {
	count   uint64
	ceiling state.Ceiling

	window    pulseWindow
	estimated bool           // it was an estimate when it was last reported
	saved     message.Change // the latest change put in the store
}

func (t *total) Fields(c *state.Codec) {
	c.Uint64(&t.count)
	t.ceiling.Fields(c)
}

func loadTotals(store *state.Store, released state.Dir, device string) *totals {
	t := &totals{store: store, device: device, points: map[string]*total{}}
	t.importErr = t.importFiles(released)
	return t
}

// importFiles takes over the first release's counts, which it kept in a file
// that was synced each minute and a later one that never was.
func (t *totals) importFiles(dir state.Dir) error {
	synced := dir.Path(t.device)
	later := strings.TrimSuffix(synced, ".json") + ".mirror"
	return t.store.Import(func() (map[state.Key]state.Record, error) {
		var counts, laterCounts map[string]uint64
		importErr := dir.Load(t.device, &counts)
		data, _ := os.ReadFile(later)
		if json.Unmarshal(data, &laterCounts) != nil && importErr != nil {
			return nil, importErr
		}
		records := map[state.Key]state.Record{}
		for _, names := range []map[string]uint64{counts, laterCounts} {
			for name := range names {
				records[t.key(name)] = &total{count: max(counts[name], laterCounts[name])}
			}
		}
		return records, nil
	}, synced, later)
}

func (t *totals) key(point string) state.Key {
	return state.Key{Owner: owner, Device: t.device, Name: point}
}

// point is called under the lock.
func (t *totals) point(name string) *total {
	p := t.points[name]
	if p == nil {
		p = &total{window: pulseWindow{closed: true}}
		t.store.Load(t.key(name), p)
		t.points[name] = p
	}
	return p
}

func (t *totals) add(name string, e edge) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.point(name)
	p.count += uint64(e.count)
	p.window.add(mark{count: p.count, at: e.at})
}

// window returns a counter's latest pulses.
func (t *totals) window(name string) pulseWindow {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.point(name).window
}

// closeWindows makes the next pulses the start of new averages.
func (t *totals) closeWindows() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.points {
		p.window.closed = true
	}
}

// reading is a count that has been saved, and so may be reported.
type reading struct {
	shown, counted message.Value
	// newlyEstimated says that this is the first to be shown above its count, after a power cut.
	newlyEstimated bool
	change         message.Change // for the message to carry
}

func (t *totals) read(name string) reading {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.save(name, t.point(name))
}

func (t *totals) save(name string, p *total) reading {
	counted := message.UintValue(p.count)
	shown, estimated := p.ceiling.Show(counted, clock.Now().Mono)
	if data := new(state.Codec).Encode(p); !bytes.Equal(data, p.saved.Data) {
		p.saved = t.store.Put(t.key(name), p)
	}
	r := reading{shown: shown, counted: counted, newlyEstimated: estimated && !p.estimated, change: p.saved}
	p.estimated = estimated
	return r
}

// Close saves the pulses since the last report.
func (t *totals) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for name, p := range t.points {
		if t.importErr == nil {
			t.save(name, p)
		}
	}
}
