package config

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tidegate/edge/command"
)

const siteConfig = `gateway: {name: plant-7, state_dir: state}
devices:
  boiler: {modbus: {url: "tcp://192.0.2.1"}, points: {temp: {holding: 0}}}
uplinks:
  cloud:
    allow: [config, raw]
    mqtt: {url: "mqtt://a.example", username: plant-7, password: first}
`

var errDying = errors.New("it kept dying")

// site is a folder with a config, and the store that is open on it.
type site struct {
	*Store
	t   *testing.T
	dir string
}

// newSite takes pairs of file names and contents.
func newSite(t *testing.T, files ...string) *site {
	s := &site{t: t, dir: t.TempDir()}
	s.write("tidegate.yaml", siteConfig)
	for pair := range slices.Chunk(files, 2) {
		s.write(pair[0], pair[1])
	}
	s.start(nil)
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, text string) { s.must(os.WriteFile(s.path(name), []byte(text), 0o600)) }

func (s *site) start(dying error) {
	s.t.Helper()
	if s.Store != nil {
		_ = s.Close()
	}
	store, err := Open(s.path("tidegate.yaml"), dying, slog.New(slog.DiscardHandler))
	s.must(err)
	s.t.Cleanup(func() { _ = store.Close() })
	s.Store = store
}

// edit replaces pairs of texts in the local file, and reloads it.
func (s *site) edit(pairs ...string) {
	s.t.Helper()
	text, err := os.ReadFile(s.path("tidegate.yaml"))
	s.must(err)
	s.write("tidegate.yaml", strings.NewReplacer(pairs...).Replace(string(text)))
	local, err := s.ReadFile()
	s.must(err)
	s.must(s.Reload(local))
}

func (s *site) text() string {
	text, err := s.Running().Redacted()
	s.must(err)
	return text
}

// replacing returns a change that replaces pairs of texts in the running config.
func (s *site) replacing(pairs ...string) Change {
	return Change{YAML: new(strings.NewReplacer(pairs...).Replace(s.text())), Uplink: "cloud"}
}

func (s *site) accept(change Change) {
	s.t.Helper()
	candidate, err := s.Check(change)
	s.must(err)
	s.must(s.BeginTrial())
	s.must(s.Accept(candidate))
}

const passwordPlaceholder = `"(secret uplinks.cloud.mqtt.password)"`

// wantLogin checks what a setting of the first uplink comes to.
func (s *site) wantLogin(key, want string) {
	s.t.Helper()
	if got := s.Running().Uplinks[0].login[key]; got.Sum != sumOfTexts([]string{want}) {
		s.t.Errorf("`%s` is %q, want it to come to %q", key, got.Values, want)
	}
}

func (s *site) wantText(part string) {
	s.t.Helper()
	if !strings.Contains(s.text(), part) {
		s.t.Errorf("want %q in:\n%s", part, s.text())
	}
}

func (s *site) wantNotice(state string) {
	s.t.Helper()
	if notices := s.TakeNotices(); !slices.ContainsFunc(notices, func(n Notice) bool { return n.State == state }) {
		s.t.Errorf("want %s among %v", state, notices)
	}
}

func TestARotatedLoginOutlastsLocalEdits(t *testing.T) {
	for name, local := range map[string]string{
		"written out": "password: first",
		"a variable":  `password: "${PASSWORD}"`,
		"a file":      "password_file: password",
	} {
		t.Run(name, func(t *testing.T) {
			text := strings.Replace(siteConfig, "password: first", local, 1)
			s := newSite(t, "tidegate.yaml", text, "secrets.yaml", "PASSWORD: first", "password", "first\n")
			pushed := strings.NewReplacer("first", `"se$${c}ond"`, "a.example", "b.example", "temp", "flow").Replace(siteConfig)
			s.accept(Change{YAML: &pushed})

			s.edit("holding: 0", "holding: 1")
			s.wantNotice(Discarded)
			s.edit("cloud:", "renamed:")
			s.start(nil)
			s.wantText("temp: {holding: 1}")
			s.wantLogin("password", "se${c}ond")
			s.wantLogin("url", "mqtt://b.example")

			// The later edit of the login itself wins.
			s.write("secrets.yaml", "PASSWORD: third")
			s.write("password", "third")
			s.edit("first", "third")
			s.wantLogin("password", "third")
			s.wantLogin("url", "mqtt://b.example")
		})
	}
}

