//go:build !slim

package bacnet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
	sim "tidegate/sim/bacnetsim"
)

const damper = "p: {object: 'analog-output:1', writable: true, priority: 8}, auto: {releases: p, writable: true}"

func addDamper(node *sim.Node) *sim.Device {
	device := node.Add(sim.Options{Instance: 1})
	device.Set("analog-output:1", sim.Real(10))
	return device
}

func TestAWriteHoldsItsPriorityUntilItIsReleased(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := addDamper(s.node(1))
		d := s.open(here, damper)
		wantEqual(t, "at first", d.Now(), "p=10 auto=true")
		wantError(t, d.Write(t.Context(), "p", message.DecimalValue(213, 1)), nil)
		wantEqual(t, "written", d.Now(), "p=21.3 auto=false")
		wantError(t, d.Write(t.Context(), "auto", message.BoolValue(false)), drivers.ErrInvalidValue)
		wantError(t, d.Write(t.Context(), "auto", message.BoolValue(true)), nil)
		wantEqual(t, "released", d.Now(), "p=10 auto=true")
		wantEqual(t, "writes", strings.Join(device.Writes(), "; "),
			"analog-output:1 present-value = 21.3 @8; analog-output:1 present-value = null @8")
	})
}

func TestAnObjectWithNoPrioritiesIsNotReleased(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := s.node(1).Add(sim.Options{Instance: 1})
		device.Set("analog-value:1", sim.Real(10))
		d := s.open(here, strings.Replace(damper, "output", "value", 1))
		wantIn(t, fmt.Sprint(d.Write(t.Context(), "auto", message.BoolValue(true))), "analog-value:1 has no priorities")
		wantEqual(t, "writes", device.Requests(wire.WriteProperty), 0)
	})
}

func TestAValueIsWrittenInItsPropertysTypeOrNotAtAll(t *testing.T) {
	const refused = ""
	signed := sim.Value{0x31, 0x00}
	for _, c := range []struct {
		object   string
		holds    sim.Value
		settings string
		value    string
		sent     string
	}{
		{"analog-value:1", sim.Real(0), "scale: 0.1", "2.5", "25"},
		{"analog-value:1", sim.Real(0), "", "16777217", refused},
		{"analog-value:1", sim.Real(0), "", "1e39", refused},
		{"analog-value:1", sim.Real(0), "", `"5"`, refused},
		{"binary-value:1", sim.Enumerated(0), "", "true", "1"},
		{"binary-value:1", sim.Enumerated(1), "", "0", "0"},
		{"binary-value:1", sim.Enumerated(0), "", "2", refused},
		{"binary-value:1", sim.Enumerated(0), "enum: {0: shut, 1: open}", `"open"`, "1"},
		{"multi-state-value:1", sim.Unsigned(1), "enum: {1: low, 300: high}", `"high"`, "300"},
		{"multi-state-value:1", sim.Unsigned(1), "", "1.5", refused},
		{"multi-state-value:1", sim.Unsigned(1), "", "-1", refused},
		{"multi-state-value:1", sim.Unsigned(1), "round: 0, max: 2.6", "2.6", refused},
		{"integer-value:1", signed, "", "128", "128"},
		{"integer-value:1", signed, "", "-129", "-129"},
		{"integer-value:1", signed, "", "2147483648", refused},
		{"characterstring-value:1", sim.Text(""), "", `"café"`, `"café"`},
		{"characterstring-value:1", sim.Text(""), "", "7", refused},
		{"characterstring-value:1", sim.Text(""), "", `"` + strings.Repeat("x", 1500) + `"`, refused},
		{"200:1", sim.Value{0x10}, "", "true", "true"},
		{"200:1", append(sim.Real(1), sim.Real(2)...), "", "1", refused},
	} {
		onSite(t, func(t *testing.T, s *site) {
			device := s.node(1).Add(sim.Options{Instance: 1})
			device.Set(c.object, c.holds)
			d := s.open(here, fmt.Sprintf("p: {object: %q, writable: true, priority: 9, %s}", c.object, c.settings))
			var value message.Value
			wantError(t, value.UnmarshalJSON([]byte(c.value)), nil)
			err := d.Write(t.Context(), "p", value)
			what := fmt.Sprintf("%.20s to %s (%v)", c.value, c.object, err)
			if c.sent == refused {
				wantEqual(t, what, errors.Is(err, drivers.ErrInvalidValue) && device.Requests(wire.WriteProperty) == 0, true)
			} else {
				wantEqual(t, what, strings.Join(device.Writes(), ""), c.object+" present-value = "+c.sent+" @9")
			}
		})
	}
}

