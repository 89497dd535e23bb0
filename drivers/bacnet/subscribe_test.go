//go:build !slim

package bacnet

import (
	"strings"
	"testing"
	"time"

	"tidegate/drivers/bacnet/wire"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
	sim "tidegate/sim/bacnetsim"
)

const subscribed = here + ", subscribe: true, lifetime: 1m"

func lastSent(d *drivertest.Device) string {
	sent := d.Sent()
	return sent[len(sent)-1]
}

func TestChangesComeBetweenPollsAndSubscriptionsAreRenewedAndEnded(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := s.node(1).Add(sim.Options{Instance: 1, MaxSubscriptions: 9})
		d := s.open(subscribed, addInputs(device, 2)+"broken: {object: 'analog-input:1', flag: fault}", "poll: 24h").Start()
		pass(10 * time.Minute)
		device.Set("analog-input:1", sim.Real(5))
		device.SetFlags("analog-input:1", wire.Fault)
		device.SetFlags("analog-input:1", 0)
		pass(10 * time.Minute)
		d.Expect("online", "p0=0 p1=1 broken=false", "p1=5", "p1=! broken=true", "p1=5 broken=false")
		wantEqual(t, "subscriptions", device.Subscriptions(), 2)
		d.Halt()
		wantEqual(t, "subscriptions after a stop", device.Subscriptions(), 0)
	})
}

func TestARestartThatForgetsSubscriptionsIsMadeGood(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := s.node(1).Add(sim.Options{Instance: 1, MaxSubscriptions: 9})
		d := s.open(subscribed, addInputs(device, 1), "poll: 24h").Start()
		pass(time.Second)
		device.Restart()
		device.Set("analog-input:0", sim.Real(5))
		pass(40 * time.Second)
		wantEqual(t, "after the renewal", lastSent(d), "p0=5")
	})
}

func TestAPollThatFindsAnOutageOrAMissedChangeSubscribesAgain(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := s.node(1).Add(sim.Options{Instance: 1, MaxSubscriptions: 9})
		device.Set("binary-input:1", sim.Enumerated(0))
		s.open(here+", subscribe: true, lifetime: 8h", "on: {object: 'binary-input:1'}", "poll: 1m").Start()
		pass(time.Second)
		device.SetSilent(true)
		device.Restart()
		pass(2 * time.Minute)
		device.SetSilent(false)
		pass(2 * time.Minute)
		wantEqual(t, "after an outage", device.Subscriptions(), 1)

		pass(time.Hour)
		device.Restart()
		device.Set("binary-input:1", sim.Enumerated(1))
		pass(2 * time.Minute)
		wantEqual(t, "after a missed change", device.Subscriptions(), 1)
	})
}

func TestObjectsThatCannotBeSubscribedToArePolled(t *testing.T) {
	for room, mostRequests := range map[int]int{0: 3, 1: 9} {
		onSite(t, func(t *testing.T, s *site) {
			device := s.node(1).Add(sim.Options{Instance: 1, MaxSubscriptions: room})
			d := s.open(subscribed, addInputs(device, 3), "poll: 10s").Start()
			pass(time.Second)
			device.Set("analog-input:2", sim.Real(5))
			pass(time.Minute)
			wantEqual(t, "reading", lastSent(d), "p0=0 p1=1 p2=5")
			wantEqual(t, "subscriptions", device.Subscriptions(), room)
			if requests := device.Requests(wire.SubscribeCOV); requests > mostRequests {
				t.Errorf("%d requests to subscribe", requests)
			}
		})
	}
}

func TestALateNotificationDoesNotUndoANewerValue(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		device := node.Add(sim.Options{Instance: 1, MaxSubscriptions: 9})
		d := s.open(subscribed, addInputs(device, 1), "poll: 24h").Start()
		pass(time.Second)
		node.SetTamper(delay(5 * time.Second))
		device.Set("analog-input:0", sim.Real(1))
		node.SetTamper(nil)
		device.Set("analog-input:0", sim.Real(2))
		pass(10 * time.Second)
		d.Expect("online", "p0=0", "p0=2", "p0=2")
	})
}

func TestANotificationFromAnotherAddressIsIgnored(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		device := node.Add(sim.Options{Instance: 1, MaxSubscriptions: 9})
		d := s.open(subscribed, addInputs(device, 1), "poll: 24h").Start()
		pass(time.Second)
		node.SetTamper(func(datagram []byte, send func([]byte)) {
			f, _ := wire.ParseFrame(datagram)
			f.From = behind(7, 1)
			send(f.Bytes())
		})
		device.Set("analog-input:0", sim.Real(1))
		pass(time.Second)
		d.Expect("online", "p0=0")
	})
}

func TestASlowPollDoesNotUndoANotification(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		device := node.Add(sim.Options{Instance: 1, MaxSubscriptions: 9})
		d := s.open(subscribed, addInputs(device, 1), "poll: 1s").Start()
		pass(2 * time.Second)
		node.SetTamper(func(datagram []byte, send func([]byte)) {
			if apduOf(datagram).Type == wire.ComplexAck {
				delay(2*time.Second)(datagram, send)
			} else {
				send(datagram)
			}
		})
		pass(1500 * time.Millisecond)
		device.Set("analog-input:0", sim.Real(7))
		pass(10 * time.Second)
		_, after, _ := strings.Cut(strings.Join(d.Sent(), " "), "p0=7")
		if !strings.Contains(after, "p0=7") || strings.Contains(after, "p0=0") {
			t.Errorf("sent %q", d.Sent())
		}
	})
}

func TestWithRarePollsAnOutageIsNoticedAndEnds(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := s.node(1).Add(sim.Options{Instance: 1, MaxSubscriptions: 9})
		d := s.open(subscribed, addInputs(device, 1), "poll: 24h").Start()
		pass(time.Second)
		device.SetSilent(true)
		pass(time.Minute)
		wantIn(t, lastSent(d), "offline")
		device.Restart()
		device.SetSilent(false)
		pass(time.Minute)
		device.Set("analog-input:0", sim.Real(5))
		pass(time.Second)
		wantIn(t, strings.Join(d.Sent(), "; "), "online; p0=0; p0=5")
	})
}

func TestAWriteThatChangesNothingBringsNoReadingForARuleToAnswer(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		s.node(1).Add(sim.Options{Instance: 1, MaxSubscriptions: 9}).Set("analog-output:1", sim.Real(10))
		d := s.open(subscribed, damper+", weak: {object: 'analog-output:1', writable: true, priority: 16}", "poll: 24h")
		wantError(t, d.Write(t.Context(), "p", message.IntValue(99)), nil)
		d.Start()
		for range 3 {
			pass(time.Second)
			wantError(t, d.Write(t.Context(), "weak", message.IntValue(21)), nil)
		}
		pass(time.Second)
		d.Expect("online", "p=99 auto=false weak=99")
	})
}

func TestAWriteThatIsNotNotifiedIsReadBack(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		node.Add(sim.Options{Instance: 1, MaxSubscriptions: 9}).Set("analog-output:1", sim.Real(10))
		node.SetTamper(func(datagram []byte, send func([]byte)) {
			if apduOf(datagram).Type != wire.Unconfirmed {
				send(datagram)
			}
		})
		d := s.open(subscribed, damper, "poll: 24h").Start()
		pass(time.Second)
		wantError(t, d.Write(t.Context(), "p", message.IntValue(11)), nil)
		pass(time.Second)
		d.Expect("online", "p=10 auto=true", "p=11 auto=false")
	})
}
