package conf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhereAVariableComesFrom(t *testing.T) {
	dir := t.TempDir()
	credentials := t.TempDir()
	t.Setenv("CREDENTIALS_DIRECTORY", credentials)
	put := func(dir, name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(want string) {
		t.Helper()
		var got string
		doc := Parse(filepath.Join(dir, "tidegate.yaml"), []byte("${THE_SECRET}"))
		if !doc.Root().Decode(&got) {
			got = doc.Err().Error()
		}
		if !strings.HasSuffix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect("secrets.yaml beside the config does not give it")
	put(dir, SecretsFile, "THE_SECRET=hunter2")
	expect(`secrets.yaml:1: expected one NAME: "value" to a line, each name once`)
	put(dir, SecretsFile, "THE_SECRET: 0012e3")
	expect("0012e3")
	put(dir, SecretsFile, "\ufeffOTHER: 1\r\nTHE_SECRET: 'a${B} #c'\r\n")
	expect("a${B} #c")
	put(credentials, "THE_SECRET", "from systemd\n")
	expect("from systemd")
	t.Setenv("THE_SECRET", "from the environment")
	expect("from the environment")
}
