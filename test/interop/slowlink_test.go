//go:build interop

package interop

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/hub"
	"tidegate/internal/mqttconn"
	"tidegate/sim/relay"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

// slowSite is one kind of uplink and its server, with a link between them.
type slowSite struct {
	uplink  string
	link    *relay.Relay
	records func() []lab.Record // nil for ThingsBoard
	board   *tbsim.Server
}

// forEachUplink runs its tests side by side whatever -parallel is, since they only wait.
func forEachUplink(t *testing.T, test func(*testing.T, slowSite)) {
	t.Parallel()
	mqtt := func(version string) func(*testing.T) slowSite {
		return func(t *testing.T) slowSite {
			broker := lab.NewMosquitto(t).Start()
			link := lab.Relay(t, broker.Address)
			uplink := fmt.Sprintf(`mqtt: {url: "mqtt://%s", version: %q, keepalive: 10s}`, link.Address(), version)
			return slowSite{uplink: uplink, link: link, records: lab.NewCloud(t, broker.Address).Records}
		}
	}
	sites := map[string]func(*testing.T) slowSite{
		"MQTT 5":     mqtt("5"),
		"MQTT 3.1.1": mqtt("3.1.1"),
		"gRPC": func(t *testing.T) slowSite {
			ca := lab.NewAuthority(t)
			h := lab.NewHub(t, ca, "").Start()
			link := lab.Relay(t, h.Address)
			uplink := fmt.Sprintf(`grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, keepalive: 10s}`,
				link.Address(), h.CLI("token", "issue", "lab"), ca.File)
			return slowSite{uplink: uplink, link: link, records: h.Consume("tidegate.lab.*")}
		},
		"ThingsBoard": func(t *testing.T) slowSite {
			var options tbsim.Options
			options.Login.Username = "tok"
			options.MaxPayload = 1 << 20
			listener := lab.Listen(t)
			board := tbsim.New(options)
			go board.Serve(listener)
			link := lab.Relay(t, listener.Addr().String())
			uplink := fmt.Sprintf(`thingsboard: {url: "mqtt://%s", token: tok}`, link.Address())
			return slowSite{uplink: uplink, link: link, board: board}
		},
	}
	var running sync.WaitGroup
	for name, site := range sites {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, site(t)) }) })
	}
	running.Wait()
}

func snapshot(t *testing.T, g *lab.Gateway) (s status.Snapshot) {
	lab.Must(t, g.Call("status", nil, &s))
	time.Sleep(100 * time.Millisecond) // spares the CPU while a test waits
	return s
}

func TestOneLargeMessageCrossesASlowLink(t *testing.T) {
	forEachUplink(t, func(t *testing.T, site slowSite) {
		local := lab.NewMosquitto(t).Start()
		noise := make([]byte, 300_000)
		_, _ = rand.Read(noise)
		picture := base64.StdEncoding.EncodeToString(noise)
		camera := lab.NewCloud(t, local.Address).Conn
		lab.Must(t, camera.PublishWait(t.Context(), mqttconn.Publication{
			Topic:   "cam/picture",
			Payload: []byte(picture),
			Retain:  true,
		}))
		site.link.Throttle(56_000 / 8)
		g := lab.NewGateway(t, `
devices: {cam: {mqtt: {url: "mqtt://%s", topic: cam/picture, retained: true}}}
uplinks: {cloud: {%s}}
`, local.Address, site.uplink).Start()

		lab.Eventually(t, "the status to tell of it", func() bool {
			s := snapshot(t, g)
			return s.Uplinks[0].Stalled() && s.Uplinks[0].Slow && s.Health == status.Warning
		})
		time.Sleep(30 * time.Second)
		lab.Eventually(t, "the picture to be acknowledged", func() bool { return snapshot(t, g).Buffer.Messages == 0 })
		if s := snapshot(t, g); s.Uplinks[0].Connects != 1 || s.Buffer.SetAside > 0 {
			t.Errorf("%+v", s.Uplinks)
		}
		if site.records != nil {
			lab.Eventually(t, "the picture", func() bool {
				return slices.ContainsFunc(site.records(), func(r lab.Record) bool {
					return r.Values["picture"].Text() == picture
				})
			})
		}
	})
}

func TestAnAlarmGoesAheadOfHighPriorityReadings(t *testing.T) {
	forEachUplink(t, func(t *testing.T, site slowSite) {
		device, url := lab.Modbus(t)
		polls := lab.CountPolls(device, 0)
		site.link.Cut(true)
		lab.NewGateway(t, `
devices: {press: {modbus: {url: %q}, poll: 10ms, priority: high, points: {n: {holding: 0}}}}
rules: {main: [{alarm: {type: worn, when: n > 300}}]}
uplinks: {cloud: {%s}}
`, url, site.uplink).Start()
		polls.AwaitMore(t, 350)
		site.link.Throttle(256_000 / 8)
		site.link.Cut(false)
		restored := time.Now()
		if site.board != nil {
			lab.Eventually(t, "the list and the alarm", func() bool {
				return site.board.Device("").Latest("event_alarms") != nil &&
					site.board.Device("press").Latest("alarm_worn") != nil
			})
			t.Logf("the alarm came %v after the link", time.Since(restored))
			return
		}
		lab.Eventually(t, "the first records", func() bool { return len(site.records()) >= 2 })
		t.Logf("the alarm came %v after the link", time.Since(restored))
		polls.AwaitAll(t, "press", "n", site.records)
		records := site.records()
		list := records[0]
		event := records[1]
		if list.Type != "alarms" || !strings.Contains(list.Values["alarms"].Text(), `"alarm":"worn"`) || event.Type != "alarm" {
			t.Errorf("the connection began with %v and %v", list, event)
		}
	})
}

