package mqtt

import (
	"testing"

	"tidegate/drivers/drivertest"
)

func TestAReplyMustBeTiedToItsWrite(t *testing.T) {
	point := func(settings string) string { return entry("topic: a", "p: {writable: true, "+settings+"}") }
	drivertest.Refuses(t, Driver, map[string]string{
		point(`publish: q, response: r`):                      "need an {id} level",
		point(`publish: "q/{id}", response: "+/{id}"`):        "has no wildcard",
		point(`publish: q, answer: {json: v}`):                "`answer` needs `response`",
		point(`publish: "q/{id}", retain: true`):              "would retain every write",
		point(`publish: "q/{id}", response: "{device}/{id}"`): "as many {device} levels",
		entry(`topic: "a/{id}"`, ""):                          "only for `publish` and `response`",
		entry(`topic: a, device_match: '^..'`, ""):            "needs a group",
	})
}

func TestADeviceSaysOnTwoTopicsWhetherItIsThere(t *testing.T) {
	u := open(t, drivertest.Host(t), "topic: a, online_topic: hello, offline_topic: bye", "t: {}")
	for _, text := range []string{"!hello", "hello", "!bye", "a 1", "bye now"} {
		u.publish(text)
	}
	u.Expect("online", "t=1", "offline")
}
