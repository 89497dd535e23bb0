package config

import (
	"os"
	"testing"

	"tidegate/internal/conf"
)

// A blank config neither replaces one that works, nor is fallen back on.
func TestTheStarterCountsAsBlank(t *testing.T) {
	starter, err := os.ReadFile("../provision/starter.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{string(starter): true, "": true, "{}": false, string(starter) + "devices: {}\n": false} {
		if got := isBlank(conf.Parse("tidegate.yaml", []byte(text)).Root()); got != want {
			t.Errorf("blank is %v for %q", got, text)
		}
	}
}