func TestARotatedLoginOutlastsAMoveOfTheStateAndDamage(t *testing.T) {
	s := newSite(t)
	s.accept(s.replacing(passwordPlaceholder, "second"))
	s.write("state/remote-config.json", `{"over":`)
	s.start(nil)
	s.wantLogin("password", "second")

	s.write("tidegate.yaml", strings.Replace(siteConfig, "state_dir: state", "state_dir: stat", 1))
	s.start(nil)
	s.wantLogin("password", "second")
}

func TestARenewedSecretStandsUntilTheLocalOneChanges(t *testing.T) {
	text := strings.NewReplacer("first", `"${PASSWORD}"`, "username: plant-7", `username: "${USER_NAME}"`).Replace(siteConfig)
	s := newSite(t, "tidegate.yaml", text, "secrets.yaml", "PASSWORD: first\nUSER_NAME: one")
	before := s.Running().Uplinks[0].Digest
	s.accept(Change{Secrets: map[string]string{"USER_NAME": "two"}})
	if s.Running().Uplinks[0].Digest == before || s.IsRemote() {
		t.Error("a new user name must give the local config a new connection")
	}
	s.accept(Change{Secrets: map[string]string{"PASSWORD": "second"}})
	s.accept(s.replacing("temp", "flow"))
	s.edit("holding: 0", "holding: 1")
	s.start(nil)
	s.wantLogin("password", "second")

	s.write("secrets.yaml", "PASSWORD: third\nUSER_NAME: one")
	s.edit()
	s.wantLogin("password", "third")
	s.wantLogin("username", "two")
}

func TestAChangeThatIsNotAcceptedLeavesNothing(t *testing.T) {
	s := newSite(t)
	_, err := s.Check(s.replacing(passwordPlaceholder, "second"))
	s.must(err)
	s.must(s.BeginTrial())
	s.start(nil)
	s.wantNotice(RolledBack)
	s.wantLogin("password", "first")
}

