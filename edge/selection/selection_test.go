package selection

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
)

// site has an uplink `lan` that takes everything, and one `sim` with the settings under test.
type site struct {
	*Selector
	catchingUp bool

	mu       sync.Mutex
	buffered []*message.Message
}

func newSite(t testing.TB, sim Settings) *site {
	return openSite(t, sim, state.NewStore())
}

func openSite(t testing.TB, sim Settings, store *state.Store) *site {
	s := &site{}
	s.Selector = New(func(batch []*message.Message) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.buffered = append(s.buffered, batch...)
		for _, m := range batch {
			store.Apply(m.Changes)
			m.Changes = nil
		}
	}, store)
	catchingUp := func() bool { return s.catchingUp }
	s.Configure([]Uplink{{Name: "lan"}, {Name: "sim", Settings: sim, CatchingUp: catchingUp}}, func() {})
	t.Cleanup(s.Close)
	return s
}

func (s *site) send(messageType, device string, fields ...message.Field) {
	m := message.NewEvent(messageType, device, message.Normal, fields...)
	m.Stamp = clock.Stamp{Unix: time.Now().UnixMilli()}
	s.Append([]*message.Message{m})
}

func (s *site) to(uplink string) []*message.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.buffered), func(m *message.Message) bool { return !m.GoesTo(uplink) })
}

func (s *site) want(t *testing.T, uplink string, want ...string) {
	t.Helper()
	var got []string
	for _, m := range s.to(uplink) {
		words := []string{m.Schema.Type, m.Device}
		for i, name := range m.Schema.Names {
			words = append(words, fmt.Sprintf("%s=%v", name, m.Values[i]))
		}
		got = append(got, strings.Join(words, " "))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s got\n%s\nwant\n%s", uplink, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func pump(on bool) message.Field { return message.Field{Name: "pump", Value: message.BoolValue(on)} }

func TestAnUplinkTakesOnlyItsDevicesPointsAndTypes(t *testing.T) {
	only := Only{Devices: []string{"meter-*", "rooms"}, Points: []string{"kw*"}, Types: []string{"telemetry", "alarm"}}
	s := newSite(t, Settings{Only: only})
	s.send("telemetry", "meter-1", message.IntField("kw", 1), message.IntField("volts", 230), message.IntField("kwh", 2))
	s.send("telemetry", "meter-2", message.IntField("volts", 231))
	s.send("telemetry", "rooms/hall", message.IntField("kw", 3))
	s.send("telemetry", "boiler", message.IntField("kw", 4))
	s.send("alarm", "meter-1", message.IntField("since", 5))
	s.send("audit", "meter-1")
	s.send("dropped", "")
	s.want(t, "sim", "telemetry meter-1 kw=1 kwh=2", "telemetry rooms/hall kw=3", "alarm meter-1 since=5", "dropped ")
	if all := s.to("lan"); len(all) != 7 || len(all[0].Values) != 3 {
		t.Errorf("the other uplink got %d messages", len(all))
	}
}

func TestAValueKeepsItsMarks(t *testing.T) {
	s := newSite(t, Settings{})
	marks := map[string][]string{"kw_mean": {"partial"}, "volts_mean": {"partial"}}
	s.Configure([]Uplink{{Name: "sim", Settings: Settings{Only: Only{Points: []string{"kw*"}}}, Marks: marks}}, func() {})
	partial := message.Field{Name: "partial", Value: message.BoolValue(true)}
	s.send("telemetry", "meter", message.IntField("kw_mean", 1), message.IntField("volts_mean", 230), partial)
	s.send("telemetry", "meter", message.IntField("volts_mean", 231), partial)
	s.want(t, "sim", "telemetry meter kw_mean=1 partial=true")
}

func TestThinningPassesStatesAtOnceAndKeepsBackNoLastValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, Settings{Thin: time.Minute})
		for _, level := range []int64{1, 2, 3} {
			s.send("telemetry", "tank", message.IntField("level", level), pump(false))
		}
		s.send("telemetry", "tank", message.IntField("level", 4), pump(true))
		s.send("telemetry", "tank", message.IntField("level", 5))
		time.Sleep(2 * time.Minute)
		s.send("telemetry", "well", message.IntField("depth", 6))
		s.send("telemetry", "well", message.IntField("depth", 7))
		s.send("offline", "well")
		s.want(t, "sim",
			"telemetry tank level=1 pump=false", "telemetry tank level=4 pump=true", "telemetry tank level=5",
			"telemetry well depth=6", "telemetry well depth=7", "offline well")
	})
}

