package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

const plant = `gateway: {name: plant}
profiles:
  boiler:
    points:
      température: &celsius {holding: 0x10, type: int16, scale: 0.1}
      return: {<<: *celsius, holding: 017}
devices:
  kessel-süd: {profile: boiler, modbus: {url: "tcp://192.0.2.1"}}
`

func mustParse(t testing.TB, text string) *Config {
	t.Helper()
	c, err := Parse("site.yaml", []byte(text), Whole)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestFilesAsPeopleSaveThemGiveTheSameConfig(t *testing.T) {
	wide := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(plant)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := mustParse(t, plant).Digest
	for name, text := range map[string]string{
		"BOM": "\uFEFF" + plant, "CRLF": strings.ReplaceAll(plant, "\n", "\r\n"), "UTF-16": string(wide),
		"markers": "---\n" + plant + "...\n", "comments": "# site\n" + strings.ReplaceAll(plant, "\n", "  # note\n\n"),
	} {
		if mustParse(t, text).Digest != want {
			t.Errorf("%s changes the config", name)
		}
	}
}

func TestProblemsNameTheirPlaceAndFix(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	const broker = "uplinks:\n  c:\n    mqtt: "
	for text, want := range map[string]string{
		"devices:\n  a:\n    pol: 1s\n": "site.yaml:3:5: unknown key `pol`, did you mean `poll`?",
		"devices: {a: {profile: x}}":    "unknown profile `x`",
		"devices: {a: {poll: 1s}}":      "this device needs one of: modbus",
		"buffer: {sync: 1,5s}": "site.yaml:1:18: a comma ends a value between { and }; " +
			"write numbers with a decimal point",
		"queue: {high:5}": "site.yaml:1:9: put a space after the colon",
		strings.Replace(plant, "scale: 0.1", "unit: %", 1): `in quotes, as in "%"`,
		strings.Replace(plant, "int16", "float", 1):        "unknown type `float`; expected one of: float16, float32, float64",
		"gateway: {name: ${NAME}}":                         "put a variable in quotes",
		"queue: {high: 0}":                                 "`high` must be a whole number, from 1",
		"buffer: {sync: 5}":                                "`sync` must be a duration",
		"queue: {}\nqueue: {}":                             "site.yaml:2:1: `queue` is already set on line 1",
		"queue: {}\n---\nbuffer: {}":                       "a second YAML document",
		"gateway: {name: a/b}":                             "cannot hold `/`",
		`gateway: {name: "${NOT_SET_ANYWHERE}"}`:           "NOT_SET_ANYWHERE is not set",
		bomb:                                               "with its aliases expanded",
		"queue:\n\thigh: 5":                                "line 2 is indented with a tab",
		"gateway:\n  name:\u00A0a\n  state_dir: b":         "line 2 has a no-break space",
		"```yaml\nqueue: {}\n```":                          "remove the ``` lines",
		broker + "&m {url: \"mqtt://h\"}\n  d: {mqtt: *m}": "uplink `c` uses the same broker and client id",
		"a: &a [*a]":                                       "with its aliases expanded",
		broker + `{url: "mqtt://u:hunter2@h"}`:             "credentials do not belong in the URL",
		broker + `{url: "mqtt://h", password: a,hunter2}`:  "put the value of `password` in quotes",
		broker + `{url: "mqtt://h", password: &hunter2 }`:  "put the value of `password` in quotes",
		broker + `{url: "mqtt://h", password: *hunter2}`:   "starts with `*` in quotes",
		broker + `{url: "mqtt://h", password: !hunter2 }`:  "starts with `!` in quotes",
	} {
		_, err := Parse("site.yaml", []byte(text), Whole)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80s\ngot  %v\nwant %s, and no secret", text, err, want)
		}
	}
}

func TestAForgottenValueIsNotTakenForTheDefault(t *testing.T) {
	for key, edit := range map[string][2]string{
		"scale": {"scale: 0.1", "scale: "},
		"type":  {"type: int16", "type: "},
		"max":   {"scale: 0.1", "writable: true, max: "},
		"unit":  {`192.0.2.1"`, `192.0.2.1", unit: `},
		"poll":  {"{profile:", "{poll: , profile:"},
		"input": {"{profile:", "{points: {return: {input: }}, profile:"},
		// The profile has this one.
		"holding": {"{profile:", "{points: {return: {holding: }}, profile:"},
	} {
		_, err := Parse("site.yaml", []byte(strings.Replace(plant, edit[0], edit[1], 1)), Whole)
		if err == nil || !strings.Contains(err.Error(), "`"+key+"` has no value") {
			t.Errorf("%s: got %v", key, err)
		}
	}
	mustParse(t, strings.Replace(plant, "{profile:", "{points: , profile:", 1)+"rules:\nuplinks:\nbuffer:\nhttp:\n")
}

func TestAConditionOnAnEnumMustUseItsNames(t *testing.T) {
	for _, device := range []string{
		`modbus: {url: "tcp://192.0.2.1"}, points: {mode: {holding: 0, ENUM}}`,
		`serial: {port: /dev/ttyUSB0}, points: {mode: {field: 1, ENUM}}`,
		`mqtt: {url: "mqtt://192.0.2.1", topic: a}, points: {mode: {ENUM}}`,
	} {
		device = strings.Replace(device, "ENUM", "enum: {0: off, 1: auto}", 1)
		for nodes, refused := range map[string]bool{
			`{filter: 'mode != "Auto"'}`:                                   true,
			`{filter: '"atuo" == $env["mode"]'}`:                           true,
			`{filter: 'mode not in ["off", "aut"]'}`:                       true,
			`{filter: 'mode in ["off", "auto", "7"]'}`:                     false,
			`{compute: {mode: 'upper(mode)'}}, {filter: 'mode == "AUTO"'}`: false,
		} {
			_, err := Parse("site.yaml", []byte("devices: {d: {"+device+"}}\nrules: {main: ["+nodes+"]}"), Whole)
			if (err != nil) != refused ||
				refused && !strings.Contains(err.Error(), "is not in the `enum` of `mode`, did you mean `auto`?") {
				t.Errorf("%s, %s: got %v", device, nodes, err)
			}
		}
	}
}

