package budget

import (
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// spend sends that many bytes, with no headers.
func spend(t *testing.T, b *Budget, uplink string, bytes int64) {
	t.Helper()
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, far) }()
	conn := (&link.Meter{Bill: b.Bill(uplink)}).Count(near)
	defer conn.Close()
	if _, err := conn.Write(make([]byte, bytes)); err != nil {
		t.Fatal(err)
	}
}

func on(month time.Month, day int) clock.Stamp {
	return clock.Stamp{Unix: time.Date(2100, month, day, 0, 0, 0, 0, time.UTC).UnixMilli()}
}

func TestLanesWaitInTurnAndAlarmsNever(t *testing.T) {
	var states []string
	settings := Settings{Monthly: 1000, FirstDay: 15, Uplinks: []string{"sim"}}
	b := Open(state.NewStore(), settings, func(m *message.Message) { states = append(states, m.Get("state").Text()) })
	b.update(on(time.June, 15))
	wantHeld := func(want ...message.Lane) {
		t.Helper()
		for _, lane := range message.BufferLanes {
			if b.Holds("sim", lane) != slices.Contains(want, lane) || b.Holds("lan", lane) {
				t.Errorf("at %d bytes, lane %d is held: %t", b.used(), lane, b.Holds("sim", lane))
			}
		}
	}
	spend(t, b, "lan", 5000)
	spend(t, b, "sim", 899)
	wantHeld()
	if normal, high := b.Spare("sim", message.Normal), b.Spare("sim", message.High); normal != 1 || high != 101 {
		t.Errorf("the lanes have %d and %d bytes to spare", normal, high)
	}
	if b.Allows("sim", 1) != nil || b.Allows("sim", 2) == nil || b.Allows("lan", 5000) != nil {
		t.Error("downloads do not keep to the budget")
	}
	spend(t, b, "sim", 1)
	wantHeld(message.Normal)
	b.update(on(time.June, 20))
	spend(t, b, "sim", 100)
	b.update(on(time.July, 14))
	wantHeld(message.Normal, message.High)
	b.update(on(time.July, 15))
	wantHeld()
	if want := []string{"near", "spent", "within"}; !slices.Equal(states, want) {
		t.Errorf("reported %q, want %q", states, want)
	}
}

func TestTheMonthIsProjectedAndOutlastsACrashAndAWrongClock(t *testing.T) {
	store := state.NewStore()
	b := Open(store, Settings{FirstDay: 1}, nil)
	b.update(on(time.June, 1))
	spend(t, b, "sim", 1000)
	b.update(on(time.June, 11))
	if got := b.Status(on(time.June, 11)); got.Used != 1000 || got.Projected != 3000 || got.Ends != on(time.July, 1).Time().UTC() {
		t.Errorf("got %+v", got)
	}

	// Today's date is long before the count's, as after a clock has been put right.
	b = Open(store.AfterCrash(), Settings{FirstDay: 1}, nil)
	b.update(clock.Stamp{Unix: on(time.December, 1).Unix, Unsynced: true})
	if got := b.Status(clock.Now()).Used; got != 1000 {
		t.Errorf("%d bytes are left of 1000", got)
	}
}
