package rules

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// recorder is a host that keeps what it is given.
type recorder struct {
	state state.Dir
	store *state.Store
	peers Peers
	write func(device string, value message.Value) error

	mu      sync.Mutex
	emitted []*message.Message
}

func (r *recorder) host() Host {
	return Host{
		Emit:  r.emit,
		Write: r.writePoint,
		State: r.state,
		Store: r.store,
		Peers: r.peers,
		Log:   slog.New(slog.DiscardHandler),
	}
}

func (r *recorder) emit(batch []*message.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range batch {
		r.store.Apply(m.Changes)
		m.Settle()
		if !m.IsCarrier() {
			r.emitted = append(r.emitted, m)
		}
	}
}

func (r *recorder) writePoint(_ context.Context, _, device, _ string, value message.Value) error {
	if r.write == nil {
		return nil
	}
	return r.write(device, value)
}

// values lists one value of each message of a type.
func (r *recorder) values(messageType, name string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []string
	for _, m := range r.emitted {
		if m.Schema.Type == messageType {
			all = append(all, m.Get(name).String())
		}
	}
	return strings.Join(all, " ")
}

func reading(device string, n, temp int64) *message.Message {
	return message.NewEvent(message.Telemetry, device, message.Normal, message.IntField("n", n), message.IntField("temp", temp))
}

func process(e *Engine, batch ...*message.Message) { e.Process(batch) }

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting")
		}
	}
}

func TestAWaitingWriteHoldsUpOnlyItsDevicesBuffering(t *testing.T) {
	release := make(chan struct{})
	r := &recorder{write: func(string, message.Value) error { <-release; return nil }}
	chains := `main: [{alarm: {type: hot, when: temp > 90}}, {switch: {on: temp == 1, off: "true"}, for: boiler, next: {on: act}}]
act: [{write: {point: pump, value: true}}, {compute: {n: n * %d}}]`
	e := New(mustCompile(t, fmt.Sprintf(chains, 10), plant), r.host())
	process(e, reading("a", 1, 1), reading("a", 2, 99), reading("b", 3, 0))
	expect(t, r.values(message.Telemetry, "n"), "3")
	expect(t, r.values(AlarmEvent, "state"), "created")
	e.Swap(mustCompile(t, fmt.Sprintf(chains, 100), plant))
	close(release)
	e.Close()
	expect(t, r.values(message.Telemetry, "n"), "3 100 2")
}

func TestWritesToOnePointKeepTheirOrderAcrossNodes(t *testing.T) {
	release := make(chan struct{})
	var written []string
	r := &recorder{write: func(_ string, v message.Value) error { <-release; written = append(written, v.String()); return nil }}
	e := New(mustCompile(t, `main: [{filter: temp > 0, for: boiler, next: {true: on, false: off}}]
on: [{write: {point: pump, value: true}}]
off: [{write: {point: pump, value: false}}]`, plant), r.host())
	process(e, reading("a", 1, 1), reading("a", 2, 1), reading("a", 3, 0), reading("a", 4, 0), reading("a", 5, 1))
	close(release)
	e.Close()
	expect(t, strings.Join(written, " "), "true false true")
	expect(t, r.values(message.Telemetry, "n"), "1 2 3 4 5")
}

func TestAnOldReadingNeitherRaisesNorWrites(t *testing.T) {
	r := &recorder{write: func(string, message.Value) error { t.Error("written"); return nil }}
	e := New(mustCompile(t, "main: [{alarm: {type: hot, when: temp > 90}}, "+stop+"]", plant), r.host())
	old := reading("a", 1, 99)
	old.Stamp = old.Stamp.Shifted(-11_000)
	process(e, old)
	e.Close()
	expect(t, r.values(AlarmEvent, "state"), "")
	expect(t, r.values(message.Telemetry, "n"), "1")
	expect(t, r.values("audit", "message"), "the reading is over 10s old")
}

func TestAPanicFailsOneMessage(t *testing.T) {
	p := mustCompile(t, "main: [{pass: {}}, {compute: {n: -n}}]", plant)
	r := &recorder{}
	p.nodes[0].step = StepFunc(func(_ *Node, msg *Message) Outcome { return []Outcome{Passed}[msg.Get("temp").Int()] })
	e := New(p, r.host())
	process(e, reading("a", 1, 0), reading("a", 2, 1), reading("a", 3, 0))
	expect(t, r.values(message.Telemetry, "n"), "-1 -2 -3")
	if s := e.Stats()[0]; s.Messages != 3 || s.Failures != 1 || !strings.Contains(s.LastError, "index out of range") {
		t.Errorf("%+v", s)
	}
}

