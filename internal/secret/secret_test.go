package secret

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
)

func TestHide(t *testing.T) {
	Add("4711", "${PIN}")
	Add("4711-and-more", "${LONGER}")
	Add(`a "b"/ü c`, "${ODD}")
	Add("secret", "(secret)")
	Add("on", "${SHORT}")
	for text, want := range map[string]string{
		"write 4711 to pin":              "write ${PIN} to pin",
		"147110 readings":                "147110 readings",
		"x4711-and-morey":                "x${LONGER}y",
		`topic "a \"b\"/ü c"`:            `topic "${ODD}"`,
		"wss://h/a%20%22b%22/%C3%BC%20c": "wss://h/${ODD}",
		"?key=a+%22b%22%2F%C3%BC+c":      "?key=${ODD}",
		"login secret, then (secret)":    "login (secret), then (secret)",
		"the pump is on":                 "the pump is on",
	} {
		if got := Hide(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestLogsHideSecretsInTheMessageAndInEachValue(t *testing.T) {
	Add("hunter2", "${KEY}")
	var lines strings.Builder
	log := slog.New(LogHandler(slog.NewTextHandler(&lines, nil)))
	log.With("url", "wss://h/hunter2").Warn("hunter2 failed", "error", errors.New("no hunter2"), "tries", 3)
	want := `msg="${KEY} failed" url=wss://h/${KEY} error="no ${KEY}" tries=3`
	if !strings.Contains(lines.String(), want) {
		t.Errorf("got %s, want %s", &lines, want)
	}
}
