//go:build soak

// Package soak runs every driver, many rules and all three uplinks for a long
// time, under random device faults, link cuts, commands and reloads.
package soak

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/internal/message"
	"tidegate/internal/metrics"
	"tidegate/internal/mqttconn"
	"tidegate/sim/relay"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

var (
	length = flag.Duration("length", 30*time.Minute, "how long to soak")
	seed   = flag.Uint64("seed", 1, "chooses the faults")
	cgroup = flag.String("cgroup", "", "directory of a cgroup, with a memory limit, to run the daemon in")
)

const memoryCap = 64 << 20

const uplinksConfig = `
uplinks:
  cloud: {mqtt: {url: "mqtt://%s", keepalive: %ds}}
  tb:    {thingsboard: {url: "mqtt://%s", token: soak}}
  hub:   {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}}}
`

func TestSoak(t *testing.T) {
	s := newSite(t)
	ca := lab.NewAuthority(t)
	broker := lab.NewMosquitto(t).Start()
	siteBroker := lab.NewMosquitto(t).Start()
	cloud := lab.NewCloud(t, broker.Address)
	hub := lab.NewHub(t, ca, "").Start()
	tb := tbsim.New(tbsim.Options{Login: tbsim.Login{Username: "soak"}})
	tbListener := lab.Listen(t)
	go tb.Serve(tbListener)
	links := []*relay.Relay{lab.Relay(t, broker.Address), lab.Relay(t, tbListener.Addr().String()), lab.Relay(t, hub.Address)}
	token := hub.CLI("token", "issue", "lab")
	g := lab.NewGateway(t, "")
	reloads := 0
	configure := func() {
		names := append([]string{
			"$SITE_BROKER", siteBroker.Address,
			"$POLL", fmt.Sprint(20+reloads%5, "ms"),
			"$RELOADS", fmt.Sprint(reloads),
		}, s.settings...)
		g.Configure("%s"+uplinksConfig, strings.NewReplacer(names...).Replace(devicesConfig),
			links[0].Address(), 60+reloads/7, links[1].Address(), links[2].Address(), token, ca.File)
	}
	configure()
	g.Cgroup = *cgroup
	g.Start()
	room := lab.NewCloud(t, siteBroker.Address).Conn
	awaitSubscription(t, g, room)
	s.count(t, room)

	random := rand.New(rand.NewPCG(*seed, 0))
	var samples []metrics.Process
	faults := 0
	for end := time.Now().Add(*length); time.Now().Before(end) && !g.Exited(); faults++ {
		// A fault begins one time in three that its part is picked, and otherwise ends.
		begin := random.IntN(3) == 0
		switch part := random.IntN(10); part {
		case 0, 1, 2:
			links[part].Cut(begin)
		case 3:
			s.boilerLink.Cut(begin)
		case 4:
			s.boiler.Silence(begin)
		case 5:
			s.meter.Silence(begin)
		case 6:
			_, _ = s.scale.WriteString("\x02noise\x03\xff\x00")
		case 7:
			_ = g.Call("write", command.WriteParams{Device: "boiler", Point: "pump", Value: message.BoolValue(begin)}, nil)
		case 8:
			lab.Fetch(t, g.Snapshot().Page+"metrics")
		case 9:
			reloads++
			configure()
			lab.Must(t, g.Call("reload", nil, nil))
		}
		samples = append(samples, g.Resources())
		time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
	}

	for _, l := range links {
		l.Cut(false)
	}
	s.stopCounting()
	counts := map[string]int64{}
	for device, n := range s.counts {
		counts[device] = n.Load()
	}
	checkRecords(t, "mqtt", counts, cloud.Records)
	checkRecords(t, "grpc", counts, hub.Consume("tidegate.lab.*"))
	checkThingsBoard(t, counts, cloud.Records(), tb)
	checkFlat(t, samples)
	if peak := g.PeakRSS(); peak > memoryCap {
		t.Errorf("the resident set reached %d MiB", peak>>20)
	}
	t.Logf("%v, %d faults and commands, %d reloads, %d messages, peak RSS %.1f MiB",
		*length, faults, reloads, g.Snapshot().Flow.Buffered, float64(g.PeakRSS())/(1<<20))
	lab.Must(t, g.Stop())
}

// awaitSubscription waits until the gateway hears the site's broker, which keeps nothing for it before that.
func awaitSubscription(t *testing.T, g *lab.Gateway, room *mqttconn.Conn) {
	lab.Eventually(t, "the gateway to subscribe", func() bool {
		lab.Must(t, room.PublishWait(t.Context(), mqttconn.Publication{Topic: "site/room", Payload: []byte(`{"hello":1}`)}))
		return slices.ContainsFunc(g.Snapshot().Devices, func(d status.Device) bool { return d.Name == "room" && d.Readings > 0 })
	})
}