func TestAReloadKeepsUnchangedNodesAndFlushesTheRest(t *testing.T) {
	r := &recorder{}
	const window, alarm = "{window: {every: 1m, points: {n: sum}}}", "{alarm: {type: hot, when: temp > 1}}"
	sim := Simulate(mustCompile(t, "main: ["+alarm+", "+window+"]", plant), r.host(), time.Unix(0, 0), nil)
	sim.Feed(reading("a", 1, 5))
	sim.Swap(mustCompile(t, "main: [{pass: {}}, {alarm: {type: hot, when: temp > 2}}, "+window+"]", plant))
	sim.Feed(reading("a", 2, 5))
	expect(t, r.values(AlarmEvent, "state"), "created")
	sim.Swap(mustCompile(t, "", plant))
	expect(t, r.values(message.Telemetry, "n_sum"), "null null 3")
	expect(t, r.values(AlarmEvent, "state"), "created cleared")
}

func TestADeviceUnderAParentHasItsRulesAndItsOwnState(t *testing.T) {
	r := &recorder{}
	e := New(mustCompile(t, "main: [{total: {point: n, of: value}, for: a}]", plant), r.host())
	process(e, reading("a/1", 1, 0), reading("a/2", 5, 0), reading("a/1", 1, 0), reading("c/1", 1, 0))
	expect(t, r.values(message.Telemetry, "n_total"), "1 5 2 null")
}

func TestDamagedStateIsReported(t *testing.T) {
	r := &recorder{state: state.Dir(t.TempDir()), store: state.NewStore()}
	if err := os.WriteFile(filepath.Join(string(r.state), "alarms.json"), []byte(`{"dev`), 0o600); err != nil {
		t.Fatal(err)
	}
	New(mustCompile(t, "", plant), r.host()).Close()
	expect(t, r.values("rules_state_lost", "file"), "alarms")
}

// Whatever waits, fails, pauses or is reloaded, each reading is buffered once and in order, and is not changed in place.
func TestEveryReadingComesOutOnceInOrder(t *testing.T) {
	var site Site
	for i := range 9 {
		site.Devices = append(site.Devices,
			Device{Name: fmt.Sprint(i), Points: []string{"n", "temp", "pump"}, Writable: []string{"pump"}})
	}
	const chains = `main:
- {alarm: {type: hot, when: temp > %d}, next: {active: act}}
- {lookup: {first: {device: "0", point: temp}}}
- {fork: side}
- {compute: {temp: 100 / temp}}
- {compute: {odd: "count(1..3, # > n)"}, for: ["1", "2", "3"]}
- {switch: {some: n %% 7 == 0, rest: "true"}, next: {some: [act, buffer]}}
act: [{write: {device: "0", point: pump, expr: n}}]
side: [{delay: 2ms}, {set: {device: "0"}}, {window: {every: 10ms, points: {n: count}}, next: {summary: sum}}]
sum: [{set: {type: summary}}]`
	var writes, settled atomic.Int64
	r := &recorder{write: func(string, message.Value) error {
		return []error{nil, nil, ErrOutcomeUnknown, ErrUnreachable}[writes.Add(1)%4]
	}}
	e := New(mustCompile(t, fmt.Sprintf(chains, 5), site), r.host())
	random := rand.New(rand.NewPCG(3, 4))
	var rows, copies [][]message.Value
	for round := range 150 {
		var batch []*message.Message
		for range random.IntN(40) {
			m := reading(fmt.Sprint(random.IntN(9)), int64(len(rows)), random.Int64N(9))
			m.Receipt = func() { settled.Add(1) }
			batch = append(batch, m)
			rows = append(rows, m.Values)
			copies = append(copies, slices.Clone(m.Values))
		}
		e.Process(batch)
		if round%20 == 0 {
			e.Swap(mustCompile(t, strings.Replace(fmt.Sprintf(chains, round%7), "10ms", fmt.Sprint(10+round/40, "ms"), 1), site))
			e.Stats()
		}
	}
	e.Close()
	seen := 0
	counted := 0
	last := map[string]int64{}
	for _, m := range r.emitted {
		switch m.Schema.Type {
		case "summary":
			counted += int(m.Get("n_count").Int())
		case message.Telemetry:
			n := m.Get("n").Int()
			if previous, ok := last[m.Device]; ok && n <= previous {
				t.Fatalf("device %s: %d after %d", m.Device, n, previous)
			}
			seen++
			last[m.Device] = n
		}
	}
	if seen != len(rows) || counted != len(rows) {
		t.Errorf("of %d readings %d were buffered and %d counted", len(rows), seen, counted)
	}
	if int(settled.Load()) != len(rows) {
		t.Errorf("of %d readings %d were settled", len(rows), settled.Load())
	}
	if writes.Load() == 0 {
		t.Error("nothing was written")
	}
	if !slices.EqualFunc(rows, copies, slices.Equal) {
		t.Error("a reading's values were changed in place")
	}
}

