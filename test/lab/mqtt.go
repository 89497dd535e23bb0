package lab

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/sim/broker"
	"tidegate/sim/relay"
)

// Broker starts the embedded MQTT 3.1.1 broker, which needs nothing installed, and returns its host:port.
func Broker(t testing.TB) string {
	t.Helper()
	b, err := broker.Start(t.TempDir())
	Must(t, err)
	t.Cleanup(b.Close)
	return b.Address
}

// Relay starts a link to target that the test can cut.
func Relay(t testing.TB, target string) *relay.Relay {
	t.Helper()
	r, err := relay.Start(target)
	Must(t, err)
	t.Cleanup(r.Close)
	return r
}

// Mosquitto is the installed Mosquitto, on a port of its own.
type Mosquitto struct {
	*Process
	Address, Port string

	t      testing.TB
	config string
}

// NewMosquitto prepares a broker that keeps its sessions across restarts, with more lines of mosquitto.conf.
func NewMosquitto(t testing.TB, lines ...string) *Mosquitto {
	t.Helper()
	dir := t.TempDir()
	m := &Mosquitto{t: t, Address: FreeAddress(t), config: filepath.Join(dir, "mosquitto.conf")}
	_, m.Port, _ = net.SplitHostPort(m.Address)
	lines = append([]string{
		"user root", "persistence true", "persistence_location " + dir + "/", "max_queued_messages 0", "set_tcp_nodelay true",
		"listener " + m.Port + " 127.0.0.1", "allow_anonymous true",
	}, lines...)
	Must(t, os.WriteFile(m.config, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	return m
}

// Start starts the broker and waits until it listens.
func (m *Mosquitto) Start() *Mosquitto {
	m.t.Helper()
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program = "/usr/sbin/mosquitto"
	}
	m.Process = Start(m.t, exec.Command(program, "-c", m.config))
	AwaitPort(m.t, m.Address)
	return m
}

// Client returns mosquitto_pub or mosquitto_sub, aimed at the broker.
func (m *Mosquitto) Client(program string, args ...string) *exec.Cmd {
	return exec.Command(program, append([]string{"-h", "127.0.0.1", "-p", m.Port}, args...)...)
}

// Subscribe connects to a broker's host:port, and gives take each publication that fits a filter until the test ends.
func Subscribe(t testing.TB, address, filter string, take func(mqttconn.Incoming)) *mqttconn.Conn {
	t.Helper()
	var url link.URL
	Must(t, url.UnmarshalText([]byte("mqtt://"+address)))
	conn, err := mqttconn.Dial(t.Context(), url, mqttconn.Options{
		Settings: mqttconn.Settings{ClientID: "lab-" + rand.Text()[:16], Keepalive: time.Hour},
		Handle: func(m mqttconn.Incoming) {
			take(m)
			m.Ack()
		},
	})
	Must(t, err)
	t.Cleanup(conn.Abort)
	Must(t, conn.Subscribe(t.Context(), filter))
	return conn
}

// Record is a published reading or event.
type Record struct {
	Type, Device, Epoch string
	TS                  int64
	Unsynced            bool `json:"ts_unsynced"`
	Seq                 uint64
	Values              map[string]message.Value
	Errors              map[string]string
}

// Cloud is the far end of the gateway named "lab": it collects what that publishes, and commands it.
type Cloud struct {
	Conn *mqttconn.Conn

	t   testing.TB
	ids atomic.Int64

	mu        sync.Mutex
	records   []Record
	responses []command.Response
	online    bool
	arrival   chan struct{} // closed and replaced by each response
}

// NewCloud subscribes at a broker's host:port.
func NewCloud(t testing.TB, address string) *Cloud {
	t.Helper()
	c := &Cloud{t: t, arrival: make(chan struct{})}
	c.Conn = Subscribe(t, address, "tidegate/lab/#", c.handle)
	return c
}

func (c *Cloud) handle(m mqttconn.Incoming) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var err error
	switch strings.TrimPrefix(m.Topic, "tidegate/lab/") {
	case "telemetry", "events":
		var records []Record
		err = json.Unmarshal(m.Payload, &records)
		c.records = append(c.records, records...)
	case "rpc/response":
		var response command.Response
		err = json.Unmarshal(m.Payload, &response)
		c.responses = append(c.responses, response)
		close(c.arrival)
		c.arrival = make(chan struct{})
	case "status":
		var status struct{ Online bool }
		err = json.Unmarshal(m.Payload, &status)
		c.online = status.Online
	}
	if err != nil {
		c.t.Errorf("%s: %v in %.200s", m.Topic, err, m.Payload)
	}
}

// Records returns what has arrived so far, in order, repeats included. The caller must not change them.
func (c *Cloud) Records() []Record {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.records)
}

// Responses returns the answers to commands so far.
func (c *Cloud) Responses() []command.Response {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.responses)
}

// Await returns the first record that matches, waiting for it if need be.
func (c *Cloud) Await(what string, match func(Record) bool) (found Record) {
	c.t.Helper()
	Eventually(c.t, what, func() bool {
		records := c.Records()
		i := slices.IndexFunc(records, match)
		if i >= 0 {
			found = records[i]
		}
		return i >= 0
	})
	return found
}

// AwaitOnline waits until the gateway's status says so. Once it is online it takes commands.
func (c *Cloud) AwaitOnline(online bool) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprint("the status to be online: ", online), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.online == online
	})
}

// Send publishes a request as it stands, and returns the next response. It waits
// until the gateway is online, since its first readings can come before it has subscribed.
func (c *Cloud) Send(request string) command.Response {
	c.t.Helper()
	c.AwaitOnline(true)
	c.mu.Lock()
	next := len(c.responses)
	arrival := c.arrival
	c.mu.Unlock()
	Must(c.t, c.Conn.Publish(mqttconn.Publication{Topic: "tidegate/lab/rpc/request", Payload: []byte(request)}, func(error) {}))
	select {
	case <-arrival:
	case <-time.After(Patience):
		c.t.Fatalf("no answer to %.200s", request)
	}
	return c.Responses()[next]
}

// Call sends a command with a fresh ID.
func (c *Cloud) Call(method string, params any) command.Response {
	c.t.Helper()
	request, err := command.NewRequest(method, params)
	Must(c.t, err)
	request.ID = fmt.Appendf(nil, `"%p-%d"`, c, c.ids.Add(1))
	data, err := json.Marshal(request)
	Must(c.t, err)
	return c.Send(string(data))
}
