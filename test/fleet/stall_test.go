package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"tidegate/edge/command"
	"tidegate/hub"
	"tidegate/sim/modbussim"
	"tidegate/sim/relay"
	"tidegate/test/lab"
)

// commanded is a gateway with a writable point, its hub, and an application.
type commanded struct {
	hub    *lab.Hub
	link   *relay.Relay // from the gateway to the hub
	app    *nats.Conn
	device *modbussim.Device
}

func newCommanded(t *testing.T, ca *lab.Authority, h *lab.Hub, app *nats.Conn) *commanded {
	device, address := lab.Modbus(t)
	c := &commanded{h, lab.Relay(t, h.Address), app, device}
	lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, poll: 100ms, points: {limit: {holding: 1, writable: true}}}}
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}}}}
`, address, c.link.Address(), h.CLI("token", "issue", "lab"), ca.File).Start()
	awaitGateway(t, h)
	return c
}

// write sends a command as an application does, and returns a function that waits for the answer.
func (c *commanded) write(t *testing.T, value int) func() *command.Error {
	inbox, err := c.app.SubscribeSync(nats.NewInbox())
	lab.Must(t, err)
	request := fmt.Appendf(nil, `{"id":%d,"method":"write","params":{"device":"meter","point":"limit","value":%[1]d}}`, value)
	lab.Must(t, c.app.PublishRequest("tidegate.lab.rpc", inbox.Subject, request))
	return func() *command.Error {
		m, err := inbox.NextMsg(lab.Patience)
		if errors.Is(err, nats.ErrNoResponders) { // a stall can cost the gateway its connection
			return command.Errorf(command.Busy, "the gateway is not connected")
		}
		lab.Must(t, err)
		var response command.Response
		lab.Must(t, json.Unmarshal(m.Data, &response))
		return response.Error
	}
}

// outwait checks that a write that is held up past its deadline is refused, and that later ones run.
func (c *commanded) outwait(t *testing.T, resume func()) {
	answer := c.write(t, 1)
	time.Sleep(command.Deadline + time.Second)
	resume()
	if e := answer(); e == nil || e.Code != command.Expired || c.device.Writes() != 0 {
		t.Fatalf("answered with %v, after %d writes", e, c.device.Writes())
	}
	value := 1
	lab.Eventually(t, "a fresh write to run", func() bool {
		value++
		return c.write(t, value)() == nil
	})
	if int(c.device.Get(1)) != value || c.device.Writes() != 1 {
		t.Errorf("the register holds %d after %d writes, want %d after 1", c.device.Get(1), c.device.Writes(), value)
	}
}

func TestACommandDoesNotOutliveAStall(t *testing.T) {
	t.Parallel()
	// They mostly wait, so they run at once whatever the number of cores.
	var scenes sync.WaitGroup
	defer scenes.Wait()
	scene := func(name string, run func(*testing.T, *lab.Authority, *lab.Hub)) {
		scenes.Go(func() {
			t.Run(name, func(t *testing.T) {
				ca := lab.NewAuthority(t)
				run(t, ca, lab.NewHub(t, ca, "").Start())
			})
		})
	}
	scene("of the hub and its NATS", func(t *testing.T, ca *lab.Authority, h *lab.Hub) {
		c := newCommanded(t, ca, h, h.Connect())
		c.outwait(t, freeze(t, h.Process))
	})
	scene("of the hub alone", func(t *testing.T, ca *lab.Authority, server *lab.Hub) {
		h, _ := hubBehindRelay(t, ca, server)
		c := newCommanded(t, ca, h, server.Connect())
		c.outwait(t, freeze(t, h.Process))
	})
	scene("between NATS and the hub", func(t *testing.T, ca *lab.Authority, server *lab.Hub) {
		h, link := hubBehindRelay(t, ca, server)
		c := newCommanded(t, ca, h, server.Connect())
		c.outwait(t, link.Stall())
	})
	scene("between NATS and the hub, in which the gateway disconnects", func(t *testing.T, ca *lab.Authority, server *lab.Hub) {
		h, link := hubBehindRelay(t, ca, server)
		c := newCommanded(t, ca, h, server.Connect())
		resume := link.Stall()
		c.link.Cut(true)
		c.link.Cut(false)
		c.outwait(t, resume)
	})
	scene("between the hub and the gateway", func(t *testing.T, ca *lab.Authority, h *lab.Hub) {
		c := newCommanded(t, ca, h, h.Connect())
		c.outwait(t, c.link.Stall())
	})
	scene("that the hub does not wait out", func(t *testing.T, ca *lab.Authority, h *lab.Hub) {
		c := newCommanded(t, ca, h, h.Connect())
		taken := h.Metric("commands_total")
		resume := c.link.Stall()
		answer := c.write(t, 1)
		lab.Eventually(t, "the hub to take the command", func() bool { return h.Metric("commands_total") > taken })
		h.Signal(syscall.SIGTERM)
		if e := answer(); e == nil || e.Code != command.OutcomeUnknown {
			t.Errorf("answered with %v", e)
		}
		resume()
		lab.Must(t, h.Wait())
		awaitGateway(t, h.Start())
		if c.device.Writes() != 0 {
			t.Error("the write ran after its caller was answered")
		}
	})
}

// hubBehindRelay starts a hub that reaches the server's embedded NATS through a relay.
func hubBehindRelay(t *testing.T, ca *lab.Authority, server *lab.Hub) (*lab.Hub, *relay.Relay) {
	text, err := hub.EmbeddedURL(server.Dir)
	lab.Must(t, err)
	u, err := url.Parse(text)
	lab.Must(t, err)
	link := lab.Relay(t, u.Host)
	u.Host = link.Address()
	return lab.NewHub(t, ca, u.String()).Start(), link
}

func freeze(t *testing.T, p *lab.Process) (resume func()) {
	p.Signal(syscall.SIGSTOP)
	lab.Eventually(t, "the process to stop", func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Pid))
		return strings.Contains(string(stat), ") T ")
	})
	return func() { p.Signal(syscall.SIGCONT) }
}