func TestHTTPKeepsToItsBurstAndItsSecrets(t *testing.T) {
	var atOnce, tooMany atomic.Int64
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if atOnce.Add(1) > 2 {
			tooMany.Add(1)
		}
		defer atOnce.Add(-1)
		<-release
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/4":
			http.Redirect(w, r, "/1", http.StatusFound)
		case "/5":
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprintf(w, `{"n":"%s%s"}`, r.Header.Get("X-Key"), body[5:6])
		}
	}))
	defer server.Close()
	r := &recorder{}
	chains := `main: [{http: {url: "` + server.URL + `/{{ n }}?token=hush",
  headers: {X-Key: k}, body: values, replace: true, burst: 2, timeout: 1m}}]`
	e := New(mustCompile(t, chains, plant), r.host())
	process(e, reading("a", 1, 0), reading("a", 2, 0), reading("a", 3, 0), reading("a", 4, 0))
	eventually(t, func() bool { return atOnce.Load() >= 2 })
	close(release)
	eventually(t, func() bool { return e.Stats()[0].Waiting == 0 })
	process(e, reading("a", 5, 0))
	eventually(t, func() bool { return e.Stats()[0].Waiting == 0 })
	e.Close()
	expect(t, r.values(message.Telemetry, "n"), "k1 k2 k3 4 5")
	if s := e.Stats()[0]; tooMany.Load() > 0 || s.Failures != 2 || strings.Contains(s.LastError, "hush") {
		t.Errorf("%d requests were past the burst, %+v", tooMany.Load(), s)
	}
}

// The copy of each answer is late: it comes once the next request has arrived, just ahead of the real answer.
func TestHTTPDoesNotTakeACopyOfAnAnswerForTheNext(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, stream, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		previous := ""
		for r != nil {
			answer := "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n" + r.URL.Path[1:]
			_, _ = io.WriteString(conn, previous+answer)
			previous = answer
			r, _ = http.ReadRequest(stream.Reader)
		}
	}))
	defer server.Close()
	r := &recorder{}
	chains := `main: [{http: {url: "` + server.URL + `/{{ n }}", method: GET, into: echo, timeout: 1m}}]`
	e := New(mustCompile(t, chains, plant), r.host())
	process(e, reading("a", 1, 0), reading("a", 2, 0), reading("a", 3, 0), reading("a", 4, 0))
	eventually(t, func() bool { return len(strings.Fields(r.values(message.Telemetry, "echo"))) == 4 })
	e.Close()
	expect(t, r.values(message.Telemetry, "echo"), "1 2 3 4")
}

func TestHTTPTakesNoValueThatMayHaveBeenCutShort(t *testing.T) {
	const sized, unsized = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n", "HTTP/1.0 200 OK\r\n\r\n"
	for _, c := range []struct{ answer, settings, want string }{
		{sized + "21", "", "21"},
		{sized + "21.5", "", "bad: the answer is longer than its Content-Length says"},
		{unsized + "21", "", "bad: the answer has no length"},
		{unsized + "21.5\n", "", "21.5"},
		{unsized + "[21.5]", "", "[21.5]"},
		{unsized + "21.5", `end: '\.\d$'`, "21.5"},
		{unsized + "21", `end: '\.\d$'`, "bad: the answer does not match `end`"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, c.answer)
		}))
		r := &recorder{}
		chains := `main: [{http: {url: "` + server.URL + `", method: GET, into: echo, timeout: 1m, ` + c.settings + `}}]`
		e := New(mustCompile(t, chains, plant), r.host())
		process(e, reading("a", 1, 0))
		eventually(t, func() bool { return r.values(message.Telemetry, "echo") != "" })
		e.Close()
		server.Close()
		if got := r.values(message.Telemetry, "echo"); !strings.HasPrefix(got, c.want) {
			t.Errorf("%q with {%s} gave %q, want %q", c.answer, c.settings, got, c.want)
		}
	}
}