func TestAWriteIsNeverSentTwice(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		device := addDamper(node)
		node.SetTamper(func(datagram []byte, send func([]byte)) {
			if apduOf(datagram).Type != wire.SimpleAck {
				send(datagram)
			}
		})
		d := s.open(here+", retries: 5", damper).Start()
		wantError(t, d.Write(t.Context(), "p", message.IntValue(5)), drivers.ErrOutcomeUnknown)
		pass(time.Minute)
		wantEqual(t, "writes", device.Requests(wire.WriteProperty), 1)
	})
}

func TestAWriteThatIsNotSentOrIsRefusedSaysSo(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		device := addDamper(node)
		device.Set("analog-input:1", sim.Real(0))
		d := s.open(here, damper+", in: {object: 'analog-input:1', writable: true, priority: 8}")
		five := message.IntValue(5)
		d.RefusesOverdue("p", five)

		// The permissive stops holding, and the deadline passes, during the read that comes first.
		node.SetTamper(delay(time.Second))
		began := time.Now()
		check := func() error {
			if time.Since(began) > 0 {
				return drivers.ErrNotPermitted
			}
			return nil
		}
		wantError(t, d.Write(drivers.WithTerms(t.Context(), drivers.Terms{Check: check}), "p", five), drivers.ErrNotPermitted)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		wantEqual(t, "overdue", d.Write(ctx, "p", five), context.DeadlineExceeded)

		device.SetSilent(true)
		err := d.Write(t.Context(), "p", five)
		wantEqual(t, "silent, and so not sent", isSilence(err) && !errors.Is(err, drivers.ErrOutcomeUnknown), true)
		wantEqual(t, "writes", device.Requests(wire.WriteProperty), 0)

		device.SetSilent(false)
		err = d.Write(t.Context(), "in", five)
		wantError(t, err, drivers.ErrRefused)
		wantIn(t, fmt.Sprint(err), "write-access-denied")
	})
}

func TestAWriteOvertakesALongPollWhichThenReportsTheNewValue(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		device := addDamper(node)
		node.SetTamper(delay(time.Second))
		d := s.open(here+", max_points: 1", damper+", "+addInputs(device, 30), "poll: 1h").Start()
		pass(5 * time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), message.CommandDeadline)
		defer cancel()
		wantError(t, d.Write(ctx, "p", message.IntValue(55)), nil)
		pass(time.Minute)
		wantIn(t, strings.Join(d.Sent(), "\n"), "online\np=55 auto=false p0=0")
	})
}

func TestAWriteMeetsItsDeadlineOnACrowdedNetwork(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		router := s.node(1)
		router.SetTamper(delay(time.Second / 2))
		var d *drivertest.Device
		for mac := range byte(40) {
			router.Add(sim.Options{Remote: behind(7, mac)}).Set("analog-output:1", sim.Real(10))
			d = s.open(fmt.Sprintf("url: 'udp://192.0.2.1', network: 7, mac: %d", mac), damper).Start()
		}
		pass(time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), message.CommandDeadline)
		defer cancel()
		wantError(t, d.Write(ctx, "p", message.IntValue(55)), nil)
	})
}
