package hub

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

func TestDecodingGivesBackWhatWasStored(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		m := &message.Message{
			Schema: message.NewSchema("note", "i", "u", "d", "f", "g", "b", "t\x00\"", "j", "bad"),
			Device: "Kessel \"Süd\"",
			Stamp:  clock.Stamp{Unix: int64(random.Uint64()), Unsynced: random.IntN(2) == 0},
			Epoch:  message.Epoch(random.Uint32()),
			Seq:    1 + random.Uint64N(1<<53),
			Values: []message.Value{
				message.IntValue(int64(random.Uint64())),
				message.UintValue(random.Uint64()),
				message.DecimalValue(int64(random.Uint64()), random.IntN(message.MaxPlaces+1)),
				message.Float32Value(math.Float32frombits(random.Uint32() &^ (1 << 23))),
				message.Float64Value(math.Float64frombits(random.Uint64() &^ (1 << 52))),
				message.BoolValue(random.IntN(2) == 0),
				message.TextValue(string(rune(random.IntN(0x3000)))),
				message.Marshal(map[string]any{"ts": []int{1, 2}}),
				message.BadValue("no reply"),
			},
		}
		data, _ := message.AppendArray(nil, []*message.Message{m, m}, 1<<20)
		records := must(Batch{Data: data}.Records())
		if again, _ := message.AppendArray(nil, records, 1<<20); string(again) != string(data) {
			t.Fatalf("stored\n%s\nread\n%s", data, again)
		}
		if i := slices.IndexFunc(records[0].Values[:5], func(v message.Value) bool { return !v.IsNumber() }); i >= 0 {
			t.Fatalf("value %d of %s is no longer a number", i, data)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(`[{"type":"a","device":"d","ts":1,"ts_unsynced":true,"epoch":"0000000a","seq":2,` +
		`"values":{"a":1e999,"b":[1],"c":"\ud800"},"errors":{"e":"no"}}]`)
	f.Fuzz(func(t *testing.T, data string) {
		records, err := Batch{Data: []byte(data)}.Records()
		if err != nil || len(records) == 0 {
			return
		}
		printed, _ := message.AppendArray(nil, records, math.MaxInt)
		if again, err := (Batch{Data: printed}).Records(); err != nil || len(again) != len(records) {
			t.Fatalf("%s became %s: %v", data, printed, err)
		}
	})
}

func TestASearchSkipsOnlyChaptersWithNothingInItsRange(t *testing.T) {
	s := newSite(t)
	var c chapter
	var previous uint64
	now := time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	// Each chapter has two messages, and between them is one of another gateway.
	for _, times := range [][2]int64{{100, 110}, {9000, 210}, {300, 310}, {5, 410}, {500, 510}} {
		for i, ts := range times {
			c = c.with([]*message.Message{{Stamp: clock.Stamp{Unix: ts}}}, previous, now)
			m := &nats.Msg{Subject: "tidegate.g.telemetry", Header: nats.Header{timesHeader: {c.header()}}}
			previous = must(s.js.PublishMsg(t.Context(), m)).Sequence
			if i == 0 {
				must(s.js.Publish(t.Context(), "tidegate.other.telemetry", nil))
			}
			now = now.Add(chapterLength / 2)
		}
	}
	expect := func(earliest, latest int64, want string) {
		t.Helper()
		if got := fmt.Sprint(must(s.Spans(t.Context(), "g", earliest, latest))); got != want {
			t.Errorf("from %d to %d: got %s, want %s", earliest, latest, got, want)
		}
	}
	expect(500, math.MaxInt64, "[{4 6} {13 15}]")
	expect(0, 100, "[{1 3} {10 12}]")
	expect(305, 305, "[{4 12}]")
	expect(9001, math.MaxInt64, "[]")
	must(0, s.data.Purge(t.Context(), jetstream.WithPurgeSequence(5)))
	expect(500, math.MaxInt64, "[{5 6} {13 15}]")
	// Nothing is known of what comes before a message that is missing, or one that an older hub stored.
	must(0, s.data.DeleteMsg(t.Context(), 9))
	expect(9001, math.MaxInt64, "[{5 9}]")
	must(s.js.Publish(t.Context(), "tidegate.g.events", nil))
	expect(9001, math.MaxInt64, "[{5 16}]")
}

func TestAChapterGoesOnFromOneSessionToTheNext(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	must(h.connect("g").deliver(readings(1, message.Normal, 7, 9)...))
	must(h.connect("g").deliver(readings(2, message.Normal, 1)...))
	for ts, want := range map[int64]bool{1000: false, 1001: true, 1007: true, 1009: true, 1010: false} {
		if spans := must(s.Spans(t.Context(), "g", ts, ts)); len(spans) > 0 != want {
			t.Errorf("for the time %d the spans are %v", ts, spans)
		}
	}
}

func TestAScanOutlastsItsConsumerAndEndsWhenTheRestIsDeleted(t *testing.T) {
	s := newSite(t)
	for range 40 {
		must(s.js.Publish(t.Context(), "tidegate.g.telemetry", make([]byte, readAhead/8)))
	}
	must(0, s.data.DeleteMsg(t.Context(), 40))
	var seen uint64
	must(0, s.Scan(t.Context(), "g", Span{1, 40}, func(batch Batch) error {
		seen++
		if batch.Sequence != seen {
			return fmt.Errorf("got message %d in place of %d", batch.Sequence, seen)
		}
		if seen == 2 {
			return s.data.DeleteConsumer(t.Context(), <-s.data.ConsumerNames(t.Context()).Name())
		}
		return nil
	}))
	if seen != 39 {
		t.Errorf("got %d messages of 39", seen)
	}
}