func TestAGetThatIsMadeForItsEffectIsSentOnce(t *testing.T) {
	var toggles atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/4" {
			toggles.Add(1)
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	r := &recorder{}
	e := New(mustCompile(t, `main: [{http: {url: "`+server.URL+`/{{ n }}", method: GET, timeout: 1m}}]`, plant), r.host())
	process(e, reading("a", 1, 0), reading("a", 2, 0), reading("a", 3, 0), reading("a", 4, 0))
	eventually(t, func() bool { return r.values(message.Telemetry, "n") == "1 2 3 4" })
	e.Close()
	if toggles.Load() != 1 {
		t.Errorf("the request that got no answer was sent %d times", toggles.Load())
	}
}

func TestTimersRunOnTheRealClock(t *testing.T) {
	r := &recorder{}
	chains := "t: [{timer: {every: 10ms, count: 3}}, {delay: 5ms}, {compute: {n: 1}}, {send: {}}]"
	e := New(mustCompile(t, chains, plant), r.host())
	defer e.Close()
	eventually(t, func() bool { return r.values("timer", "n") == "1 1 1" })
}

func TestAWindowOutlastsAStepOfTheClock(t *testing.T) {
	r := &recorder{}
	chains := "main: [{window: {every: 1m, points: {n: sum}}}, {keep: n_sum}]"
	sim := Simulate(mustCompile(t, chains, plant), r.host(), time.Unix(600, 0), nil)
	for i := range 12 {
		if i == 3 {
			sim.now.Unix -= 3600_000
		}
		sim.Feed(reading("a", 1, 0))
		sim.Advance(sim.now.Unix + 10_000)
	}
	sim.Close()
	expect(t, r.values(message.Telemetry, "n_sum"), "6 6")
}

func TestDevicesOwnClocksDoNotUpsetNodes(t *testing.T) {
	r := &recorder{}
	chains := "main: [{alarm: {type: hot, when: temp > 90}, for: a}, {window: {every: 1m, points: {n: sum}}}, {keep: n_sum}]"
	sim := Simulate(mustCompile(t, chains, plant), r.host(), time.Unix(6000, 0), nil)
	dated := func(m *message.Message, off time.Duration) {
		m.Stamp = sim.now.Shifted(off.Milliseconds())
		process(sim.Engine, m)
		sim.Advance(sim.now.Unix + 1000)
	}
	dated(reading("a", 1, 0), 1000*time.Hour)
	dated(reading("a", 2, 99), 0)
	dated(reading("b", 10, 0), -time.Hour)
	dated(reading("b", 20, 0), -time.Hour)
	sim.Advance(sim.now.Unix + 120_000)
	expect(t, r.values(AlarmEvent, "state"), "created")
	expect(t, r.values(message.Telemetry, "n_sum"), "3 30")
}

func TestTraceFollowsOneDeviceAtItsRate(t *testing.T) {
	chains := "main: [{compute: {f: temp * 1.8 + 32}}, {remove: temp}, {filter: f < 0}]"
	e := New(mustCompile(t, chains, plant), (&recorder{}).host())
	tracer, stop := e.Trace("a", 1e-6)
	process(e, reading("b", 1, 0), reading("a", 2, 21), reading("a", 3, 0))
	stop()
	var steps []string
	for len(tracer.Steps) > 0 {
		s := <-tracer.Steps
		steps = append(steps, fmt.Sprintf("%s at %q by %q, set %v, removed %v", s.Event, s.Node, s.Relation, s.Set, s.Removed))
	}
	expect(t, strings.Join(steps, "\n"), `entered at "" by "", set map[], removed []
node at "main.1" by "success", set map[f:69.8], removed []
node at "main.2" by "success", set map[], removed [temp]
node at "main.3" by "false", set map[], removed []
dropped at "" by "", set map[], removed []`)
}
