package thingsboard

import (
	"slices"
	"testing"

	"tidegate/drivers"
	"tidegate/edge/command"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

func TestASleepingDeviceIsNotAnnounced(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	// Devices are connected in order, so the pump's arrival shows that the inverter was passed over.
	r.locked(func() {
		r.devices = append(r.devices, command.Device{
			Name:  "inverter",
			State: string(drivers.Asleep),
		}, command.Device{Name: "pump"})
	})
	lab.Eventually(t, "the pump's connect", func() bool { return slices.Contains(r.Names(), "pump") })
	r.deliver(at(9, "offline", "inverter", "reason", "timeout", "asleep", true))
	if slices.Contains(r.Names(), "inverter") {
		t.Fatalf("the sleeping inverter was announced: %q", r.Names())
	}

	r.locked(func() { r.devices[2].State = string(drivers.Online) })
	r.deliver(at(10, "online", "inverter"))
	lab.Eventually(t, "the inverter's connect", func() bool {
		return slices.Contains(r.Names(), "inverter") && r.Device("inverter").Connected
	})

	r.locked(func() { r.devices[2].State = string(drivers.Asleep) })
	r.deliver(at(11, "offline", "inverter", "reason", "timeout", "asleep", true))
	lab.Eventually(t, "the inverter's disconnect", func() bool { return !r.Device("inverter").Connected })
}
