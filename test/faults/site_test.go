//go:build faults

package faults

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"tidegate/rules"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

// site is the real binary on one of the packaged examples, with simulated equipment and a card whose power can be cut.
type site struct {
	*lab.Gateway
	t         *testing.T
	card      card
	sink      *sink
	config    string
	equipment []*equipment
}

func newSite(t *testing.T, example string) *site {
	text, err := os.ReadFile(filepath.Join(lab.Root(), "packaging", "examples", example))
	lab.Must(t, err)
	s := &site{Gateway: lab.NewGateway(t, ""), t: t, card: newCard(t), sink: newSink(t, nil, nil), config: string(text)}
	s.StateDir = filepath.Join(s.card.dir, "state")
	if !strings.Contains(s.config, "\ngateway:\n") {
		s.config += "\ngateway:\n"
	}
	s.replace("\ngateway:\n", fmt.Sprintf("\ngateway:\n  name: lab\n  state_dir: %q\n", s.StateDir))
	s.replace("mqtts://broker.example", "mqtt://"+s.sink.address)
	return s
}

// replace edits the config for the next start or reload, as to shorten a time.
func (s *site) replace(old, with string) {
	s.t.Helper()
	if !strings.Contains(s.config, old) {
		s.t.Fatalf("the example has no %q", old)
	}
	s.config = strings.ReplaceAll(s.config, old, with)
}

func (s *site) save() {
	s.t.Helper()
	if strings.Contains(s.config, "192.0.2.") {
		s.t.Fatal("a device of the example has no simulator")
	}
	lab.Must(s.t, os.WriteFile(s.Config, []byte(s.config), 0o600))
}

func (s *site) start() {
	s.t.Helper()
	s.save()
	s.Start()
}

// crash kills the gateway and starts it again.
func (s *site) crash() {
	s.t.Helper()
	s.Kill()
	s.start()
}

// cutPower is crash, but leaves only what had reached the card.
func (s *site) cutPower() {
	s.t.Helper()
	s.Kill()
	s.card.cut(s.t)
	s.ClearTmpfs()
	s.start()
}

// cli runs a command that must succeed.
func (s *site) cli(args ...string) string {
	s.t.Helper()
	output, err := s.CLI(args...)
	if err != nil {
		s.t.Fatalf("%v: %v\n%s", args, err, output)
	}
	return output
}

// awaitAlarms waits until the active alarms are just these, each as "device type".
func (s *site) awaitAlarms(want ...string) {
	s.t.Helper()
	slices.Sort(want)
	lab.Eventually(s.t, fmt.Sprint("the alarms ", want), func() bool {
		var alarms []rules.Alarm
		lab.Must(s.t, s.Call("alarms", nil, &alarms))
		var got []string
		for _, a := range alarms {
			got = append(got, a.Device+" "+a.Type)
		}
		slices.Sort(got)
		return slices.Equal(got, want)
	})
}

// wantNoWrites lets every device be polled a few times, and fails if any has had a write that was not awaited.
func (s *site) wantNoWrites() {
	s.t.Helper()
	const requests = 9
	var before []int64
	for _, e := range s.equipment {
		before = append(before, e.reads.Load())
	}
	for i, e := range s.equipment {
		lab.Eventually(s.t, "more polls", func() bool { return e.reads.Load() >= before[i]+requests })
	}
	for _, e := range s.equipment {
		e.awaitWrites()
	}
}

// equipment is a simulated Modbus device that notes each write that it carries out.
type equipment struct {
	*modbussim.Device
	t     *testing.T
	reads atomic.Int64
	// refusing has it answer writes with an exception, and refused counts those.
	refusing atomic.Bool
	refused  atomic.Int64
	// renewed says that rules repeat their writes on purpose, so that a repeat is not noted.
	renewed atomic.Bool

	mu     sync.Mutex
	writes []string // not yet awaited, as "coil 0=1" or "holding 10=3200"
	last   string
}

// device puts a simulator in the place of an address in the example.
func (s *site) device(address string) *equipment {
	e := &equipment{Device: &modbussim.Device{}, t: s.t}
	e.Refuse = e.refuse
	bus := &modbussim.Bus{Units: map[uint8]*modbussim.Device{1: e.Device}, Framing: modbussim.TCP, Deliver: e.deliver}
	listener := lab.Listen(s.t)
	go bus.Listen(listener)
	s.replace(address, listener.Addr().String())
	s.equipment = append(s.equipment, e)
	return e
}

func (e *equipment) refuse(function byte, _, _ uint16) (exception byte) {
	const lastRead = 4
	const deviceFailure = 4
	switch {
	case function <= lastRead:
		e.reads.Add(1)
	case e.refusing.Load():
		e.refused.Add(1)
		return deviceFailure
	}
	return 0
}

func (e *equipment) deliver(w io.Writer, _, reply []byte) {
	const header = 7
	if len(reply) >= header+5 {
		address := binary.BigEndian.Uint16(reply[header+1:])
		switch reply[header] {
		case 5, 15:
			state := "0"
			if e.Bit(address) {
				state = "1"
			}
			e.note(fmt.Sprintf("coil %d=%s", address, state))
		case 6, 16:
			e.note(fmt.Sprintf("holding %d=%d", address, e.Get(address)))
		}
	}
	_, _ = w.Write(reply)
}

func (e *equipment) note(write string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if write != e.last || !e.renewed.Load() {
		e.writes = append(e.writes, write)
	}
	e.last = write
}

// awaitWrites waits for as many writes as are wanted, and fails unless all since the last call are just those.
func (e *equipment) awaitWrites(want ...string) {
	e.t.Helper()
	var got []string
	lab.Eventually(e.t, fmt.Sprint("the writes ", want), func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		got = append(got, e.writes...)
		e.writes = nil
		return len(got) >= len(want)
	})
	if !slices.Equal(got, want) {
		e.t.Fatalf("the device was written %q, not %q", got, want)
	}
}

// awaitRefusal waits until the device has refused a further write.
func (e *equipment) awaitRefusal() {
	e.t.Helper()
	before := e.refused.Load()
	lab.Eventually(e.t, "a write to refuse", func() bool { return e.refused.Load() > before })
}
