package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAConfigForManyCardsMustSayWhatThingsBoardCallsItsDevices(t *testing.T) {
	t.Setenv("SITE", "north")
	t.Setenv("LOGIN", "token-of-north")
	const provision = "provision: {key: k, secret: s}"
	for _, c := range []struct{ gateway, login, want string }{
		{"", provision, "refused"},
		{`name: "${SITE}"`, provision, "refused"},
		{`name: "${SITE}"`, `token: "${LOGIN}"`, "refused"},
		{"", `token: "${LOGIN}"`, "warned"},
		{"", provision + `, device_name: "{device}"`, "valid"},
		{"name: north", provision, "valid"},
		{"", "provision: {key: k, secret: s, name: north}", "valid"},
		{"", "token: t", "valid"},
	} {
		text := fmt.Sprintf("gateway: {%s}\nuplinks: {tb: {thingsboard: {url: 'mqtt://h', %s}}}", c.gateway, c.login)
		got := "valid"
		switch parsed, err := Parse("site.yaml", []byte(text), Whole); {
		case err != nil:
			t.Fatal(err)
		case strings.Contains(parsed.Demands.Error(), "device_name"):
			got = "refused"
		case len(parsed.Warnings) > 0:
			got = "warned"
		}
		if got != c.want {
			t.Errorf("%s\nis %s, want %s", text, got, c.want)
		}
	}
}