func TestAThinnedValueHasTheTimeOfItsOwnReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, Settings{Thin: time.Minute})
		random := rand.New(rand.NewPCG(1, 2))
		last := map[string]int64{}
		for range 3600 {
			time.Sleep(time.Second)
			name := fmt.Sprint("p", random.IntN(5))
			last[name] = time.Now().UnixMilli()
			s.send("telemetry", "meter", message.IntField(name, last[name]))
		}
		s.Close()
		sent := s.to("sim")
		for _, m := range sent {
			if m.Values[0].Int() != m.Stamp.Unix || len(m.Values) != 1 {
				t.Fatalf("%v is dated %d", m.Values, m.Stamp.Unix)
			}
			if last[m.Schema.Names[0]] == m.Stamp.Unix {
				delete(last, m.Schema.Names[0])
			}
		}
		if len(last) > 0 || len(sent) > 5*62 || len(sent) < 5*55 {
			t.Errorf("%d readings were sent, and these last values were not: %v", len(sent), last)
		}
	})
}

func TestHeldValuesAreSentOnceAfterACrash(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		settings := Settings{Thin: time.Minute}
		s := newSite(t, settings)
		s.send("telemetry", "well", message.IntField("depth", 1))
		s.send("telemetry", "well", message.IntField("depth", 2))
		time.Sleep(90 * time.Second)
		s.send("telemetry", "tank", message.IntField("level", 3), message.IntField("temp", 4), message.IntField("flow", 5))
		time.Sleep(time.Second)
		s.send("telemetry", "tank", message.IntField("temp", 6), message.IntField("flow", 7))
		read := time.Now().UnixMilli()
		time.Sleep(time.Second)
		s.send("telemetry", "tank", message.IntField("level", 8))
		s.want(t, "sim", "telemetry well depth=1", "telemetry well depth=2", "telemetry tank level=3 temp=4 flow=5")

		next := openSite(t, settings, s.store.AfterCrash())
		next.want(t, "sim", "telemetry tank temp=6 flow=7", "telemetry tank level=8")
		next.want(t, "lan")
		if got := next.to("sim"); len(got) == 2 && (got[0].Stamp.Unix != read || got[1].Stamp.Unix != read+1000) {
			t.Errorf("they are dated %d and %d, and the first was read at %d", got[0].Stamp.Unix, got[1].Stamp.Unix, read)
		}
		openSite(t, settings, next.store.AfterCrash()).want(t, "sim")
	})
}

func TestThinningHoldsBackNoAmountAndNoSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t, Settings{})
		s.Configure([]Uplink{{
			Name:     "sim",
			Settings: Settings{Thin: time.Minute},
			Marks:    map[string][]string{"used": {"used_estimated"}},
			Amounts:  map[string]bool{"used": true},
		}}, func() {})
		estimated := message.Field{Name: "used_estimated", Value: message.BoolValue(true)}
		s.send("telemetry", "meter", message.IntField("kw", 1), message.IntField("used", 5), estimated)
		s.send("telemetry", "meter", message.IntField("kw", 2), message.IntField("used", 0))
		s.send("telemetry", "meter", message.IntField("kw", 3), message.IntField("used", 5), estimated)
		s.send("telemetry", "meter", message.IntField("kw", 4), message.IntField("used", 6))
		for _, mean := range []int64{7, 8} {
			summary := message.NewEvent("telemetry", "meter", message.Normal, message.IntField("kw_mean", mean))
			summary.Summary = true
			s.Append([]*message.Message{summary})
		}
		s.send("telemetry", "pulses", message.IntField("used", 1))
		s.send("telemetry", "pulses", message.IntField("used", 0))
		s.send("telemetry", "pulses", message.IntField("used", 2))
		s.want(t, "sim",
			"telemetry meter kw=1 used=5 used_estimated=true",
			"telemetry meter used=5 used_estimated=true",
			"telemetry meter used=6",
			"telemetry meter kw_mean=7",
			"telemetry meter kw_mean=8",
			"telemetry pulses used=1",
			"telemetry pulses used=2")

		next := openSite(t, Settings{Thin: time.Minute}, s.store.AfterCrash())
		next.want(t, "sim", "telemetry meter kw=4")
		if left := next.store.Keys(heldOwner); len(left) > 0 {
			t.Errorf("the store still has %v", left)
		}
	})
}

