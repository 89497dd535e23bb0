package rollout

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func parsed(t testing.TB, text string) *Template {
	t.Helper()
	template, err := ParseTemplate("site.yaml", []byte(text))
	must(t, err)
	return template
}

// readBack renders a template, and reads it as a gateway does.
func readBack(t testing.TB, text string, values Variables) conf.Node {
	t.Helper()
	rendered, err := parsed(t, text).render(values)
	must(t, err)
	doc := conf.Parse("config", []byte(rendered))
	doc.Given = conf.Inputs{"${OWN}": []byte("the gateway's")}
	must(t, doc.Err())
	return doc.Root()
}

const everyPlace = `plain: <% v %>
quoted: '<% v %>'
flow: {a: <%v%>, b: [<% V %>]}
within: a <% v %> z
block: |-
  <% v %>
last: kept
`

func checkStaysOneValue(t *testing.T, value string) {
	t.Helper()
	root := readBack(t, everyPlace, Variables{"v": value})
	flow := root.Get("flow")
	if len(root.Entries()) != 6 || len(flow.Entries()) != 2 || len(flow.Get("b").Items()) != 1 {
		t.Fatalf("%q has changed the structure", value)
	}
	for n, want := range map[conf.Node]string{
		root.Get("plain"):        value,
		root.Get("quoted"):       value,
		flow.Get("a"):            value,
		flow.Get("b").Items()[0]: value,
		root.Get("within"):       "a " + value + " z",
		root.Get("block"):        value,
		root.Get("last"):         "kept",
	} {
		var got string
		if !n.Decode(&got) || got != want {
			t.Fatalf("%q is read as %q", want, got)
		}
	}
}

func TestValueStaysOneValueWhateverItHolds(t *testing.T) {
	pieces := []string{
		"", " ", "\n", "\r\n", "\t", ": ", "#", " #", ",", "[", "]", "{", "}", "'", `"`, `\`, "&a", "*a", "!x", "|", ">", "- ", "? ",
		"null", "~", "no", "true", "007", "1e3", "-", ".", "---", "...", "%", "@", "`", "$", "${OWN}", "$${OWN}", "{{ x }}",
		"<% v %>", "<%%", "<<", "ü", "\u2028", "\u0085", "\ufeff", "\x00", "\x7f", "😀", "\nevil: 1", "2027-01-02",
	}
	for _, piece := range pieces {
		checkStaysOneValue(t, piece)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		value := ""
		for range 2 + random.IntN(4) {
			value += pieces[random.IntN(len(pieces))]
		}
		checkStaysOneValue(t, value)
	}
}

func TestQuotesInTheTemplateDecideWhetherANumberIsText(t *testing.T) {
	root := readBack(t, "a: <% n %>\nb: '<% n %>'\nc: <% flag %>\n", Variables{"n": "-5", "flag": "TRUE"})
	for key, want := range map[string]message.Value{
		"a": message.IntValue(-5),
		"b": message.TextValue("-5"),
		"c": message.BoolValue(true),
	} {
		var got message.Value
		if !root.Get(key).Decode(&got) || !got.Equal(want) {
			t.Errorf("%s is %v, want %v", key, got, want)
		}
	}
}

func TestGatewaysOwnSyntaxPassesThrough(t *testing.T) {
	root := readBack(t, `base: &base {own: "${OWN} at <% v %>"}
merged:
  <<: *base
  topic: "{{ $device }}/<% v %>/{{ a << 2 }}"
  escaped: "$${OWN} <%% v %>"
  <% v %>-1: key
`, Variables{"v": "north"}).Get("merged")
	want := "own=the gateway's at north;topic={{ $device }}/north/{{ a << 2 }};escaped=${OWN} <% v %>;north-1=key;"
	for _, e := range root.Entries() {
		var text string
		e.Value.Decode(&text)
		want = strings.Replace(want, e.Name+"="+text+";", "", 1)
	}
	if want != "" {
		t.Errorf("these did not come through: %s", want)
	}
}

func TestValueCannotMakeOrBreakAVariableOfTheGateway(t *testing.T) {
	for text, value := range map[string]string{`a: "$<% v %>"`: "{OWN}", `a: "<% v %>${OWN}"`: "5$", `a: "${<% v %>}"`: "OWN"} {
		_, err := parsed(t, text).render(Variables{"v": value})
		wantError(t, err, "site.yaml:1:4: a variable and the text beside it")
	}
}

