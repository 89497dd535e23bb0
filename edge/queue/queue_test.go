package queue

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"tidegate/internal/message"
)

// Whatever is pushed and taken, each message comes out or is counted, once, and in its device's order.
func TestEveryMessageIsTakenInOrderOrCounted(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	limits := [...]int{message.Normal: 100, message.High: 7}
	q := New(Limits{High: limits[message.High], Normal: limits[message.Normal]})
	type key struct {
		device string
		lane   message.Lane
	}
	model := map[key][]*message.Message{}
	leave := func(m *message.Message) {
		k := key{m.Device, m.Lane}
		if len(model[k]) == 0 || model[k][0] != m {
			t.Fatalf("a message of %v left out of turn", k)
		}
		model[k] = model[k][1:]
	}
	var dropped [len(limits)]int64
	for range 20000 {
		if random.IntN(40) == 0 {
			for _, m := range take(q, random.IntN(50)) {
				leave(m)
			}
			continue
		}
		m := &message.Message{Device: fmt.Sprint(random.IntN(1 + random.IntN(9))), Lane: message.Lane(random.IntN(2))}
		m.Receipt = func() {
			leave(m)
			dropped[m.Lane]++
		}
		model[key{m.Device, m.Lane}] = append(model[key{m.Device, m.Lane}], m)
		q.Push(m)
		if length := q.Stats(m.Lane).Length; length > limits[m.Lane] {
			t.Fatalf("the %v lane holds %d", m.Lane, length)
		}
	}
	for _, m := range take(q, 200) {
		leave(m)
	}
	for k, left := range model {
		if len(left) > 0 {
			t.Errorf("%d messages of %v never left", len(left), k)
		}
	}
	for _, lane := range message.Lanes {
		if loss := q.TakeLoss(lane); loss.Count != dropped[lane] || loss.Count == 0 || q.Stats(lane).Dropped != loss.Count {
			t.Errorf("the %v lane reports %d drops, want %d", lane, loss.Count, dropped[lane])
		}
	}
}

func take(q *Queue, most int) (taken []*message.Message) {
	for range most {
		if m := q.Next(); m != nil {
			taken = append(taken, m)
		}
	}
	return taken
}

// places lists where a device's messages come among all that the queue holds.
func places(q *Queue, device string) (found []int) {
	for place, m := range take(q, 10_000) {
		if m.Device == device {
			found = append(found, place)
		}
	}
	return found
}

func TestAFloodNeitherDelaysNorDisplacesAnotherDevice(t *testing.T) {
	for _, flood := range []struct{ messages, values int }{{5000, 1}, {50, 100_000}} {
		q := New(Limits{High: 1, Normal: 1000})
		values := make([]message.Value, flood.values)
		for i := range flood.messages {
			q.Push(&message.Message{Device: "flood", Values: values})
			if i == 0 || i == 20 || i == flood.messages-1 {
				q.Push(&message.Message{Device: "quiet"})
			}
		}
		if got := places(q, "quiet"); !slices.Equal(got, []int{1, 3, 5}) || q.Stats(message.Normal).Dropped == 0 {
			t.Errorf("%+v: the quiet device's messages came at %v", flood, got)
		}
	}
}

func TestTheHighLaneGoesFirstButCannotStopTheNormalOne(t *testing.T) {
	q := New(Limits{High: 1000, Normal: 1000})
	q.Push(&message.Message{Device: "meter"})
	for range 100 {
		q.Push(&message.Message{Device: "door", Lane: message.High})
	}
	if got := places(q, "meter"); !slices.Equal(got, []int{highRun}) {
		t.Errorf("the normal message came at %v", got)
	}
}

func TestBytesAreBoundedToo(t *testing.T) {
	q := New(Limits{High: 1, Normal: 10000})
	values := make([]message.Value, 10000)
	for range 1000 {
		q.Push(&message.Message{Values: values})
	}
	stats := q.Stats(message.Normal)
	fitting := laneBytes / (&message.Message{Values: values}).Size()
	if stats.Length != fitting || stats.Dropped != int64(1000-stats.Length) {
		t.Errorf("got %+v", stats)
	}
}

func TestAHoldKeepsOnlyAFewNormalMessagesFromTheConsumer(t *testing.T) {
	for name, c := range map[string]struct {
		limit, pushed int
		lane          message.Lane
		wakes         bool
	}{
		"a few":                  {limit: 1000, pushed: mostHeld - 1, lane: message.Normal},
		"many":                   {limit: 1000, pushed: mostHeld, lane: message.Normal, wakes: true},
		"half of a short lane":   {limit: 10, pushed: 5, lane: message.Normal, wakes: true},
		"one of a high priority": {limit: 1000, pushed: 1, lane: message.High, wakes: true},
	} {
		q := New(Limits{High: c.limit, Normal: c.limit})
		q.Hold()
		for range c.pushed {
			q.Push(&message.Message{Lane: c.lane})
		}
		if woken := len(q.Ready()) > 0; woken != c.wakes {
			t.Errorf("%s: the consumer is woken: %v", name, woken)
		}
		q.Release()
		if len(q.Ready()) == 0 {
			t.Errorf("%s: the consumer sleeps on after the release", name)
		}
	}
}
