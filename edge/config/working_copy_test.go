package config

import "testing"

func TestAnUplinkThatNamesDevicesCanBeCopied(t *testing.T) {
	c, err := Parse("site.yaml", []byte(`
gateway: {name: plant-7}
devices: {pi: {board: {}}}
uplinks: {tb: {thingsboard: {url: "mqtt://localhost", token: abcdefgh, devices: {pi: {reply: result}}}}}
`), Whole)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.copyUplink("tb"); err != nil {
		t.Error(err)
	}
}
