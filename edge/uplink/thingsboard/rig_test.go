package thingsboard

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/internal/clock"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/internal/state"
	"tidegate/rules"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

// rig is the uplink between a strict server and the real command path, with devices that only record.
type rig struct {
	*tbsim.Server
	t         *testing.T
	name      string // the gateway's
	dir, yaml string
	timing    timing
	faulty    bool // the test provokes faults
	transport *transport
	commands  *command.Service
	conn      uplink.Conn

	mu       sync.Mutex
	devices  []command.Device
	writes   []string
	failure  *command.Error // of each write
	injected []*message.Message
}

func newRig(t *testing.T, o tbsim.Options, settings string) *rig {
	t.Parallel()
	if !strings.Contains(settings, "provision") && o.Login.Username == "" {
		o.Login.Username = "tok"
		settings = "token: tok\n" + settings
	}
	l := lab.Listen(t)
	return startRig(t, o, l, "url: mqtt://"+l.Addr().String()+"\n"+settings)
}

func startRig(t *testing.T, o tbsim.Options, l net.Listener, yaml string) *rig {
	return startRigOn(t, tbsim.New(o), l, yaml)
}

func startRigOn(t *testing.T, server *tbsim.Server, l net.Listener, yaml string) *rig {
	r := &rig{Server: server, name: "lab", t: t, dir: t.TempDir(), yaml: yaml, timing: usualTiming}
	r.timing.tick = 20 * time.Millisecond
	r.timing.answer = lab.Patience
	r.timing.connect = lab.Patience
	r.devices = []command.Device{
		{
			Name:    "boiler",
			Profile: "heater",
			Driver:  "modbus",
			Points:  []command.Point{{Name: "temp"}, {Name: "setpoint", Writable: true, Shared: true}},
		},
		{Name: "meter", Driver: "modbus"},
	}
	go r.Serve(l)
	t.Cleanup(func() {
		r.stop()
		if faults := r.Faults(); len(faults) > 0 && !r.faulty {
			t.Errorf("the server found faults: %q", faults)
		}
	})
	return r
}

func (r *rig) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// stop ends the gateway's process, as it were. The next dial starts another on the same state.
func (r *rig) stop() {
	r.hangUp()
	if r.transport != nil {
		r.commands.Close()
		r.transport = nil
	}
}

func (r *rig) hangUp() {
	if r.conn != nil {
		r.conn.Close()
		r.conn = nil
	}
}

func (r *rig) open() {
	doc := conf.Parse("test.yaml", []byte(r.yaml))
	devices := []rules.Device{
		{Name: "boiler", Profile: "heater", Points: []string{"temp", "setpoint"}, Writable: []string{"setpoint", "limit"}},
		{Name: "meter", More: true, Writable: []string{"setpoint", "limit"}},
	}
	spec := parse(doc.Root(), &uplink.Site{Gateway: r.name, Devices: devices})
	lab.Must(r.t, doc.Err())
	log := slog.New(slog.DiscardHandler)
	s := command.NewService(r.dir, log)
	s.Audit = func(command.Audit) {}
	answer := func(result string) command.Handler {
		return func(context.Context, *command.Call) (any, error) { return json.RawMessage(result), nil }
	}
	s.Handle("ping", answer(`{}`))
	s.Handle("status", answer(`"`+strings.Repeat("x", 70_000)+`"`))
	s.Handle("read", answer(`{"values":{"temp":21.5},"errors":{"setpoint":"timeout"}}`))
	s.Handle("logs", answer(`["level=INFO msg=up","level=ERROR msg=down"]`))
	s.Handle("write", r.write)
	s.Handle("raw.write", r.write)
	r.commands, r.transport = s, spec.Open(uplink.Env{
		Catalog: &catalog.Catalog{},
		Gateway: r.name,
		Log:     log,
		Backlog: func() int64 { return 7 },
		State:   state.Dir(r.dir).Sub("tb"),
		Submit: func(request command.Request, reply func(command.Response)) {
			s.Submit(command.Caller{Name: "uplink:tb"}, request, reply)
		},
		Inject: func(m *message.Message) { r.locked(func() { r.injected = append(r.injected, m) }) },
		Devices: func() (devices []command.Device) {
			r.locked(func() { devices = slices.Clone(r.devices) })
			return devices
		},
	}).(*transport)
	r.transport.timing = r.timing
}

func (r *rig) write(_ context.Context, call *command.Call) (any, error) {
	p := command.WriteParams{Device: call.Device}
	if err := call.Decode(&p); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writes = append(r.writes, p.Device+"."+p.Point+"="+p.Value.String())
	if r.failure != nil {
		return nil, r.failure
	}
	return p, nil
}

func (r *rig) tryDial() (err error) {
	r.hangUp()
	if r.transport == nil {
		r.open()
	}
	r.conn, err = r.transport.Dial(r.t.Context(), r.transport.URL)
	return err
}

func (r *rig) dial() *rig {
	r.t.Helper()
	lab.Must(r.t, r.tryDial())
	return r
}

// send offers the batch once, and waits for the answer.
func (r *rig) send(batch ...*message.Message) (int, error) {
	answer := make(chan error, 1)
	sent, err := r.conn.Send(r.t.Context(), batch, r.conn.Limits().Bytes, func(err error) { answer <- err })
	if err != nil {
		return 0, err
	}
	select {
	case err = <-answer:
	case <-r.conn.Done():
		if err = r.conn.Err(); len(answer) > 0 { // it came just before the server hung up
			err = <-answer
		}
	case <-time.After(lab.Patience):
		r.t.Fatal("no answer")
	}
	return sent.Messages, err
}

func (r *rig) deliver(batch ...*message.Message) {
	r.t.Helper()
	for len(batch) > 0 {
		n, err := r.send(batch...)
		lab.Must(r.t, err)
		batch = batch[n:]
	}
}

func (r *rig) reply(call *tbsim.Call) string {
	r.t.Helper()
	select {
	case reply := <-call.Reply:
		return reply
	case <-time.After(lab.Patience):
		r.t.Fatal("no reply")
		return ""
	}
}

// wantWrites checks the writes so far, once all that the server has sent for the boiler has been carried out.
func (r *rig) wantWrites(want ...string) {
	r.t.Helper()
	r.reply(r.Call("boiler", "ping", "{}"))
	r.locked(func() {
		r.t.Helper()
		if !slices.Equal(r.writes, want) {
			r.t.Fatalf("writes: got %q, want %q", r.writes, want)
		}
	})
}

func (r *rig) awaitTopic(topic string, times int) {
	r.t.Helper()
	lab.Eventually(r.t, topic, func() bool { return r.count(topic) >= times })
}

func (r *rig) count(topic string) int {
	return len(slices.DeleteFunc(r.Topics(), func(t string) bool { return t != topic }))
}

var lastSeq atomic.Uint64

// at makes a message from pairs of a name and a value.
func at(ts int64, messageType, device string, pairs ...any) *message.Message {
	var fields []message.Field
	for pair := range slices.Chunk(pairs, 2) {
		v, ok := pair[1].(message.Value)
		if !ok {
			v = jsonField("", pair[1]).Value
		}
		fields = append(fields, message.Field{Name: pair[0].(string), Value: v})
	}
	m := message.NewEvent(messageType, device, message.Normal, fields...)
	m.Stamp = clock.Stamp{Unix: ts}
	m.Seq = lastSeq.Add(1)
	return m
}
