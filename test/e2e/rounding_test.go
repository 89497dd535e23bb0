package e2e

import (
	"strings"
	"testing"

	"tidegate/test/lab"
)

func TestLimitsHoldForWhatGoesOnTheWire(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	device.Set(9, 1)
	g := lab.NewGateway(t, `
devices:
  d:
    modbus: {url: %q}
    points:
      tens:     {holding: 0, exponent_from: sf, round: 0, writable: true, min: 12, max: 95}
      quarters: {holding: 1, scale: 0.25, round: 0, writable: true, max: 10.2}
      checked:  {holding: 2, scale: 10, round: 0, valid: {max: 95}, writable: true}
      sf:       {holding: 9, type: int16, send: never}
`, url).Start()
	for _, c := range []struct{ point, value, want string }{
		{"tens", "95", "95 rounds to 100, which is above the maximum of 95"},
		{"tens", "12", "12 rounds to 10, which is below the minimum of 12"},
		{"quarters", "10.2", "10.2 rounds to 10.25, which is above the maximum of 10.2"},
		{"checked", "95", "95 rounds to 100, which is outside the point's `valid` range"},
	} {
		if said, err := g.CLI("write", "d", c.point, c.value); err == nil || !strings.Contains(said, c.want) {
			t.Errorf("writing %s to %s: %v: %s", c.value, c.point, err, said)
		}
	}
	if said, err := g.CLI("write", "d", "tens", "94"); err != nil || device.Get(0) != 9 || device.Writes() != 1 {
		t.Errorf("the register holds %d after %d writes: %v: %s", device.Get(0), device.Writes(), err, said)
	}
}

func TestARuleWritesOnlyWhatWouldChangeTheRegister(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	device.Set(9, 5)
	lab.NewGateway(t, `
devices:
  d:
    modbus: {url: %q}
    poll: 10ms
    points:
      n:      {holding: 0}
      polled: {holding: 1, scale_from: step, round: 1, writable: true}
      unseen: {holding: 2, scale_from: step, round: 1, writable: true, send: never}
      mode:   {holding: 3, enum: {0: stop, 1: run, 2: run}, writable: true}
      step:   {holding: 9, scale: 0.1, send: never}
rules:
  main:
    - write: {point: polled, expr: 21.3 + n %% 4 / 10}
    - write: {point: unseen, expr: 21.3 + n %% 4 / 10}
    - write: {point: mode, value: 2}
`, url).Start()
	settled := func(polled uint16, writes int) {
		t.Helper()
		lab.Eventually(t, "the writes", func() bool { return device.Get(1) == polled && device.Get(3) == 2 })
		polls.AwaitMore(t, 20)
		if device.Writes() != writes || device.Get(2) != 43 {
			t.Fatalf("%d writes, want %d; the point that is not polled holds %d", device.Writes(), writes, device.Get(2))
		}
	}
	settled(43, 3)
	device.Set(1, 44)
	device.Set(3, 0)
	settled(43, 5)
}
