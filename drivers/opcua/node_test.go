//go:build !slim

package opcua

import (
	"strings"
	"testing"

	"tidegate/drivers/drivertest"
)

func TestAnIndexThatChangedHandsWhileTheGatewayWasStoppedIsNotRead(t *testing.T) {
	host := drivertest.Host(t)
	find := func(id string, namespaces ...string) string {
		var p point
		if err := p.node.UnmarshalText([]byte(id)); err != nil {
			t.Fatal(err)
		}
		f := finder{session: &session{server: &server{access: &access{}}, namespaces: namespaces}, sources: host.Sources("d")}
		node, err := f.find(t.Context(), &p)
		if err != nil {
			return err.Error()
		}
		return node.String()
	}
	for _, step := range []struct{ id, namespaces, want string }{
		{"ns=1;s=Speed", "ua press oven", "ns=1;s=Speed"},
		{"ns=1;s=Speed", "ua oven press", `ns=1 was "press" and has become "oven"; name the right one with nsu=`},
		{"nsu=press;s=Speed", "ua oven press", "ns=2;s=Speed"},
		{"ns=1;s=Speed", "ua press", "ns=1;s=Speed"},
	} {
		if got := find(step.id, strings.Fields(step.namespaces)...); got != step.want {
			t.Errorf("%s among %s: got %s, want %s", step.id, step.namespaces, got, step.want)
		}
	}
}
