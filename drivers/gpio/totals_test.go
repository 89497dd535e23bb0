package gpio

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
)

const kwh = "kwh: {line: L0, count: rising, debounce: 0, scale: 0.001}"

func TestTotalsOfTheFirstReleaseGoOn(t *testing.T) {
	for name, c := range map[string]struct {
		spoil []string
		want  string
	}{
		"after a crash":     {nil, "kwh=0.1"},
		"after a power cut": {[]string{"d.mirror"}, "kwh=0.059"},
		"damaged":           {[]string{"d.mirror", "d.json"}, "error: DIR/d.json is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(s *site) {
				if err := os.CopyFS(string(s.host.State), os.DirFS("testdata/first-release")); err != nil {
					t.Fatal(err)
				}
				dir := string(s.host.State.Sub("gpio"))
				for _, file := range c.spoil {
					_ = os.WriteFile(fmt.Sprint(dir, "/", file), make([]byte, 10), 0o600)
				}
				s.load(kwh)
				if got := strings.ReplaceAll(s.Now(), dir, "DIR"); !strings.HasPrefix(got, c.want) {
					t.Errorf("got %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestAfterAPowerCutATotalDoesNotFallAndSaysThatItIsAnEstimate(t *testing.T) {
	onSite(t, func(s *site) {
		s.load(kwh)
		s.pulses(100, time.Second)
		s.check("", "kwh=0.1")
		checkpoint := s.host.Store.AfterPowerCut()
		s.pulses(30, time.Second)
		s.check("", "kwh=0.13")

		again := s.restartOn(checkpoint, kwh)
		again.Start()
		again.check("", "kwh=0.25")
		again.pulses(151, time.Second)
		again.check("", "kwh=0.251")
		events := slices.DeleteFunc(slices.Clone(again.Messages()), func(m *message.Message) bool {
			return m.Schema.Type != "total_estimated"
		})
		if len(events) != 1 || events[0].Get("counted").String() != "0.1" || events[0].Get("shown").String() != "0.25" {
			t.Errorf("events: %v", events)
		}
	})
}
