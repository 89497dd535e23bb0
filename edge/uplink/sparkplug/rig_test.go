package sparkplug

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

// rig is an edge node with one boiler, and an MQTT 5 broker that shows the test each packet.
type rig struct {
	t        *testing.T
	spec     uplink.Spec
	env      uplink.Env
	boiler   *drivers.Feed
	packets  chan packets.Packet
	requests chan command.Request
	names    map[uint64]string // by alias, as births gave them

	mu     sync.Mutex
	client net.Conn
}

func newRig(t *testing.T, settings string) *rig {
	r := &rig{
		t:        t,
		packets:  make(chan packets.Packet, 2000),
		requests: make(chan command.Request, 10),
		names:    map[uint64]string{},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(client)
		}
	}()
	doc := conf.Parse("uplink.yaml", fmt.Appendf(nil, `{url: "mqtt://%s", group: plant, %s}`, listener.Addr(), settings))
	r.spec = parse(doc.Root(), &uplink.Site{Gateway: "gw"})
	must(t, doc.Err())
	r.env = uplink.Env{
		Log:     slog.New(slog.DiscardHandler),
		Store:   state.NewStore(),
		Meter:   &link.Meter{},
		Catalog: &catalog.Catalog{},
		Submit:  func(request command.Request, _ func(command.Response)) { r.requests <- request },
	}
	points := []drivers.Point{{Name: "temp", Kind: drivers.Number}, {Name: "pump", Kind: drivers.Bool}}
	r.boiler = drivers.NewFeed("boiler", message.Normal, func(*message.Message) {}, r.env.Log)
	r.boiler.Declare(points)
	r.env.Catalog.Set([]*catalog.Entry{{Name: "boiler", Points: points, Feed: r.boiler}})
	r.read("temp", message.IntValue(20))
	return r
}

func (r *rig) serve(client net.Conn) {
	defer client.Close()
	r.mu.Lock()
	r.client = client
	r.mu.Unlock()
	for {
		packet, err := packets.ReadPacket(client)
		if err != nil {
			return
		}
		r.packets <- packet.Content
		switch p := packet.Content.(type) {
		case *packets.Connect:
			r.write(&packets.Connack{Properties: &packets.Properties{}})
		case *packets.Subscribe:
			r.write(&packets.Suback{PacketID: p.PacketID, Reasons: []byte{1}, Properties: &packets.Properties{}})
		case *packets.Pingreq:
			r.write(&packets.Pingresp{})
		case *packets.Publish:
			if p.QoS == 1 {
				r.write(&packets.Puback{PacketID: p.PacketID, Properties: &packets.Properties{}})
			} else {
				r.write(p)
			}
		}
	}
}

func (r *rig) write(p packets.Packet) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, _ = p.WriteTo(r.client)
}

func (r *rig) publish(topic string, payload []byte) {
	r.write(&packets.Publish{Topic: "spBv1.0/" + topic, Payload: payload, Properties: &packets.Properties{}})
}

func (r *rig) dial(transport uplink.Transport) uplink.Conn {
	c, err := transport.Dial(r.t.Context(), r.spec.Route().URL)
	must(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

// read has the boiler report a value, later than any before it.
func (r *rig) read(point string, v message.Value) *message.Message {
	time.Sleep(2 * time.Millisecond)
	m := r.boiler.Message(message.NewSchema(message.Telemetry, point), []message.Value{v})
	r.boiler.Reading(m)
	return m
}

// send waits until m is confirmed.
func (r *rig) send(c uplink.Conn, m *message.Message) {
	r.t.Helper()
	answer := make(chan error, 1)
	_, err := c.Send(context.Background(), []*message.Message{m}, batchBytes, func(err error) { answer <- err })
	must(r.t, err)
	must(r.t, receive(r.t, answer))
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
		panic("not reached")
	}
}

// next returns the next packet of type T, and passes over others.
func next[T packets.Packet](r *rig) T {
	r.t.Helper()
	for {
		if p, ok := receive(r.t, r.packets).(T); ok {
			return p
		}
	}
}

// expect checks the next publication, which show describes, and names the requirements that it meets.
func (r *rig) expect(want string, requirements ...string) {
	r.t.Helper()
	p := next[*packets.Publish](r)
	topic := strings.TrimPrefix(p.Topic, "spBv1.0/plant/")
	got := fmt.Sprintf("%s qos=%d retain=%v %s", topic, p.QoS, p.Retain, r.show(p.Payload))
	r.check(got == want, fmt.Sprintf("got  %s\nwant %s", got, want), requirements...)
}

func (r *rig) check(met bool, what string, requirements ...string) {
	r.t.Helper()
	if !met {
		r.t.Fatalf("%s\nagainst tck-id-%s", what, strings.Join(requirements, ", tck-id-"))
	}
}

// show describes a payload, and checks that it and each metric has the present time. A name is shown as
// name+alias if it comes with an alias, and as @name if only the alias does.
func (r *rig) show(payload []byte) string {
	var words []string
	dated := func(f field) bool { return time.Since(time.UnixMilli(int64(f.bits))).Abs() < time.Hour }
	hasTime := false
	must(r.t, eachField(payload, func(f field) error {
		switch f.number {
		case 1:
			hasTime = dated(f)
		case 2:
			words = append(words, r.showMetric(f.data, dated))
		case 3:
			words = append(words, fmt.Sprint("seq=", f.bits))
		}
		return nil
	}))
	r.check(hasTime, "no timestamp", "payloads-timestamp-in-UTC", "payloads-nbirth-timestamp", "payloads-dbirth-timestamp",
		"payloads-ndata-timestamp", "payloads-ddata-timestamp", "payloads-ddeath-timestamp")
	return strings.Join(words, " ")
}

func (r *rig) showMetric(data []byte, dated func(field) bool) string {
	fields := map[int]field{}
	must(r.t, eachField(data, func(f field) error {
		fields[int(f.number)] = f
		return nil
	}))
	r.check(dated(fields[3]), "no timestamp", "payloads-name-birth-data-requirement", "payloads-metric-timestamp-in-UTC")
	name := string(fields[1].data)
	if alias := fields[2].bits; name == "" {
		name = "@" + r.names[alias]
	} else if alias != 0 {
		r.check(r.names[alias] == "" || r.names[alias] == name, "an alias is shared", "payloads-alias-uniqueness")
		r.names[alias] = name
		name += "+alias"
	}
	text := name + ":" + map[uint64]string{4: "Int64", 10: "Double", 11: "Boolean", 12: "String"}[fields[4].bits]
	for number := 5; number <= 15; number++ {
		f, has := fields[number]
		switch {
		case !has:
		case number == 5:
			text += "(historical)"
		case number == 9 && strings.Contains(string(f.data), "ts_unsynced"):
			text += "(unsynced)"
		case number == 7:
			text += "=null"
		case number == 13:
			text += fmt.Sprint("=", math.Float64frombits(f.bits))
		case number == 15:
			text += fmt.Sprintf("=%.16s", f.data)
		default:
			text += fmt.Sprint("=", int64(f.bits))
		}
	}
	return text
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
