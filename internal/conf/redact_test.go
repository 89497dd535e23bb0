package conf

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"testing"
)

func redacted(t *testing.T, doc *Document) string {
	t.Helper()
	text, err := doc.Redacted()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestASecretIsHiddenByItsKeyEvenIfNothingUsesIt(t *testing.T) {
	for _, text := range []string{
		"profiles: {unused: {mqtt: {password: hunter2}}}",
		"profiles: {unused: {mqtt: {Passwd: hunter2, api_key: hunter2, token: [hunter2]}}}",
		"mqtt: {<<: {password: hunter2}, password: other}",
		"a: {username: &shared hunter2}\nb: {password: *shared}",
		"a: {url: 'wss://h/mqtt?key=hunter2'}",
		"a: {url: 'mqtt://user:hunter2@h'}",
		"a: {url: 'mqtt://user:hunter2/x@h'}",
		"a: {pasword: hunter2, db_pwd: hunter2}",
		"http: {<<: [{url: 'https://h/hunter2', headers: {X-Key: hunter2}}]}",
		"provision: {key: hunter2, secret: hunter2}",
		"password: '${PREFIX}hunter2'",
	} {
		got := redacted(t, Parse("x.yaml", []byte(text)))
		if strings.Contains(got, "hunter2") || !strings.Contains(got, "(secret ") {
			t.Errorf("%s\nis shown as\n%s", text, got)
		}
	}
}

func TestAnUnusedSecretOutlastsRoundTrips(t *testing.T) {
	doc := Parse("x.yaml", []byte("spare: {password: hunter2}"))
	want := doc.Root().Digest()
	for range 2 {
		kept, err := doc.Placeholders()
		if err != nil {
			t.Fatal(err)
		}
		doc = Parse("x.yaml", []byte(redacted(t, doc)))
		doc.Kept = kept
		if doc.Root().Digest() != want {
			t.Fatal("the round trip changed the document")
		}
	}
	var password Secret
	if !doc.Root().Get("spare").Get("password").Decode(&password) || password != "hunter2" {
		t.Errorf("got %q, %v", string(password), doc.Err())
	}
}

func TestOrdinaryTextThatLooksSecretOutlastsRoundTrips(t *testing.T) {
	doc := Parse("x.yaml", []byte(`a: {community: north, link: "https://h/?site=7", script: "'http://h/' + (a ? 1 : 2)"}`))
	for range 2 {
		kept, err := doc.Placeholders()
		if err != nil {
			t.Fatal(err)
		}
		doc = Parse("x.yaml", []byte(redacted(t, doc)))
		doc.Kept = kept
	}
	var got struct {
		Community string `yaml:"community"`
		Link      string `yaml:"link"`
		Script    Code   `yaml:"script"`
	}
	doc.Root().Get("a").Decode(&got)
	if got.Community != "north" || got.Link != "https://h/?site=7" || got.Script != "'http://h/' + (a ? 1 : 2)" {
		t.Errorf("got %+v, %v", got, doc.Err())
	}
}

// randomYAML writes a value of about that many values in flow style, with anchors, aliases and awkward text.
func randomYAML(random *rand.Rand, values int, anchors *int) string {
	if values <= 1 {
		if *anchors > 0 && random.IntN(2000) == 0 {
			return fmt.Sprintf("*a%d ", random.IntN(*anchors))
		}
		scalars := []string{"1", "0.50", "word", `"a: b"`, `"two\n  lines\n\n"`, "'#'", "~", "[]", "{}"}
		return scalars[random.IntN(len(scalars))]
	}
	width := min(values, 2+random.IntN(20))
	isList := random.IntN(3) == 0
	parts := make([]string, width)
	for i := range parts {
		parts[i] = randomYAML(random, values/width, anchors)
		if !isList {
			parts[i] = fmt.Sprintf("k%d: %s", i, parts[i])
		}
	}
	text := "{" + strings.Join(parts, ", ") + "}"
	if isList {
		text = "[" + strings.Join(parts, ", ") + "]"
	}
	if random.IntN(2) == 0 {
		text = fmt.Sprintf("&a%d %s", *anchors, text)
		*anchors++
	}
	return text
}

func TestALargeDocumentIsWrittenInPiecesAndMeansTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	documents := 6
	if testing.Short() {
		documents = 1
	}
	for i := range documents {
		text := "big: " + randomYAML(random, 30_000, new(int)) + "\nscript: |+\n  line\n\n    ...\n\nlast: |\n  end\n"
		doc := Parse("x.yaml", []byte(text))
		again := Parse("x.yaml", []byte(redacted(t, doc)))
		if doc.Err() != nil || again.Err() != nil || again.Root().Digest() != doc.Root().Digest() {
			t.Fatalf("document %d has changed: %v, %v", i, doc.Err(), again.Err())
		}
	}
}

func TestADocumentThatCannotFitIsRefusedBeforeItIsParsed(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(64 << 20))
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n) + "]" }
	for name, text := range map[string]string{
		"written out": list("1", 1_000_000),
		"by aliases":  "a: &a " + list("1", 2000) + "\nb: " + list("*a", 1500),
	} {
		if err := Parse("x.yaml", []byte(text)).Err(); err == nil || !strings.Contains(err.Error(), "too large for") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := Parse("x.yaml", []byte(list("1", 20_000))).Err(); err != nil {
		t.Error(err)
	}
}
