package dialin

import (
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/internal/conf"
)

func TestCallersThatCannotBeToldApartAreRefused(t *testing.T) {
	for pair, refused := range map[string]bool{
		"[{id: a}, {id: ab}]":                           false,
		"[{id: a}, {id: a}]":                            false, // two units behind one converter
		"[{from: [192.0.2.1]}, {from: [192.0.2.2]}]":    false,
		"[{id: a}, {id: a, heartbeat: x}]":              true,
		"[{id: a}, {}]":                                 true,
		"[{from: [192.0.2.1]}, {from: [192.0.2.0/24]}]": true,
	} {
		doc := conf.Parse("test.yaml", []byte("callers: "+pair))
		memos := drivers.Memos{}
		for _, n := range doc.Root().Get("callers").Items() {
			var s Settings
			n.Decode(&s)
			s.Caller(&drivers.Declaration{Name: "d", Settings: n, Memos: memos}, "tcp", "127.0.0.1:8899")
		}
		if err := doc.Err(); (err != nil) != refused || refused && !strings.Contains(err.Error(), "could be this device's") {
			t.Errorf("%s: got %v", pair, err)
		}
	}
}
