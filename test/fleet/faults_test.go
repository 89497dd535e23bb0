//go:build faults

package fleet

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"reflect"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"tidegate/test/lab"
)

var (
	rounds = flag.Int("rounds", 6, "how many times each kind of fault happens")
	seed   = flag.Uint64("seed", 0, "the seed for the order of faults; random if 0")
)

// balancer passes each connection to one of the hubs, at random.
type balancer struct {
	address string
	mu      sync.Mutex
	clients map[*lab.Hub][]net.Conn
}

func startBalancer(t *testing.T, hubs []*lab.Hub) *balancer {
	listener := lab.Listen(t)
	b := &balancer{address: listener.Addr().String(), clients: map[*lab.Hub][]net.Conn{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go b.forward(client, hubs[rand.N(len(hubs))])
		}
	}()
	return b
}

func (b *balancer) forward(client net.Conn, h *lab.Hub) {
	defer client.Close()
	server, err := net.Dial("tcp", h.Address)
	if err != nil {
		return
	}
	b.mu.Lock()
	b.clients[h] = append(b.clients[h], client)
	b.mu.Unlock()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	_, _ = io.Copy(server, client)
	// The hub is left with a half-open connection for a while, as on a cellular link.
	time.AfterFunc(3*time.Second, func() { _ = server.Close() })
}

// drop hangs up on the hub's gateways.
func (b *balancer) drop(h *lab.Hub) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, client := range b.clients[h] {
		_ = client.Close()
	}
	delete(b.clients, h)
}

// plant is a gateway with a device on each lane.
type plant struct {
	*lab.Gateway
	polls  map[string]*lab.Polls
	killed map[string][]int64 // for each device, its last poll before each kill
}

func startPlant(t *testing.T, name string, uplinks string) *plant {
	p := &plant{polls: map[string]*lab.Polls{}, killed: map[string][]int64{}}
	config := uplinks + "devices:\n"
	for _, lane := range []string{"normal", "high"} {
		device, url := lab.Modbus(t)
		p.polls[name+"-"+lane] = lab.CountPolls(device, 0)
		config += fmt.Sprintf("  %s-%s: {priority: %[2]s, modbus: {url: %q, timeout: 30s}, poll: 20ms, "+
			"points: {n: {holding: 0}}}\n", name, lane, url)
	}
	p.Gateway = namedGateway(t, name, "%s", config).Start()
	return p
}

// Each gateway also publishes to an MQTT broker that nothing disturbs. That
// reference tells the poll that a kill caught before the buffer from one that the hubs lost.
func TestEveryReadingIsStoredOnceWhateverIsKilled(t *testing.T) {
	chosen := cmp.Or(*seed, rand.Uint64())
	t.Log("seed", chosen)
	r := rand.New(rand.NewPCG(chosen, 0))
	ca := lab.NewAuthority(t)
	nodes, url := startNATS(t, 3)
	hubs := []*lab.Hub{lab.NewHub(t, ca, url).Start(), lab.NewHub(t, ca, url).Start()}
	front := startBalancer(t, hubs)
	broker := lab.Broker(t)
	reference := lab.NewCloud(t, broker)
	var plants []*plant
	for i := range 4 {
		name := fmt.Sprint("plant", i)
		plants = append(plants, startPlant(t, name, fmt.Sprintf(`uplinks:
  hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: %dms}}
  reference: {mqtt: {url: "mqtt://%s", prefix: tidegate/lab}}
`, front.address, hubs[0].CLI("token", "issue", name), ca.File, i*i*20, broker)))
	}

	var dropped float64
	pause := func() { time.Sleep(time.Duration(200+r.IntN(1300)) * time.Millisecond) }
	faults := slices.Repeat([]func(){
		func() {
			h := hubs[r.IntN(2)]
			dropped += h.Metric("duplicates_total")
			h.Kill()
			pause()
			h.Launch()
		},
		func() { // The hub wakes up with blocks that the other has stored meanwhile.
			h := hubs[r.IntN(2)]
			h.Signal(syscall.SIGSTOP)
			pause()
			front.drop(h)
			pause()
			h.Signal(syscall.SIGCONT)
		},
		func() {
			for _, n := range nodes {
				lab.Eventually(t, "the cluster to be whole", n.healthy)
			}
			n := nodes[r.IntN(3)]
			n.Kill()
			pause()
			n.start()
		},
		func() {
			p := plants[r.IntN(len(plants))]
			p.Kill()
			pause()
			for device, polls := range p.polls {
				p.killed[device] = append(p.killed[device], polls.Load())
			}
			p.Start()
		},
	}, *rounds)
	r.Shuffle(len(faults), reflect.Swapper(faults))
	for _, fault := range faults {
		pause()
		fault()
	}

	for _, n := range nodes {
		lab.Eventually(t, "the cluster to be whole", n.healthy)
	}
	stored := hubs[0].Consume("tidegate.*.*")
	checkStream(t, plants, stored, reference.Records())
	dropped += hubs[0].Metric("duplicates_total") + hubs[1].Metric("duplicates_total")
	if dropped == 0 {
		t.Error("nothing was ever sent twice, so the run shows nothing about duplicates")
	}
	t.Logf("%d faults; %d records, each stored once; the hubs dropped %v repeats", len(faults), len(stored()), dropped)
}

func checkStream(t *testing.T, plants []*plant, stored func() []lab.Record, referenceRecords []lab.Record) {
	for _, p := range plants {
		for device, polls := range p.polls {
			latest := polls.Load()
			lab.Eventually(t, "the latest poll of "+device, func() bool {
				return slices.ContainsFunc(stored(), func(r lab.Record) bool {
					return r.Device == device && r.Values["n"].Int() > latest
				})
			})
		}
	}
	records := stored()
	byIdentity := requireOnce(t, records)
	for _, want := range referenceRecords {
		if got := byIdentity[identity(want)]; !reflect.DeepEqual(got, want) {
			t.Fatalf("the reference uplink has %v, and the stream %v", want, got)
		}
	}
	if len(referenceRecords) < len(records)/2 {
		t.Errorf("the reference uplink saw only %d of %d records", len(referenceRecords), len(records))
	}
	for _, p := range plants {
		for device := range p.polls {
			var previous int64
			for _, r := range records {
				if r.Device != device || r.Type != "" {
					continue
				}
				n := r.Values["n"].Int()
				if n <= previous || n > previous+1 && !slices.Contains(p.killed[device], n-1) {
					t.Fatalf("poll %d of %s follows poll %d; its gateway was killed after %v",
						n, device, previous, p.killed[device])
				}
				previous = n
			}
		}
	}
}
