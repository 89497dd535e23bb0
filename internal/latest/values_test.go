package latest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"tidegate/internal/message"
	"tidegate/internal/secret"
)

func reading(names []string, values ...message.Value) *message.Message {
	return &message.Message{Schema: message.NewSchema(message.Telemetry, names...), Values: values}
}

func TestEachNameHasItsLastValueWhateverTheReadingsShape(t *testing.T) {
	shapes := [][]string{{"a", "b"}, {"a", "b"}, {"a", "b"}, {"b", "a"}, {"b"}, {"a", "extra"}}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		want := map[string]Sample{}
		l := New(message.NewSchema(message.Telemetry, "a", "b"), NewBudget(0))
		for at := range int64(8) {
			names := shapes[random.IntN(len(shapes))]
			values := make([]message.Value, len(names))
			before := len(want)
			for i, name := range names {
				if random.IntN(8) > 0 {
					values[i] = message.IntValue(10*at + int64(i))
					want[name] = Sample{Value: values[i], At: at}
				}
			}
			if learned := l.Put(reading(names, values...), at, nil); learned != (len(want) > before) {
				t.Fatalf("seed %d: Put said %v, with %d points known before and %d after", seed, learned, before, len(want))
			}
			order := []string{"a", "b", "extra"}
			for slot, p := range l.All {
				if p.Name != order[slot] || p.Sample != want[p.Name] {
					t.Fatalf("seed %d: point %d is %+v, want %s with %+v", seed, slot, p, order[slot], want[order[slot]])
				}
			}
			for _, name := range order {
				if got := l.Get(name); got != want[name] {
					t.Fatalf("seed %d: %s is %+v, want %+v", seed, name, got, want[name])
				}
			}
		}
	}
}

func TestAFreeFormDeviceIsBoundedButForWhatIsNeeded(t *testing.T) {
	l := New(nil, NewBudget(0))
	long := message.TextValue(strings.Repeat("€", 5000))
	for i := range 2 * MaxUndeclared {
		l.Put(reading([]string{fmt.Sprint(i)}, long), 0, nil)
	}
	if l.Len() != MaxUndeclared {
		t.Errorf("%d points are kept", l.Len())
	}
	first := l.Get("0")
	if want := strings.Repeat("€", secret.ClipAt/3) + "…"; first.Value.Text() != want {
		t.Errorf("the first is %v", first.Value)
	}
	if err := first.Usable(0, Never, MaxAge(0)); !errors.Is(err, ErrClipped) {
		t.Errorf("acting on the start of a text: got %v", err)
	}
	l.Put(reading([]string{"needed"}, long), 0, map[string]bool{"needed": true})
	if l.Get("needed").Value != long {
		t.Error("a needed point was not kept whole")
	}
}

func TestDevicesShareABudgetAndGiveItBack(t *testing.T) {
	budget := NewBudget(1500)
	points := budget.points.Load()
	picture := reading([]string{"picture"}, message.TextValue(strings.Repeat("x", 1000)))
	first := New(nil, budget)
	second := New(nil, budget)
	first.Put(picture, 0, nil)
	first.Put(picture, 0, nil)
	second.Put(picture, 0, nil)
	if first.Get("picture").Clipped || !second.Get("picture").Clipped {
		t.Error("only the first device's picture should have fitted")
	}
	first.Clear()
	second.Put(picture, 0, nil)
	if second.Get("picture").Clipped {
		t.Error("the room of a cleared device was not used")
	}
	second.Clear()
	if budget.points.Load() != points || budget.textBytes.Load() != 1500 {
		t.Errorf("%d points and %d bytes are left", budget.points.Load(), budget.textBytes.Load())
	}
}

func TestNoReaderSeesHalfOfAReading(t *testing.T) {
	names := []string{"high", "low"}
	l := New(nil, NewBudget(0))
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() {
		for n := range int64(20_000) {
			l.Put(reading(names, message.IntValue(n), message.IntValue(n)), n, nil)
		}
	})
	for range 20_000 {
		var got [2]Sample
		l.Fill(got[:], names)
		if got[0] != got[1] {
			t.Fatalf("got %+v", got)
		}
	}
}

func BenchmarkPut(b *testing.B) {
	for _, n := range []int{100, 1000} {
		for _, shape := range []string{"whole", "partial"} {
			b.Run(fmt.Sprint(n, "points/", shape), func(b *testing.B) {
				names := make([]string, n)
				values := make([]message.Value, n)
				for i := range names {
					names[i] = fmt.Sprint("r", i)
					values[i] = message.IntValue(int64(i))
				}
				if shape == "partial" {
					values[0] = message.Value{}
				}
				m := reading(names, values...)
				l := New(m.Schema, NewBudget(0))
				b.ReportAllocs()
				for b.Loop() {
					l.Put(m, 0, nil)
				}
			})
		}
	}
}