func TestBadTemplateIsRefusedWithoutBeingQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\nb: hunter2 <% v >":          "site.yaml:2:4: write a variable as <% name %>",
		"password: *hunter2":               "site.yaml:1:11: ",
		"password: [hunter2":               "not valid YAML",
		"hunter2":                          "must be a gateway's config",
		"":                                 "must be a gateway's config",
		"a: hunter2\xff":                   "not UTF-8",
		"a: 1\nclient_id: <% api_token %>": "site.yaml:2:12: `api_token` is a secret by its name",
		"a: " + strings.Repeat("hunter2", maxConfig/7): "over the limit",
	} {
		_, err := ParseTemplate("site.yaml", []byte(text))
		wantError(t, err, want)
		if strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("the text is quoted: %.200v", err)
		}
	}
}

func TestOnlyVariablesOfOpenSettingsAreShown(t *testing.T) {
	template := parsed(t, `shared: &pin <% anchored %>
a: {username: <% user %>, password: <% pw %>, url: <% broker %>, token: *pin}
b: {url: "mqtt://me:<% in_url %>@host", headers: {X-Key: <% header %>}}
c: {http: {body: "pin=<% pin %>"}}
`)
	for _, name := range append(template.names, "unused") {
		if shown := template.shows(name, "value"); shown != (name == "user" || name == "broker") {
			t.Errorf("%s is shown: %v", name, shown)
		}
	}
	if template.shows("broker", "mqtt://me:hunter2@host") {
		t.Error("a URL with a password is shown")
	}
}

func TestExplanationHasTheTemplatesPlacesAndNoSecrets(t *testing.T) {
	template := parsed(t, "# a comment\n\na:    {password: <% pw %>, token: in-the-text}\nb:      <% open %>\n")
	got := template.explain(Variables{"pw": "a variable", "open": "visible"},
		"remote config:2:4: visible, a variable, in-the-text")
	if want := "site.yaml:4:9: visible, (secret), (secret)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHubChecksWithoutItsOwnFilesAndVariables(t *testing.T) {
	t.Setenv("POLL", "not a duration")
	const text = `devices:
  meter:
    modbus: {url: "${METER}"}
    points:
      n: {holding: %s}
  pump:
    modbus: {url: "tcp://192.0.2.1"}
    poll: ${POLL}
    points:
      n: {holding: 0}
  fan:
    modbus: {url: "tcp://192.0.2.2"}
    points:
      n: {holding: 0}
uplinks:
  hub:
    grpc:
      url: grpcs://hub.example
      token: (secret uplinks.hub.grpc.token)
      tls: {ca_file: /no/such/ca.pem}
`
	checked, err := checkAway(fmt.Sprintf(text, "0"))
	if err != nil || len(checked.doubts) > 0 {
		t.Errorf("a good config has the mistakes %v, and the doubts %v", err, checked.doubts)
	}
	_, err = checkAway(fmt.Sprintf(text, "seven"))
	wantError(t, err, "remote config:5:20: ")
}

func FuzzTemplate(f *testing.F) {
	f.Add(everyPlace, "a: b")
	f.Fuzz(func(t *testing.T, text, value string) {
		template, err := ParseTemplate("site.yaml", []byte(text))
		values := Variables{"v": value}
		if err != nil || values.check() != nil {
			return
		}
		rendered, err := template.render(values)
		if err == nil && len(placesIn(rendered)) != len(placesIn(text)) {
			t.Errorf("the structure has changed:\n%s", rendered)
		}
	})
}

func TestDifferenceIgnoresLayoutAndWhatOnlyTheLocalFileSets(t *testing.T) {
	before := "gateway: {name: a, timezone: UTC}\nupdate: {keys: [k]}\nuplinks: {hub: {allow: [config], grpc: {url: 'a'}}}\n"
	want := "@@ -1,5 +1,3 @@\n-gateway:\n-  timezone: UTC\n uplinks:\n   hub:\n     grpc:\n"
	if got := difference(before, "uplinks:\n    hub:\n        grpc: {url: a}\n"); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestDifferenceShowsUpdateSettingsOnlyIfTheTemplateHasThem(t *testing.T) {
	before := "history: {}\nupdate: {keys: [k], trial: 10s}\n"
	if got := difference(before, "history: {}\n"); got != "" {
		t.Errorf("with no section, got\n%s", got)
	}
	got := difference(before, "history: {}\nupdate: {keys: [k], trial: 1m}\n")
	if !strings.Contains(got, "-  trial: 10s\n+  trial: 1m\n") {
		t.Errorf("with another trial, got\n%s", got)
	}
}

func TestOnlyASecretMayLookLikeAVariableOfTheGateway(t *testing.T) {
	template := parsed(t, "script: return '<% note %>';\npassword: <% login %>\n")
	if _, err := template.values("g", Variables{"note": "costs $5 {net}", "login": "a${B}c"}); err != nil {
		t.Error(err)
	}
	_, err := template.values("g", Variables{"note": "${UNIT}", "login": "x"})
	if err == nil || !strings.Contains(err.Error(), "`note` holds a ${NAME}") {
		t.Errorf("got %v", err)
	}
}
