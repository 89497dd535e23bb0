//go:build !slim

package can

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

func number(text string) message.Value {
	v, _ := message.ParseNumber(text)
	return v
}

func TestAWriteSendsOneFrame(t *testing.T) {
	const node = "interface: can0, address: 0x27, source: 3"
	for _, c := range []struct{ settings, point, value, want string }{
		{layouts, "signal: Setpoint", "20.5", "108#2900"},
		{layouts, "signal: Angle, frame: 'E0 00 11 22 00 00 00 00'", "10.25", "101#FFFF112200000000"},
		{layouts, "signal: Pressure", "258", "106#0101010200000000"},
		{layouts, "signal: Cell1, frame: '00000015'", "3.3", "105#01E40C15"},
		{layouts, "signal: Precise", "1", "104#000000000000F03F"},
		{engine + ", address: 0x27", "signal: EngineSpeed", "621", "0CF00427#FFFFFF6813FFFFFF"},
		{node, "pgn: 256, byte: 1, bits: 8, scale: 0.4", "40", "18010327#FF64FFFFFFFFFFFF"},
		{node, "pgn: 0, byte: 1, bits: 16, scale: 0.125, frame: 'C1 00 00 FF FF FF FF FF'", "1500", "18000327#C1E02EFFFFFFFFFF"},
		{node, "pgn: 59904, byte: 0, bits: 24, frame: '00 00 00'", "65253", "18EA0327#E5FE00"},
		{plain, "id: 5, extended: true, byte: 0, bits: 16, order: big", "258", "00000005#0102"},
		{plain, "id: 5, byte: 0, bits: 8, bitrate_switch: true", "1", "005##101"},
		{plain, "id: 5, byte: 11, bits: 8, frame: '" + strings.Repeat("00", 12) + "'", "1",
			"005##0" + strings.Repeat("00", 11) + "01"},
	} {
		synctest.Test(t, func(t *testing.T) {
			d, n := openFake(t, entry(c.settings, "p: {writable: true, "+c.point+"}"))
			err := d.Write(t.Context(), "p", number(c.value))
			if sent := n.takeSent(); err != nil || sent != c.want {
				t.Errorf("%s: sent %s, %v; want %s", c.point, sent, err, c.want)
			}
			if got := d.Now(); got != "" {
				t.Errorf("the echo was read as %s", got)
			}
		})
	}
}

func TestAnEnginesControlModeIsNotLeftToChance(t *testing.T) {
	_, err := drivertest.Check(Driver, entry("interface: can0, address: 0x27, source: 0",
		"speed: {pgn: 0, byte: 1, bits: 16, scale: 0.125, writable: true}"))
	wantIn(t, err, "would also set the bits around the signal")
}

// The file's engine hours have a cycle of 10 s, and so a timeout of 30 s.
func TestASlowMessageThatNeverComesDoesNotHideASilence(t *testing.T) {
	const points = "EngineSpeed: {}, EngineHours: {}, p: {pgn: 256, byte: 1, bits: 8, writable: true}"
	const speed, hours = "0CF00400#FFFFFF6813FFFFFF", "18FEE500#14000000FFFFFFFF"
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(engine+", address: 9, source: 0", points))
		d.Start()
		n.put(speed)
		m, err := d.Read(t.Context())
		must(t, err)
		if reason := m.Values[1].Text(); !strings.Contains(reason, "only on request") {
			t.Errorf("the hours are %q", reason)
		}
		time.Sleep(5 * time.Second)
		wantIn(t, d.Write(t.Context(), "p", number("1")), "silent device: none of its frames on can0 for 5s")
		if sent := d.Sent(); !strings.HasPrefix(sent[len(sent)-1], "offline") {
			t.Errorf("sent %q", sent)
		}

		n.put(hours, speed)
		time.Sleep(29 * time.Second)
		must(t, d.Write(t.Context(), "p", number("1")))
	})
}

