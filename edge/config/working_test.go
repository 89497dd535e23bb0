package config

import (
	"os"
	"strings"
	"testing"
)

func TestWorkingUplinkKeepsItsOwnSecretsAndTakesThePresentAllow(t *testing.T) {
	s := newSite(t, "secrets.yaml", "PASSWORD: right-one\nOTHER: of-a-sensor\n", "tidegate.yaml", `
gateway: {name: plant-7, state_dir: state}
profiles:
  sensor: {mqtt: &broker {url: "mqtt://a.example", username: plant-7}}
http: {listen: "127.0.0.1:8080", password: "${OTHER}"}
uplinks:
  cloud:
    allow: [config]
    mqtt: {<<: *broker, password: "${PASSWORD}"}
`)
	worked := s.Running().Uplink("cloud")
	s.NoteWorking(worked)
	if s.LastWorking(worked) != nil {
		t.Error("an unchanged uplink has earlier settings")
	}

	s.write("secrets.yaml", "PASSWORD: mistyped\nOTHER: of-a-sensor\n")
	s.edit("a.example", "a.exampel", "[config]", "[]")
	s.start(nil)
	earlier := s.LastWorking(s.Running().Uplink("cloud"))
	if earlier == nil {
		t.Fatal("the settings that worked are gone")
	}
	for _, key := range []string{"url", "username", "password"} {
		if earlier.login[key].Sum != worked.login[key].Sum {
			t.Errorf("%s is not the one that worked", key)
		}
	}
	if len(earlier.Allow) != 0 {
		t.Errorf("allow is %v, which the local file has withdrawn", earlier.Allow)
	}
	stored, err := os.ReadFile(s.path("state/working-uplinks.json"))
	s.must(err)
	if strings.Contains(string(stored), "OTHER") {
		t.Errorf("a secret that the uplink does not use was copied: %s", stored)
	}
}
