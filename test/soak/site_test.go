//go:build soak

package soak

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"tidegate/internal/link"
	"tidegate/sim/bacnetsim"
	"tidegate/sim/mbussim"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

// marks holds the value of the point `mark` of each device that has one.
var marks = map[string]float64{"press": 215, "oven": -999, "ups": 4711, "relay": 0.25, "heat": 70.5, "ahu": 18.5, "station": 42}

// fault begins or ends a fault.
type fault func(on bool)

// parts collects what the simulated devices and servers add to a run.
type parts struct {
	t        *testing.T
	settings []string // pairs of a name in config and its value
	faults   []fault
}

func (p *parts) set(name, value string) { p.settings = append(p.settings, name, value) }

// link gives the gateway a way to target, which the run cuts at random.
func (p *parts) link(name, target string) fault {
	relay := lab.Relay(p.t, target)
	p.set(name, relay.Address())
	p.faults = append(p.faults, relay.Cut)
	return relay.Cut
}

// serve starts a web server, and returns its host:port.
func (p *parts) serve(handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	p.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func (p *parts) heal() {
	for _, f := range p.faults {
		f(false)
	}
}

// addEquipment starts the devices that are polled, other than the one that counts.
func (p *parts) addEquipment() {
	p.addModbus()
	p.addOPCUA()
	p.addSNMP()
	p.addHTTP()
	p.addMBus()
	p.addBACnet()
	p.addOneWire()
}

func (p *parts) addModbus() {
	boiler, url := lab.Modbus(p.t)
	meter := &modbussim.Device{}
	for _, d := range []*modbussim.Device{boiler, meter} {
		d.OnRead = func() {
			temp := uint16(time.Now().UnixMilli() / 10 % 1000)
			d.Set(0, temp, ^temp)
		}
		p.faults = append(p.faults, d.Silence)
	}
	p.link("$BOILER", strings.TrimPrefix(url, "tcp://"))
	bus, line := lab.SerialLine(p.t)
	go (&modbussim.Bus{Units: map[uint8]*modbussim.Device{1: meter}, Framing: modbussim.RTU}).Serve(line)
	p.set("$BUS", bus)
}

func (p *parts) addOPCUA() {
	server := lab.NewOPCUA(p.t, lab.OPCUAOptions{TokenMillis: 60_000}).Start()
	server.Do(`let n = 7; void setInterval(() => set("Serial", ++n), 100)`)
	p.set("$FINGERPRINT", server.Fingerprint())
	p.link("$OPCUA", server.Address)
}

// addSNMP starts an agent that is frozen at times, and then answers late. Its count of packets rises.
func (p *parts) addSNMP() {
	const oid = "1.3.6.1.4.1.8072.9999.1.0"
	agent := lab.NewSNMPD(p.t).Start(fmt.Sprintf("override .%s integer %v", oid, marks["ups"]))
	p.set("$SNMP", agent.Address)
	p.set("$MARK_OID", oid)
	p.faults = append(p.faults, func(on bool) {
		if on {
			agent.Signal(syscall.SIGSTOP)
		} else {
			agent.Signal(syscall.SIGCONT)
		}
	})
}

// addHTTP starts a device whose error pages look like readings, and the target of the rules' requests.
func (p *parts) addHTTP() {
	var requests atomic.Int64
	var failing atomic.Bool
	p.faults = append(p.faults, failing.Store)
	p.link("$RELAY", p.serve(func(w http.ResponseWriter, _ *http.Request) {
		if failing.Load() {
			http.Error(w, `{"requests":0,"marks":[0,0]}`, http.StatusInternalServerError)
			return
		}
		_, _ = fmt.Fprintf(w, `{"requests":%d,"marks":[0,%v]}`, requests.Add(1), marks["relay"])
	}))
	p.set("$HOOK", "http://"+p.serve(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(200 + 300*rand.IntN(2))
	}))
}

func (p *parts) addMBus() {
	var energy uint32
	meter := &mbussim.Meter{Address: 5, ID: "00000005", Telegrams: func() [][]byte {
		energy++
		first := binary.LittleEndian.AppendUint32([]byte{0x04, 0x03}, energy)
		flowTemperature := []byte{0x02, 0x5A, 0xC1, 0x02}
		return [][]byte{append(first, 0x1F), flowTemperature}
	}}
	bus := &mbussim.Bus{Meters: []*mbussim.Meter{meter}}
	p.link("$MBUS", lab.ServeInTurn(p.t, func(client net.Conn) { bus.Serve(client) }))
}

// addBACnet starts a device that reports changes, and that forgets its subscriptions when it falls silent.
func (p *parts) addBACnet() {
	node, err := bacnetsim.Listen("127.0.0.1:0")
	lab.Must(p.t, err)
	p.t.Cleanup(node.Close)
	ahu := node.Add(bacnetsim.Options{Instance: 1234, MaxSubscriptions: 8})
	ahu.Set("analog-input:1", bacnetsim.Real(0))
	ahu.Set("analog-input:2", bacnetsim.Real(float32(marks["ahu"])))
	var changing sync.WaitGroup
	p.t.Cleanup(changing.Wait)
	changing.Go(func() {
		for n := 1; link.Sleep(p.t.Context(), 130*time.Millisecond); n++ {
			ahu.Set("analog-input:1", bacnetsim.Real(float32(n)))
		}
	})
	p.set("$BACNET", node.Address.String())
	p.faults = append(p.faults, func(on bool) {
		ahu.SetSilent(on)
		if on {
			ahu.Restart()
		}
	})
}

func (p *parts) addOneWire() {
	const scratchpad = "72 01 4b 46 7f ff 0e 10 57"
	probes := p.t.TempDir()
	probe := filepath.Join(probes, "28-0316a2790aff")
	lab.Must(p.t, os.Mkdir(probe, 0o700))
	text := scratchpad + " : crc=57 YES\n" + scratchpad + " t=23125\n"
	lab.Must(p.t, os.WriteFile(filepath.Join(probe, "w1_slave"), []byte(text), 0o600))
	p.set("$PROBES", probes)
}
