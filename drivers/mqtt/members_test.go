package mqtt

import (
	"errors"
	"testing"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

func TestAnIDCannotSendAWriteElsewhere(t *testing.T) {
	u := open(t, drivertest.Host(t), "topic: up, device: id", `sp: {writable: true, publish: "{device}/set"}`)
	for _, id := range []string{"a/b", "+", "a#", "$SYS"} {
		err := u.Device.Device.(drivers.Group).Member(id).Write(t.Context(), "sp", message.IntValue(1))
		if !errors.Is(err, drivers.ErrNotWritable) {
			t.Errorf("%q: got %v", id, err)
		}
	}
}

func TestAWriteGoesToTheLevelsOfItsDevice(t *testing.T) {
	to, err := topic{deviceLevel, "cmd", deviceLevel}.forDevice("north/hall")
	if err != nil || to.String() != "north/cmd/hall" {
		t.Errorf("got %v, %v", to, err)
	}
}

func TestAWriteToADiscoveredDeviceIsNotItsReading(t *testing.T) {
	u := open(t, drivertest.Host(t), `topic: "s/{device}/#"`, `t: {}, sp: {writable: true, publish: "s/{device}/set"}`)
	u.publish("s/a/set 5")
	if sent := u.Sent(); len(sent) > 0 {
		t.Errorf("got %q", sent)
	}
}

func TestAPublishTopicMustFitItsEntry(t *testing.T) {
	drivertest.Refuses(t, Driver, map[string]string{
		entry("topic: a", `t: {writable: true, publish: "b/{device}"}`):                        "stands for many",
		entry(`topic: "{device}/{device}"`, `t: {writable: true, publish: "b/{device}"}`):      "as many {device} levels",
		entry(`topic: "{device}"`, `t: {writable: true, shared: true, publish: "b/{device}"}`): "an entry of its own",
		entry(`topic: "{device}"`, `t: {writable: true, publish: "{device}/{point}"}`):         "no {point}",
	})
}