func TestAPushCannotChangeWhoTheGatewayIs(t *testing.T) {
	text := strings.NewReplacer(
		"{name: plant-7, state_dir: state}", `{name: "${NAME}", state_dir: "${STATE}"}`,
		"config, raw", `"${ALLOW}"`,
	).Replace(siteConfig)
	s := newSite(t, "tidegate.yaml", text, "secrets.yaml", "{NAME: plant-7, ALLOW: CONFIG, STATE: kept-here}")
	setting := func(text string) Change { return s.replacing("mqtt: {", "mqtt: {"+text+", ") }
	planting := func(change Change, file string) Change {
		change.Files = map[string]string{file: "x"}
		return change
	}
	for _, c := range []struct {
		change Change
		want   string
	}{
		{s.replacing(`"${NAME}"`, "plant-8"), "is for the gateway `plant-8`"},
		{setting("prefix: tidegate/plant-8"), "`prefix` of uplink `cloud` says which gateway this is"},
		{setting("client_id: plant-8"), "`client_id`"},
		{setting("topics: {request: off}"), "`topics.request`"},
		{s.replacing("mqtt: {", "thingsboard: {device_name: '{device}', "), "`thingsboard` of uplink `cloud`"},
		{s.replacing("cloud:", "other:"), "must keep uplink `cloud`"},
		{Change{YAML: new("{}")}, "by which the gateway takes configs"},
		{Change{Secrets: map[string]string{"NAME": "plant-80"}}, "is for the gateway"},
		{Change{Secrets: map[string]string{"ALLOW": "raw"}}, "may only allow `raw`"},
		{Change{Secrets: map[string]string{"STATE": "elsewhere"}}, "cannot change `state_dir`"},
		{Change{Secrets: map[string]string{"NAMES": "x"}}, "does not use ${NAMES}, did you mean `${NAME}`?"},
		{planting(s.replacing("devices:", "devices:\n  pi: {board: {disk: /mnt}}"), "/mnt"), "may only use `/mnt`"},
	} {
		if _, err := s.Check(c.change); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestAPushThatLeavesOutTheNameAndAllowKeepsThem(t *testing.T) {
	s := newSite(t)
	s.accept(Change{YAML: new(`uplinks: {cloud: {mqtt: {url: "mqtt://a.example"}}}`), Uplink: "cloud"})
	s.start(nil)
	c := s.Running()
	if !s.IsRemote() || c.Name != "plant-7" ||
		!slices.Equal(c.Uplinks[0].Allow, []command.Permission{command.Config, command.Raw}) {
		t.Errorf("the gateway is %s, and allows %v", c.Name, c.Uplinks[0].Allow)
	}
}

func TestALocalEditCanChangeTheNameButNotLoseIt(t *testing.T) {
	s := newSite(t)
	s.edit("name: plant-7, state", "state")
	s.start(nil)
	if c := s.Running(); c.Name != "plant-7" || !strings.Contains(c.Warnings.Error(), "keeps the name") {
		t.Errorf("the gateway is %s: %v", c.Name, c.Warnings)
	}
	s.edit("{state_dir", "{name: plant-9, state_dir")
	if name := s.Running().Name; name != "plant-9" {
		t.Errorf("the gateway is %s", name)
	}
}

func TestABadStartRunsTheLastGoodConfig(t *testing.T) {
	good := strings.ReplaceAll(siteConfig, "first", `"${PASSWORD}"`) +
		`  b: {mqtt: {url: "mqtt://b", password_file: token}}`
	slip := func(old, bad string) func(*site) {
		return func(s *site) { s.write("tidegate.yaml", strings.Replace(good, old, bad, 1)) }
	}
	remove := func(name string) func(*site) { return func(s *site) { s.must(os.Remove(s.path(name))) } }
	for name, spoil := range map[string]func(*site){
		"an unknown key":        slip("points", "pionts"),
		"not YAML":              slip("devices:", "devices: ["),
		"a misspelt section":    slip("gateway", "gatewy"),
		"a misspelt state_dir":  slip("state_dir", "statedir"),
		"an open brace":         slip("state}", "state"),
		"a state_dir in a file": slip("state}", "token/state}"),
		"an empty file":         slip(good, ""),
		"zeroes":                slip(good, "\x00\x00\x00"),
		"no file":               remove("tidegate.yaml"),
		"no secrets":            remove("secrets.yaml"),
		"no token file":         remove("token"),
		"bad secrets":           func(s *site) { s.write("secrets.yaml", `PASSWORD: "first`) },
	} {
		t.Run(name, func(t *testing.T) {
			files := []string{"tidegate.yaml", good, "secrets.yaml", "PASSWORD: first", "token", "token"}
			s := newSite(t, files...)
			s.accept(s.replacing("temp", "flow"))
			spoil(s)
			for range 2 {
				s.start(nil)
				s.wantNotice(Faulty)
				s.wantText("flow:")
				s.wantLogin("password", "first")
			}
			s.accept(s.replacing("flow", "level"))

			for pair := range slices.Chunk(files, 2) {
				s.write(pair[0], pair[1])
			}
			s.edit()
			s.wantNotice(Mended)
			s.wantText("level:")
		})
	}
}

func TestAnotherFileDoesNotInheritTheLastGoodConfig(t *testing.T) {
	s := newSite(t)
	s.must(s.Close())
	s.write("other.yaml", siteConfig+"bufer: {}")
	_, err := Open(s.path("other.yaml"), nil, slog.New(slog.DiscardHandler))
	if _, bad := errors.AsType[BadFileError](err); !bad {
		t.Errorf("got %v", err)
	}
}

func TestSystemdCredentialsAreNotCopiedToTheDisk(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("CREDENTIALS_DIRECTORY", dir)
	if err := os.WriteFile(filepath.Join(dir, "PASSWORD"), []byte("first"), 0o600); err != nil {
		t.Fatal(err)
	}
	s := newSite(t, "tidegate.yaml", strings.Replace(siteConfig, "first", `"${PASSWORD}"`, 1))
	if inputs := loadGood(s.path("state"), s.path("tidegate.yaml")).Latest.Inputs; len(inputs) > 0 {
		t.Errorf("the copy holds %q", inputs)
	}
	s.write("tidegate.yaml", "[")
	s.start(nil)
	s.wantLogin("password", "first")
}

func TestDyingGoesBackOneConfigAtATimeAndKeepsTheNewestLogin(t *testing.T) {
	s := newSite(t)
	s.accept(s.replacing("temp", "flow"))
	s.accept(s.replacing("flow", "level", passwordPlaceholder, "second"))
	for _, point := range []string{"flow:", "temp:"} {
		s.start(errDying)
		s.wantNotice(RolledBack)
		s.start(nil)
		s.wantText(point)
		s.wantLogin("password", "second")
	}
	s.start(errDying)
	s.wantText("temp:")
}

func TestDyingAfterALocalEditGoesBackToWhatRanBeforeIt(t *testing.T) {
	s := newSite(t)
	s.accept(s.replacing("temp", "flow"))
	s.edit("temp", "lethal", "first", "second", "config, raw", "config")
	for _, dying := range []error{errDying, nil} {
		s.start(dying)
		s.wantNotice(Faulty)
		s.wantText("flow:")
		s.wantLogin("password", "second")
		if allow := s.Running().Uplinks[0].Allow; slices.Contains(allow, command.Raw) {
			t.Errorf("going back has brought back the permissions %v", allow)
		}
	}
	s.edit("lethal", "mended")
	s.wantText("mended:")
}

func TestDyingNeverGoesBackToAConfigThatCannotBeReached(t *testing.T) {
	s := newSite(t, "tidegate.yaml", "gateway: {state_dir: state}")
	s.write("tidegate.yaml", siteConfig)
	s.edit()
	s.start(errDying)
	s.wantText("cloud:")
}

func TestAFileThatKillsTheDaemonAsItIsReadIsNotReadAgain(t *testing.T) {
	s := newSite(t)
	s.edit("temp", "flow")
	s.write("tidegate.yaml", strings.Replace(siteConfig, "temp", "lethal", 1))
	for _, dying := range []error{errDying, nil} {
		s.start(dying)
		s.wantNotice(Faulty)
		s.wantText("flow:")
	}
}

// The fixture's remote config renames the gateway, changes one password and keeps another behind a placeholder.
func TestTheFirstFormatOpensWhole(t *testing.T) {
	s := &site{t: t, dir: t.TempDir()}
	s.must(os.CopyFS(s.dir, os.DirFS("testdata/format1")))
	for range 2 {
		s.start(nil)
		s.wantText("flow:")
		s.wantLogin("password", "second-password")
		kept := s.Running().Uplinks[1].login["password"].Values
		if notices := s.TakeNotices(); len(notices) > 0 || s.Running().Name != "plant-8" || kept[0] != "backup-password" {
			t.Errorf("the gateway is %s, with %q: %v", s.Running().Name, kept, notices)
		}
	}
	s.edit("temp", "level")
	s.wantText("level:")
	s.wantLogin("password", "second-password")
	if name := s.Running().Name; name != "plant-8" {
		t.Errorf("after an edit the gateway is %s", name)
	}
}

func TestAConfigOfTheFirstFormatThatFailsItsCheckLeavesItsLogin(t *testing.T) {
	s := &site{t: t, dir: t.TempDir()}
	s.must(os.CopyFS(s.dir, os.DirFS("testdata/format1")))
	text, err := os.ReadFile(s.path("state/remote-config.json"))
	s.must(err)
	s.write("state/remote-config.json", strings.Replace(string(text), "holding", "retired_key", 1))
	s.start(nil)
	s.wantNotice(Discarded)
	s.wantLogin("password", "second-password")
}
