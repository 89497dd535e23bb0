package main

import (
	"strings"
	"testing"
)

func TestABadValueSaysOnceThatItIsNone(t *testing.T) {
	for reason, want := range map[string]string{
		"no fix":                          "  p=(no value: no fix)",
		"no value":                        "  p=(no value)",
		"no value: its topic was cleared": "  p=(no value: its topic was cleared)",
	} {
		r := record{Values: []byte("{}"), Errors: map[string]string{"p": reason}}
		if got := r.line(); !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want it to end in %q", got, want)
		}
	}
}