func TestAValueThatDoesNotFitIsNotClamped(t *testing.T) {
	for point, values := range map[string]string{
		entry(layouts, "p: {signal: Setpoint, writable: true}"):                             "9.5 90.5 20.25",
		entry(engine+", address: 9", "p: {signal: EngineSpeed, writable: true, max: 9000}"): "8191.875 8032 8192 -1",
	} {
		synctest.Test(t, func(t *testing.T) {
			d, _ := openFake(t, point)
			for value := range strings.FieldsSeq(values) {
				if read, err := d.Device.(*device).points[0].Try(number(value)); err == nil {
					t.Errorf("%s would be written as %v", value, read)
				}
			}
		})
	}
}

func TestNothingIsQueuedOnAFaultyBus(t *testing.T) {
	const points = "p: {signal: Setpoint, writable: true, fd: true}, Flag: {}"
	inState := func(s state) func(*fakeNetwork) {
		return func(n *fakeNetwork) { n.link = controller{name: "can0", state: s, hasState: true, fd: true} }
	}
	for want, spoil := range map[string]func(*fakeNetwork){
		"error-passive": inState(passive),
		"bus-off":       inState(busOff),
		"unplugged":     func(n *fakeNetwork) { n.down = errors.New("unplugged") },
		"listen-only":   func(n *fakeNetwork) { n.link = controller{hasState: true, listenOnly: true} },
		"CAN FD":        func(n *fakeNetwork) { n.link = controller{hasState: true} },
		"silent device": nil,
	} {
		synctest.Test(t, func(t *testing.T) {
			d, n := openFake(t, entry(layouts, points))
			if spoil != nil {
				n.put("100#01")
				n.change(func() { spoil(n) })
			}
			err := d.Write(t.Context(), "p", number("20"))
			wantIn(t, err, want)
			if sent := n.takeSent(); sent != "" || errors.Is(err, drivers.ErrOutcomeUnknown) {
				t.Errorf("%s: sent %q, %v", want, sent, err)
			}
		})
	}
}

func TestAWriteWithNoEchoIsUnknownAndHoldsOthersBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(layouts, "p: {signal: Setpoint, writable: true}"))
		n.change(func() { n.noAck = true })
		time.AfterFunc(time.Second, func() { n.carry(frameOf("108#2800")) }) // another node's is no echo
		if err := d.Write(t.Context(), "p", number("20")); !errors.Is(err, drivers.ErrOutcomeUnknown) {
			t.Errorf("got %v", err)
		}
		wantIn(t, d.Write(t.Context(), "p", number("21")), "an earlier frame has not left")

		n.change(func() { n.noAck = false })
		late := frameOf("108#2800")
		late.own = true
		n.carry(late)
		n.put()
		err := d.Write(t.Context(), "p", number("22"))
		if sent := n.takeSent(); err != nil || sent != "108#2800 108#2C00" {
			t.Errorf("sent %s, %v", sent, err)
		}
	})
}

func TestAWriteIsCheckedAtTheLastMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(layouts, "p: {signal: Setpoint, writable: true}"))
		d.RefusesOverdue("p", number("20"))
		ctx := drivers.WithTerms(t.Context(), drivers.Terms{Check: func() error { return drivers.ErrNotPermitted }})
		err := d.Write(ctx, "p", number("20"))
		if sent := n.takeSent(); sent != "" || !errors.Is(err, drivers.ErrNotPermitted) {
			t.Errorf("sent %q, %v", sent, err)
		}
	})
}

func TestAWriteCannotSetAnotherPointPastItsPermissive(t *testing.T) {
	const run = "run: {id: 1, start: 0, type: bool, frame: '0000', writable: true, permissive: {when: ok, safe: [false]}}, "
	for other, isRefused := range map[string]bool{
		"id: 1, byte: 1, bits: 8, frame: '0100'": true,
		"id: 1, byte: 0, bits: 16":               true,
		"id: 1, byte: 1, bits: 8, frame: '0000'": false,
		"id: 2, byte: 1, bits: 8, frame: '0100'": false,
	} {
		_, err := drivertest.Check(Driver, entry(plain, run+"speed: {writable: true, "+other+"}"))
		if isRefused {
			wantIn(t, err, "also sets `run`")
		} else if err != nil {
			t.Errorf("%s: %v", other, err)
		}
	}
}