func TestADeviceIsReopenedOnlyForItsOwnChanges(t *testing.T) {
	was := mustParse(t, plant).Devices[0].Digest
	if mustParse(t, plant+"queue: {high: 5}\n").Devices[0].Digest != was {
		t.Error("another section changes the device")
	}
	for old, edit := range map[string]string{"0.1": "0.2", "192.0.2.1": "192.0.2.2", "{profile:": "{poll: 2s, profile:"} {
		if mustParse(t, strings.Replace(plant, old, edit, 1)).Devices[0].Digest == was {
			t.Errorf("%q leaves the device unchanged", edit)
		}
	}
}

func localWithSecrets(t *testing.T) (_ *Config, secretFile string) {
	t.Setenv("BROKER_PASSWORD", "hunter2")
	t.Setenv("OTHER", "hunter2")
	secretFile = filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(secretFile, []byte("hunter2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return mustParse(t, fmt.Sprintf(`uplinks:
  a: {allow: [config], mqtt: {url: "mqtt://h", password: "${BROKER_PASSWORD}"}}
  b: {mqtt: {url: "mqtt://b", password_file: %q}}
  c: {mqtt: {url: "mqtt://c", password: &p hunter2}} # was hunter2
  d: {mqtt: {url: "wss://d/mqtt?token=hunter2", password: *p}}
`, secretFile)), secretFile
}

func under(t *testing.T, local *Config, text string) (*Config, error) {
	t.Helper()
	candidate, err := (&Store{local: local, running: local}).Check(Change{YAML: &text, NewAddress: true, Uplink: "gone"})
	if err != nil {
		return nil, err
	}
	return candidate.Config, nil
}

func TestARedactedConfigHidesItsSecretsAndCanBeSetAgain(t *testing.T) {
	local, _ := localWithSecrets(t)
	text, err := local.Redacted()
	if err != nil || strings.Contains(text, "hunter2") || !strings.Contains(text, "${BROKER_PASSWORD}") {
		t.Fatalf("got %v:\n%s", err, text)
	}
	remote, err := under(t, local, text)
	if err != nil || remote.Digest != local.Digest {
		t.Errorf("the config differs after the round trip: %v\n%s", err, text)
	}
}

func TestARemoteConfigCannotReachFurtherThanTheLocalOne(t *testing.T) {
	local, file := localWithSecrets(t)
	for text, want := range map[string]string{
		`uplinks: {a: {allow: [config, raw], mqtt: {url: "mqtt://h"}}}`:         "may only allow `raw`",
		`uplinks: {b: {allow: [config], mqtt: {url: "mqtt://h"}}}`:              "may only allow `config`",
		`uplinks: {new: {allow: [config], mqtt: {url: "mqtt://h"}}}`:            "may only allow `config`",
		`uplinks: {a: {mqtt: {url: "mqtt://h", password: "${OTHER}"}}}`:         "may only use `OTHER`",
		`uplinks: {a: {mqtt: {url: "mqtt://h", password_file: /etc/hostname}}}`: "may only use `/etc/hostname`",
		`uplinks: {a: {mqtt: {url: "mqtt://h", tls: {ca_file: "` + file + `"}}}}`: "for `ca_file` " +
			"if the local file does",
		`gateway: {name: "${BROKER_PASSWORD}"}`:                                            "for `name` if the local file does",
		`uplinks: {a: {mqtt: {url: "(secret uplinks.c.mqtt.password)"}}}`:                  "does not hold",
		`uplinks: {a: {mqtt: {url: "mqtt://h", password: "(secret uplinks.x.password)"}}}`: "does not hold",
		`gateway: {state_dir: /tmp}`:                                                       "state_dir",
	} {
		_, err := under(t, local, text)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "remote config:1:") ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(plant)
	examples, _ := filepath.Glob("../../packaging/examples/*.yaml")
	for _, path := range examples {
		text, _ := os.ReadFile(path)
		f.Add(string(text))
	}
	local := mustParse(f, plant)
	f.Fuzz(func(t *testing.T, text string) {
		// As a remote config, the text cannot make the test read a file.
		standIn := (&remote{Text: text}).standIn(local, nil, "", nil)
		allows := slices.ContainsFunc(standIn.Uplinks, func(u Uplink) bool { return len(u.Allow) > 0 })
		c, err := standIn.resultUnder(local)
		if err != nil {
			return
		}
		if section := gatewaySection([]byte(text)); section != nil {
			alone, err := (&remote{Text: string(section)}).standIn(local, nil, "", nil).resultUnder(local)
			if err == nil && alone.Name != c.Name {
				t.Fatalf("the gateway is %q, and %q by its section alone", c.Name, alone.Name)
			}
		}
		shown, err := c.Redacted()
		if err != nil {
			t.Fatal(err)
		}
		// Only the local file can grant `allow`, so a text that has it is rightly refused.
		if _, err := under(t, c, shown); err != nil && !allows {
			t.Fatalf("config.get gives a config that is refused: %v\n%s", err, shown)
		}
	})
}
