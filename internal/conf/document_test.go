package conf

import (
	"fmt"
	"runtime"
	"testing"
	"weak"
)

func TestReleaseFreesTheTreeAndKeepsWhatRedactionNeeds(t *testing.T) {
	doc := Parse("x.yaml", []byte("login: {user: ann, password: hunter2}\n"))
	login := doc.Root().Get("login")
	login.Decode(&struct {
		User     string `yaml:"user"`
		Password Secret `yaml:"password"`
	}{})
	leaf := weak.Make(login.Get("password").y)
	doc.Release()
	runtime.GC()
	if leaf.Value() != nil {
		t.Error("a node that was kept holds on to the tree")
	}
	runtime.KeepAlive(login)
	text, err := doc.Redacted()
	kept, _ := doc.Placeholders()
	want := "login: {user: ann, password: \"(secret login.password)\"}\n"
	if err != nil || string(text) != want || kept["(secret login.password)"] != "hunter2" {
		t.Errorf("got %q, %q, %v", text, kept, err)
	}
}

func TestDigests(t *testing.T) {
	digest := func(text string) Digest { return Parse("x.yaml", []byte(text)).Root().Digest() }
	const text = "a: {b: [1, two], c: ~}"
	// Totals, alarms and remote configs on disk are found by digests like this one.
	if got, want := fmt.Sprintf("%.8x", digest(text)), "d306d914e39455b5"; got != want {
		t.Errorf("the stored form of a digest has changed from %s to %s", want, got)
	}
	if digest("# note\na:\n  b:\n    - 1\n    - 'two'\n  c: ~\n") != digest(text) {
		t.Error("layout and comments changed the digest")
	}
	seen := map[Digest]string{}
	for _, other := range []string{
		text,
		"",
		"a: {b: ['1', two], c: ~}",
		"a: {b: {1: two}, c: ~}",
		"a: {b: [[1], two], c: ~}",
		"a: {b: [1, two]}",
		"{a: {b: [1, two]}, c: ~}",
	} {
		if twin, ok := seen[digest(other)]; ok {
			t.Errorf("%q and %q have one digest", twin, other)
		}
		seen[digest(other)] = other
	}
}