func TestAServerThatAcknowledgesNothingIsAFault(t *testing.T) {
	forEachUplink(t, func(t *testing.T, site slowSite) {
		_, url := lab.Modbus(t)
		g := lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, points: {n: {holding: 0}}}}
uplinks: {cloud: {%s}}
`, url, site.uplink).Start()
		lab.Eventually(t, "a delivery", func() bool { return snapshot(t, g).Uplinks[0].Delivered > 0 })
		resume := site.link.Stall()
		lab.Eventually(t, "a fault while it is connected", func() bool {
			s := snapshot(t, g)
			return s.Health == status.Fault && strings.Contains(s.Problems[0].Text, "nothing has been acknowledged")
		})
		resume()
		lab.Eventually(t, "the fault to end", func() bool { return snapshot(t, g).Health != status.Fault })
	})
}

func TestTheHubListsAFrozenGatewayAsOfflineUntilItWakes(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	_, url := lab.Modbus(t)
	g := lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, points: {n: {holding: 0}}}}
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}}}}
`, url, h.Address, h.CLI("token", "issue", "lab"), ca.File).Start()
	await := func(online bool) {
		began := time.Now()
		lab.Eventually(t, fmt.Sprint("online to be ", online), func() bool {
			time.Sleep(time.Second)
			var list []hub.Gateway
			lab.Must(t, json.Unmarshal([]byte(h.CLI("gateways", "--json")), &list))
			return list[0].Online == online && !list[0].Since.IsZero()
		})
		t.Logf("online is %v after %v", online, time.Since(began))
	}
	await(true)
	g.Signal(syscall.SIGSTOP)
	await(false)
	g.Signal(syscall.SIGCONT)
	await(true)
}

// Over WebSocket, Mosquitto counts only whole messages as signs of life.
func TestALargeMessageOutlastsTheBrokersOwnTimeOut(t *testing.T) {
	forEachMQTTVersion(t, func(t *testing.T, version string) {
		s := newUplinkSite(t, "protocol websockets")
		picture := strings.Repeat("x", 100_000)
		retained := mqttconn.Publication{Topic: "cam/picture", Payload: []byte(picture), Retain: true}
		lab.Must(t, s.cloud.Conn.PublishWait(t.Context(), retained))
		link := lab.Relay(t, s.address)
		link.Throttle(64_000 / 8)
		s.devices = fmt.Sprintf("devices: {cam: {mqtt: {url: \"mqtt://%s\", topic: cam/picture, retained: true}}}\n",
			s.broker.Address)
		s.use(`url: "ws://%s", version: %q, keepalive: 2s`, link.Address(), version).Start()
		s.cloud.Await("the picture", func(r lab.Record) bool { return r.Values["picture"].Text() == picture })
		if u := snapshot(t, s.Gateway).Uplinks[0]; u.Connects > 2 {
			t.Errorf("%+v", u)
		}
	})
}

func TestAnUndatedWriteThatIsHeldFor75SecondsIsRefusedWhateverTheKeepalive(t *testing.T) {
	t.Parallel()
	broker := lab.NewMosquitto(t).Start()
	cloud := lab.NewCloud(t, broker.Address)
	link := lab.Relay(t, broker.Address)
	device, url := lab.Modbus(t)
	lab.NewGateway(t, `
devices: {pump: {modbus: {url: %q}, poll: 1h, points: {speed: {holding: 0, writable: true}}}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s", keepalive: 1h}}}
`, url, link.Address()).Start()
	cloud.AwaitOnline(true)
	time.Sleep(2 * time.Second) // for the first reading to be acknowledged
	resume := link.Stall()
	write := `{"id":1,"method":"write","params":{"device":"pump","point":"speed","value":7}}`
	lab.Must(t, cloud.Conn.PublishWait(t.Context(), mqttconn.Publication{
		Topic:   "tidegate/lab/rpc/request",
		Payload: []byte(write),
	}))
	time.Sleep(75 * time.Second)
	resume()
	lab.Eventually(t, "the answer", func() bool { return len(cloud.Responses()) > 0 })
	if e := cloud.Responses()[0].Error; e == nil || e.Code != command.Expired || device.Writes() > 0 {
		t.Errorf("answered with %v, after %d writes", e, device.Writes())
	}
}
