package conf

import (
	"strconv"
	"strings"
	"testing"

	"tidegate/internal/secret"
)

// decodeScript returns the document's `script`, and the document as `config.get` shows it.
func decodeScript(t *testing.T, doc *Document) (script Code, shown string) {
	t.Helper()
	if !doc.Root().Get("node").Get("script").Decode(&script) {
		t.Fatal(doc.Err())
	}
	text, err := doc.Redacted()
	if err != nil {
		t.Fatal(err)
	}
	return script, string(text)
}

func TestASecretInAScriptIsHiddenAndOutlastsRoundTrips(t *testing.T) {
	for _, script := range []string{
		`var apiKey = "s3cr3t-in-code"; return {msg: msg};`,
		`metadata["X-Api-Key"]='s3cr3t-in-code';`,
		"const dbPassword = `s3cr3t-in-code`; log(`${msg.temp}`);",
		`metadata.header = "Bearer s3cr3t-in-code";`,
		`return msg.token === "s3cr3t-in-code";`,
		`{"password":"s3cr3t-in-code","level":{value}}`,
	} {
		doc := Parse("x.yaml", []byte("node:\n  script: "+strconv.Quote(script)))
		for range 3 {
			got, shown := decodeScript(t, doc)
			if string(got) != script || strings.Contains(shown, "s3cr3t") {
				t.Fatalf("%s\nis read as\n%s\nand shown as\n%s", script, got, shown)
			}
			kept, err := doc.Placeholders()
			if err != nil {
				t.Fatal(err)
			}
			doc = Parse("x.yaml", []byte(shown))
			doc.Kept = kept
		}
	}
	if got := secret.Hide("cannot use s3cr3t-in-code"); got != "cannot use (secret)" {
		t.Errorf("a message says %q", got)
	}
}

func TestAScriptThatOnlyHandlesASecretIsShown(t *testing.T) {
	for _, script := range []string{
		`metadata.authorization = "Bearer " + metadata.token;`,
		`var token = msg.line.split(",")[0]; msg.key = "temperature";`,
		`{"token":"{value}"}`,
	} {
		_, shown := decodeScript(t, Parse("x.yaml", []byte("node:\n  script: "+strconv.Quote(script))))
		if strings.Contains(shown, placeholderPrefix) {
			t.Errorf("%s is hidden", script)
		}
	}
}

func TestAPasswordThatIsAPlainWordFromTheEnvironmentIsHidden(t *testing.T) {
	t.Setenv("WEAK", "letmein")
	doc := Parse("x.yaml", []byte("password: ${WEAK}"))
	var password Secret
	doc.Root().Get("password").Decode(&password)
	if got := secret.Hide("the login letmein was refused"); got != "the login (secret) was refused" {
		t.Errorf("a message says %q", got)
	}
}
