package mqtt

import (
	"strings"
	"testing"

	"tidegate/drivers/drivertest"
	"tidegate/internal/mqttconn"
)

func TestOwnPublicationsAreToldFromThoseOfDevices(t *testing.T) {
	// A step that starts with "here" or "there" is a publication of the gateway's, to this broker or to another address.
	for name, c := range map[string]struct{ steps, want string }{
		"one comes back":                 {"here a 1|a 1|a 2", "a=2"},
		"a device repeats it":            {"here a 1|a 1|a 1", "a=1"},
		"two come back":                  {"here a 1|here a 1|a 1|a 1|a 2", "a=2"},
		"by another address":             {"there a 1|a 1|a 2", "a=2"},
		"copied to the same topic":       {"a 1|here a 1|a 1|a 2", "a=1|a=2"},
		"passed on to another broker":    {"a 1|there a 1|a 1|there a 1|a 1", "a=1|a=1|a=1"},
		"the same on another topic":      {"here b 1|a 1", "a=1"},
		"missed while disconnected":      {"here a 1|reconnect|a 1", "a=1"},
		"retained, and given back again": {"here! a 1|a 1|reconnect|!a 1|a 2", "a=2"},
	} {
		u := open(t, drivertest.Host(t), `topic: "+", retained: true`, "")
		u.broker.address = "here"
		for step := range strings.SplitSeq(c.steps, "|") {
			switch words := strings.Fields(step); len(words) {
			case 1:
				u.broker.set(nil, nil)
			case 2:
				u.publish(step)
			default:
				address, retain := strings.CutSuffix(words[0], "!")
				u.broker.Publishing(address, mqttconn.Publication{Topic: words[1], Payload: []byte(words[2]), Retain: retain})
			}
		}
		if got := strings.Join(u.Sent(), "|"); got != "online|"+c.want {
			t.Errorf("%s: got %s, want online|%s", name, got, c.want)
		}
	}
}
