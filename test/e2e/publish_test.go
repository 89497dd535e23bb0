package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"

	"tidegate/internal/mqttconn"
	"tidegate/test/lab"
)

func TestPublishKeepsAValueInsideItsTopicLevel(t *testing.T) {
	t.Parallel()
	broker := lab.Broker(t)
	var arrived sync.Map
	lab.Subscribe(t, broker, "site/#", func(m mqttconn.Incoming) { arrived.Store(m.Topic, string(m.Payload)) })

	device, url := lab.Modbus(t)
	device.Set(0, 7)
	config := "devices:\n"
	zones := []string{"hall?%é", "a/b", "+", "#"}
	for i, zone := range zones {
		config += fmt.Sprintf("  d%d: {modbus: {url: %q}, poll: 20ms, points: {n: {holding: 0}, zone: {holding: 0, "+
			"enum: {7: %q}}}}\n", i, url, zone)
	}
	g := lab.NewGateway(t, `%s
rules:
  main: [{publish: {url: "mqtt://%s", topic: "site/{{ zone }}/n"}, next: {failure: refused}}]
  refused:
    - {log: "refused d1: {{ $meta.error }}", for: d1}
    - {log: "refused d2: {{ $meta.error }}", for: d2}
    - {log: "refused d3: {{ $meta.error }}", for: d3}`, config, broker).Start()
	lab.Eventually(t, "one publication and three refusals", func() bool {
		_, ok := arrived.Load("site/" + zones[0] + "/n")
		for i := range zones[1:] {
			ok = ok && strings.Contains(g.Output(), fmt.Sprintf("refused d%d: a value in the topic", i+1))
		}
		return ok
	})
	for topic, payload := range arrived.Range {
		if want := `{"n":7,"zone":"` + zones[0] + `"}`; payload != want {
			t.Errorf("%s got %s", topic, payload)
		}
	}
}

func TestPublishWaitsOutAnOutageAndHangsUpWhenItsNodeGoes(t *testing.T) {
	t.Parallel()
	broker := lab.Broker(t)
	var arrived sync.Map
	lab.Subscribe(t, broker, "site", func(m mqttconn.Incoming) { arrived.Store(string(m.Payload), true) })
	has := func(n int64) bool {
		_, ok := arrived.Load(fmt.Sprintf(`{"n":%d}`, n))
		return ok
	}

	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	relay := lab.Relay(t, broker)
	const devices = "devices: {d: {modbus: {url: %q, timeout: 1m}, poll: 20ms, points: {n: {holding: 0}}}}\n"
	const rules = `rules: {main: [{publish: {url: "mqtt://%s", topic: site, retries: 10, backoff: 100ms, timeout: 2s}}]}`
	g := lab.NewGateway(t, devices+rules, url, relay.Address()).Start()
	lab.Eventually(t, "a publication", func() bool { return has(1) })
	relay.Cut(true)
	polls.AwaitMore(t, 150)
	relay.Cut(false)
	last := polls.Load()
	lab.Eventually(t, "the backlog", func() bool { return has(last) })
	for n := int64(1); n < last; n++ {
		if !has(n) {
			t.Fatalf("reading %d of %d was not published", n, last)
		}
	}

	if relay.Connections() == 0 {
		t.Fatal("the relay sees no connection")
	}
	g.Configure(devices, url)
	g.Signal(syscall.SIGHUP)
	lab.Eventually(t, "the connection to close", func() bool { return relay.Connections() == 0 })
}

// The end of the process closes the socket anyway, so only MQTT's DISCONNECT shows that the node hung up.
func TestPublishHangsUpAtAStop(t *testing.T) {
	t.Parallel()
	broker, err := net.Dial("tcp", lab.Broker(t))
	lab.Must(t, err)
	tap := lab.Listen(t)
	var sent bytes.Buffer
	var copying sync.WaitGroup
	defer copying.Wait()
	defer broker.Close()
	defer tap.Close()
	copying.Go(func() {
		gateway, err := tap.Accept()
		if err != nil {
			return
		}
		defer gateway.Close()
		copying.Go(func() { _, _ = io.Copy(gateway, broker) })
		_, _ = io.Copy(io.MultiWriter(&sent, broker), gateway)
	})

	_, url := lab.Modbus(t)
	g := lab.NewGateway(t, `
devices: {d: {modbus: {url: %q, timeout: 1m}, poll: 20ms, points: {n: {holding: 0}}}}
rules:
  main:
    - publish: {url: "mqtt://%s", version: 3.1.1, topic: site, timeout: 1m}
      next: {failure: buffer}
    - log: published`, url, tap.Addr()).Start()
	defer g.Kill()
	lab.Eventually(t, "a publication", func() bool { return strings.Contains(g.Output(), "published") })
	lab.Must(t, g.Stop())
	copying.Wait()
	if disconnect := []byte{0xE0, 0}; !bytes.HasSuffix(sent.Bytes(), disconnect) {
		t.Errorf("the broker got no DISCONNECT after %q", sent.Bytes())
	}
}
