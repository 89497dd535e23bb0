package history

import (
	"bytes"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"tidegate/internal/block"
	"tidegate/internal/message"
)

// The fixture has a sealed file and an open one, a reading in several parts, every kind of value,
// an event, and readings that wait for a date. It must never be written again.
func TestFormat1Opens(t *testing.T) {
	s := newSite(t, Defaults)
	must(t, os.CopyFS(s.dir, os.DirFS("testdata/format1")))
	want, err := os.ReadFile("testdata/format1.jsonl")
	must(t, err)
	for range 2 {
		all, damaged := readAll(t, s.Store, Query{From: 0, To: start + 100_000})
		log, err := s.Store.Log(t.Context(), everything, 10)
		must(t, err)
		if got := strings.Join(records(append(all, log.Events...)), "\n") + "\n"; got != string(want) || damaged > 0 {
			t.Fatalf("%d damaged parts, and\n%s", damaged, got)
		}
		if wide, _ := readAll(t, s.Store, Query{Device: "wide", Points: []string{"p19"}, To: MaxTime}); len(wide) != 1 {
			t.Errorf("the index finds %d readings of a point", len(wide))
		}
		s.count(100, 101)
		must(t, s.Flush())
	}
}

// FuzzFile reads its input as a file, as a journal, as a device's messages, and as an index with a valid checksum.
func FuzzFile(f *testing.F) {
	p := newPending(1)
	var journal []byte
	r := rand.New(rand.NewPCG(1, 4))
	for i := range int64(4) {
		journal = p.add(anyReading(r, start+i), journal)
	}
	h, whole, _ := encodeBatch(p, 0, nil)
	blocks := whole[len(whole)-int(h.BlockBytes):]
	f.Add(whole)
	f.Add(journal)
	f.Add(whole[headerBytes:][:h.IndexBytes])
	for _, e := range p.devices {
		f.Add(e.Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		indexed := batchWriter{header: h, index: slices.Clone(data), blocks: blocks}
		readFuzzed(t, data)
		readFuzzed(t, indexed.finish())
		pending := parseJournal(1, data)
		pending.devices["other"] = &block.Encoder{Data: data}
		_, written, _ := encodeBatch(pending, 0, nil)
		readFuzzed(t, written)
	})
}

func readFuzzed(t *testing.T, file []byte) {
	for _, events := range []bool{false, true} {
		s := search{Query: everything, events: events, visit: func(m *message.Message) error {
			if len(m.Values) != len(m.Schema.Names) || isEvent(m) != events {
				t.Errorf("read %+v", m)
			}
			m.AppendJSON(nil)
			return nil
		}}
		must(t, s.readBatches(t.Context(), bytes.NewReader(file), int64(len(file)), true))
	}
}
