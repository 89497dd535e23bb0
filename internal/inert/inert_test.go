package inert

import "testing"

func TestOnlyWhatATerminalWouldObeyIsEscaped(t *testing.T) {
	for text, want := range map[string]string{
		"Kessel Süd 21\u00a0°C": "Kessel Süd 21\u00a0°C",
		"a\x1b[2J\n":            `"a\x1b[2J\n"`,
		"\u009b\u202e":          `"\u009b\u202e"`,
		"\x9b":                  `"\x9b"`,
	} {
		if got := Text(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got, want := string(JSON([]byte("\"ü\u009b\U000e0001\""))), `"ü\u009b\udb40\udc01"`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
