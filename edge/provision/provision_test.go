package provision

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/test/lab"
)

type files map[string]string

const (
	old        = "uplinks: {old: {mqtt: {url: 'mqtt://old.example'}}}\n"
	withFile   = "uplinks: {cloud: {mqtt: {url: 'mqtt://b.example', username: u, password_file: keys/password}}}\n"
	withSecret = "uplinks: {cloud: {mqtt: {url: 'mqtt://b.example', username: u, password: '${DROPPED_PASSWORD}'}}}\n"
)

func makeDir(t *testing.T, contents files) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range contents {
		path := filepath.Join(dir, name)
		lab.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		lab.Must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	return dir
}

func expectFiles(t *testing.T, dir string, want files) {
	t.Helper()
	got := files{}
	lab.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if data, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
			got[name] = string(data)
		}
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("got files %q, want %q", got, want)
	}
}

func install(t *testing.T, boot, etc string, inMemory bool) Outcome {
	t.Helper()
	drop := Find([]string{t.TempDir(), boot})
	drop.volatile = func(string) bool { return inMemory }
	return drop.Install(filepath.Join(etc, "tidegate.yaml"))
}

func TestInstall(t *testing.T) {
	for name, c := range map[string]struct{ boot, etc, wantBoot, wantEtc files }{
		"with a file that it names": {
			boot: files{"tidegate.yaml": withFile, "keys/password": "new", "config.txt": "x"}, etc: files{"tidegate.yaml": old},
			wantBoot: files{"config.txt": "x"},
			wantEtc: files{
				"tidegate.yaml":          withFile,
				"keys/password":          "new",
				"tidegate.yaml.previous": old,
			},
		},
		"under the names that editors give": {
			boot:    files{"Tidegate.yml.txt": withSecret, "SECRETS.YAML": "DROPPED_PASSWORD: new"},
			wantEtc: files{"tidegate.yaml": withSecret, "secrets.yaml": "DROPPED_PASSWORD: new"},
		},
		"with the secrets of an earlier drop": {
			boot: files{"tidegate.yaml": withSecret}, etc: files{"secrets.yaml": "DROPPED_PASSWORD: kept"},
			wantEtc: files{"tidegate.yaml": withSecret, "secrets.yaml": "DROPPED_PASSWORD: kept"},
		},
		"after a power cut while a secret was being erased": {
			boot: files{
				"tidegate.yaml": withFile,
				"keys/password": "\x00\x00\x00\x00",
			},
			etc:     files{"tidegate.yaml": withFile, "keys/password": "kept"},
			wantEtc: files{"tidegate.yaml": withFile, "keys/password": "kept"},
		},
		"with secrets in UTF-16, which may start with a zero": {
			boot:    files{"tidegate.yaml": old, "secrets.yaml": "\x00A\x00:\x00 \x00b"},
			wantEtc: files{"tidegate.yaml": old, "secrets.yaml": "\x00A\x00:\x00 \x00b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			boot := makeDir(t, c.boot)
			etc := makeDir(t, c.etc)
			if outcome := install(t, boot, etc, false); outcome.Err != nil {
				t.Fatal(outcome)
			}
			expectFiles(t, boot, c.wantBoot)
			expectFiles(t, etc, c.wantEtc)
		})
	}
}

func TestRefusalChangesNothing(t *testing.T) {
	for want, dropped := range map[string]files{
		"\ntidegate.yaml:1:1: unknown key `uplink`": {"tidegate.yaml": "uplink: {}", "secrets.yaml": "A: b"},
		"open keys/password: no such file":          {"tidegate.yaml": withFile},
		"DROPPED_PASSWORD is not set":               {"tidegate.yaml": withSecret},
		"secrets.yaml:1: expected one NAME":         {"tidegate.yaml": withSecret, "secrets.yaml": "DROPPED_PASSWORD=hunter2"},
		"has no device and no uplink":               {"tidegate.yaml": ""},
		"keep one":                                  {"tidegate.yaml": old, "tidegate.yml": old},
	} {
		boot := makeDir(t, dropped)
		etc := makeDir(t, files{"tidegate.yaml": old})
		result := install(t, boot, etc, false).String()
		if !strings.HasPrefix(result, "NOT INSTALLED") || !strings.Contains(result, want) || strings.Contains(result, "hunter2") {
			t.Errorf("want %q, got:\n%s", want, result)
		}
		expectFiles(t, boot, dropped)
		expectFiles(t, etc, files{"tidegate.yaml": old})
	}
}

func TestASecretCannotBeLeftOnThePartitionByAFullPath(t *testing.T) {
	boot := makeDir(t, files{"keys/password": "new"})
	etc := makeDir(t, files{"keys/password": "old"})
	for _, dir := range []string{boot, etc} {
		lab.Must(t, os.WriteFile(boot+"/tidegate.yaml", []byte(strings.Replace(withFile, "keys/", dir+"/keys/", 1)), 0o600))
		outcome := install(t, boot, etc, false)
		if outcome.Config != nil || !strings.Contains(outcome.String(), "write `password_file: keys/password`") {
			t.Error(outcome)
		}
	}
}

func TestTheInstalledConfigIsNotTakenForADrop(t *testing.T) {
	etc := makeDir(t, files{"tidegate.yaml": old})
	install(t, etc, etc, false)
	expectFiles(t, etc, files{"tidegate.yaml": old})
}

func TestTheOnlyLastingCopyIsNotErased(t *testing.T) {
	dropped := files{"tidegate.yaml": withFile, "keys/password": "x"}
	boot := makeDir(t, dropped)
	etc := t.TempDir()
	if result := install(t, boot, etc, true).String(); !strings.Contains(result, "secrets are still on this partition") {
		t.Error(result)
	}
	expectFiles(t, boot, dropped)
	expectFiles(t, etc, dropped)
}

func TestEraseOverwritesTheData(t *testing.T) {
	boot := makeDir(t, files{"tidegate.yaml": old})
	witness := filepath.Join(t.TempDir(), "witness")
	lab.Must(t, os.Link(boot+"/tidegate.yaml", witness))
	lab.Must(t, install(t, boot, t.TempDir(), false).Err)
	expectFiles(t, filepath.Dir(witness), files{"witness": strings.Repeat("\x00", len(old))})

	// A power cut may come between that and the removal.
	lab.Must(t, os.Link(witness, boot+"/tidegate.yaml"))
	if Find([]string{boot}) != nil {
		t.Error("the remains were taken for a config")
	}
}
