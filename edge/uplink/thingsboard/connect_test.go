package thingsboard

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/internal/message"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

// twoSites runs one config as the gateways north and south of one tenant.
func twoSites(t *testing.T, settings string) (north, south *rig) {
	t.Parallel()
	start := func(name string, server *tbsim.Server) *rig {
		l := lab.Listen(t)
		r := startRigOn(t, server, l, fmt.Sprintf("url: mqtt://%s\ntoken: tok\n%s", l.Addr(), settings))
		r.name = name
		return r.dial()
	}
	login := tbsim.Login{Username: "tok"}
	server := tbsim.New(tbsim.Options{Name: "north", Login: login})
	return start("north", server), start("south", server.Sibling(tbsim.Options{Name: "south", Login: login}))
}

func TestOneNameIsOneDeviceWhicheverGatewaySendsIt(t *testing.T) {
	north, south := twoSites(t, "")
	north.reply(north.Call("boiler", "write", `{"point":"setpoint","value":5}`))
	south.wantWrites("boiler.setpoint=5")
}

func TestANameTemplateKeepsSitesApart(t *testing.T) {
	north, south := twoSites(t, `device_name: "{gateway} {device}"`)
	north.deliver(at(1, "telemetry", "boiler", "temp", 60))
	south.deliver(at(1, "telemetry", "boiler", "temp", 70))
	n := north.Device("north boiler")
	s := north.Device("south boiler")
	if n.Latest("temp") != int64(60) || s.Latest("temp") != int64(70) {
		t.Errorf("north has %v, and south %v", n.Series, s.Series)
	}

	north.reply(north.Call("north boiler", "write", `{"point":"setpoint","value":5}`))
	if want := []string{"boiler.setpoint=5"}; !slices.Equal(north.writes, want) || len(south.writes) > 0 {
		t.Errorf("north wrote %q, and south %q", north.writes, south.writes)
	}

	north.reply(north.Rename("north boiler", "the old boiler"))
	north.deliver(at(2, "telemetry", "boiler", "temp", 61))
	if got := north.Device("the old boiler").Latest("temp"); got != int64(61) {
		t.Errorf("after the rename: %v", got)
	}
}

func TestADiscoveredDeviceCannotEvictTheGateway(t *testing.T) {
	r := newRig(t, tbsim.Options{Name: "lab"}, "").dial()
	r.deliver(at(1, "telemetry", "lab", "n", 1))
	if got := r.Device("lab (2)").Latest("n"); got != int64(1) {
		t.Errorf("the server has %q", r.Names())
	}
}

func TestEveryChildGetsItsRPCsUnderAnUnreportedRate(t *testing.T) {
	for _, old := range []bool{false, true} {
		t.Run(fmt.Sprint("old=", old), func(t *testing.T) {
			// This is a limit of 60 a second, with the server and the uplink both running four times as fast.
			r := newRig(t, tbsim.Options{Old: old, Tenant: tbsim.Limits{Messages: "60:0.25"}}, "")
			r.timing.message /= 4
			r.faulty = true // a request behind a refused connect may create the device
			r.timing.connect = 500 * time.Millisecond
			var calls []*tbsim.Call
			for i := range 60 {
				r.devices = append(r.devices, command.Device{Name: fmt.Sprint("pump", i)})
			}
			lab.Eventually(t, "a reply from every device", func() bool {
				if r.conn == nil || r.conn.Err() != nil {
					time.Sleep(50 * time.Millisecond)
					_ = r.tryDial()
					return false
				}
				for _, d := range r.devices[len(calls):] {
					if !r.Device(d.Name).Connected {
						return false
					}
					calls = append(calls, r.Call(d.Name, "ping", "{}"))
				}
				return !slices.ContainsFunc(calls, func(call *tbsim.Call) bool { return len(call.Reply) == 0 })
			})
			if _, limited := r.Counts(); limited == 0 {
				t.Error("the limit was never met")
			}
		})
	}
}

func TestADeviceOverTheQuotaHoldsUpNoOther(t *testing.T) {
	for old, cause := range map[bool]string{false: "number of devices", true: "its most devices"} {
		t.Run(fmt.Sprint("old=", old), func(t *testing.T) {
			r := newRig(t, tbsim.Options{Old: old, MaxDevices: 1}, "")
			r.timing.connect = 300 * time.Millisecond
			r.timing.retry = 50 * time.Millisecond
			r.dial()
			extra := at(2, "telemetry", "meter", "kw", 2)
			rest := []*message.Message{at(1, "telemetry", "boiler", "temp", 1), extra, at(3, "telemetry", "boiler", "temp", 3)}
			var setAside []*message.Message
			lab.Eventually(t, "the run to be sent", func() bool {
				n, err := r.send(rest...)
				refusal, refused := errors.AsType[*uplink.Refusal](err)
				if err != nil && (!refused || !strings.Contains(refusal.Reason, cause) && refusal.Permanent) {
					t.Fatal(err)
				}
				if refused && refusal.Permanent {
					setAside = append(setAside, rest[:n]...)
				}
				if !refused || refusal.Permanent {
					rest = rest[n:]
				}
				return len(rest) == 0
			})
			if got := r.Device("boiler").Series["temp"]; len(got) != 2 || !slices.Equal(setAside, []*message.Message{extra}) {
				t.Fatalf("the boiler has %v, and %d messages were set aside", got, len(setAside))
			}

			r.SetMaxDevices(2)
			lab.Eventually(t, "the meter's data", func() bool {
				_, err := r.send(extra)
				return err == nil
			})
			r.wantStored(setAside)
		})
	}
}
