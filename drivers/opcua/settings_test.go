//go:build !slim

package opcua

import (
	"testing"

	"tidegate/drivers/drivertest"
)

func TestMistakesInSettingsAreNamed(t *testing.T) {
	device := func(settings string) string {
		return `{opcua: {url: "opc.tcp://plc", ` + settings + `}, points: {p: {node: i=1}}}`
	}
	point := func(settings string) string {
		return `{opcua: {url: "opc.tcp://plc"}, points: {p: {` + settings + `}}}`
	}
	drivertest.Refuses(t, Driver, map[string]string{
		`{opcua: {url: "tcp://plc"}, points: {p: {node: i=1}}}`: "opc.tcp://",
		`{opcua: {url: "opc.tcp://plc"}}`:                       "tidegate scan",
		device("fingerprint: abcd"):                             "64 hex digits",
		device("password: x"):                                   "needs a `username`",
		device("source_time: true"):                             "need `subscribe: true`",
		device("security: none, policy: Basic256"):              "no use",
		point("unit: V"):                                        "`node` or a `path`",
		point("node: Speed"):                                    "expected a node's id",
		point(`node: "ns=2;i=x"`):                               "expected a node's id",
		point(`node: "ns=70000;i=1"`):                           "expected a node's id",
		point("path: /Press"):                                   "empty name",
		point("node: i=1, type: int16"):                         "a type of its own",
		point("node: i=1, send: never"):                         "needs `writable: true`",
	})
}

func FuzzNodeNamesSurviveBeingPrinted(f *testing.F) {
	for _, seed := range []string{
		"i=85", "s=a;b=c", "nsu=urn:a%3Bb;s=x;y", "ns=1;i=4000000000",
		"ns=1;b=AAEC", "ns=1;g=09087e75-8e5e-499b-954f-f2a9603db28a",
	} {
		f.Add(seed)
	}
	s := &session{namespaces: []string{"http://opcfoundation.org/UA/", "urn:a;b"}}
	f.Fuzz(func(t *testing.T, text string) {
		var name, again nodeName
		if name.UnmarshalText([]byte(text)) != nil {
			return
		}
		id, err := s.nodeID(name)
		if err != nil || id.Namespace() != 0 && id.StringID() == "" && id.IntID() == 0 {
			return
		}
		if err := again.UnmarshalText([]byte(s.nameOf(id))); err != nil {
			t.Fatalf("%q prints as %q: %v", text, s.nameOf(id), err)
		}
		if same, err := s.nodeID(again); err != nil || !same.Equal(id) {
			t.Errorf("%q prints as %q, which is %v, %v", text, s.nameOf(id), same, err)
		}
	})
}

func TestAPointThatIsNeverSentIsKnownToBeUnpolled(t *testing.T) {
	points, _ := drivertest.Parse(t, Driver,
		`{opcua: {url: "opc.tcp://plc"}, points: {a: {node: i=1}, b: {node: i=2, writable: true, send: never}}}`).Points()
	if points[0].Unpolled || !points[1].Unpolled {
		t.Errorf("got %v and %v", points[0].Unpolled, points[1].Unpolled)
	}
}