func TestLiveReadingsGoAheadOnlyDuringABacklog(t *testing.T) {
	s := newSite(t, Settings{LiveFirst: true})
	for _, catchingUp := range []bool{false, true, false} {
		s.catchingUp = catchingUp
		s.send("telemetry", "tank", pump(true))
	}
	for uplink, want := range map[string][]message.Lane{
		"sim": {message.Normal, message.High, message.Normal},
		"lan": {message.Normal, message.Normal, message.Normal},
	} {
		var got []message.Lane
		for _, m := range s.to(uplink) {
			got = append(got, m.Lane)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", uplink, got, want)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	for name, settings := range map[string]Settings{"only": {Only: Only{Points: []string{"p1*"}}}, "thin": {Thin: time.Minute}} {
		for _, points := range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/%d", name, points), func(b *testing.B) {
				s := newSite(b, settings)
				var fields []message.Field
				for i := range points {
					fields = append(fields, message.IntField(fmt.Sprint("p", i), 1))
				}
				m := message.NewEvent("telemetry", "meter", message.Normal, fields...)
				for b.Loop() {
					m.Uplinks = nil
					s.Append([]*message.Message{m})
					s.mu.Lock()
					s.buffered = s.buffered[:0]
					s.mu.Unlock()
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*points), "ns/value")
			})
		}
	}
}

func TestAnEventAboutAPointThatIsNotTakenStaysBack(t *testing.T) {
	s := newSite(t, Settings{Only: Only{Points: []string{"kw"}}})
	s.send("audit", "meter", message.TextField("point", "pin"), message.IntField("value", 1234))
	s.send("audit", "meter", message.TextField("point", "kw"), message.IntField("value", 5))
	s.send("online", "meter")
	s.want(t, "sim", "audit meter point=kw value=5", "online meter")
}

func TestAnEntryWithASlashInItsNameTakesWhatItDiscovers(t *testing.T) {
	s := newSite(t, Settings{Only: Only{Devices: []string{"hall/rooms"}}})
	s.send("telemetry", "hall/rooms/7", message.IntField("temp", 21))
	s.send("telemetry", "hall/boiler", message.IntField("temp", 80))
	s.want(t, "sim", "telemetry hall/rooms/7 temp=21")
}

func TestAnEntryDoesNotTakeADeviceThatIsDeclaredUnderItsName(t *testing.T) {
	only := Only{Devices: []string{"hall"}}.Among(func(name string) bool { return name == "hall" || name == "hall/pump" })
	s := newSite(t, Settings{Only: only})
	s.send("telemetry", "hall/7", message.IntField("temp", 21))
	s.send("telemetry", "hall/pump", message.IntField("speed", 80))
	s.send("alarm", "hall/pump", message.IntField("since", 5))
	s.want(t, "sim", "telemetry hall/7 temp=21")
}

func TestOnlyMayNameADeviceThatAnEntryWillDiscover(t *testing.T) {
	for device, valid := range map[string]bool{"hall/rooms/7": true, "hall/rooms": true, "hall/roms/7": false} {
		doc := conf.Parse("only.yaml", []byte("devices: ["+device+"]"))
		only := Only{Devices: []string{device}}
		only.Check(doc.Root(), []rules.Device{{Name: "hall/rooms"}})
		if err := doc.Err(); (err == nil) != valid {
			t.Errorf("%s: got %v, want valid = %v", device, err, valid)
		}
	}
}
