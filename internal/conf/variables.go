package conf

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// SecretsFile lies beside a config and gives its variables, as `NAME: value`.
// Only root can read the packaged one, so systemd hands the service a copy.
const SecretsFile = "secrets.yaml"

// serviceCredentials is where root finds the credentials of the running service.
const serviceCredentials = "/run/credentials/tidegate.service"

// variables holds the secrets file, which is read at its first use.
type variables struct {
	values map[string]Code
	err    error
	stale  bool // the service's copy is older than the file
}

// lookup returns the value of `${name}`: from the environment, a systemd
// credential of that name, or the secrets file. It records why there is none.
func (n Node) lookup(name string, file *variables) (string, bool) {
	if value, ok := os.LookupEnv(name); ok {
		return value, true
	}
	credentials := os.Getenv("CREDENTIALS_DIRECTORY")
	path := n.doc.path(SecretsFile)
	if value, ok := credential(credentials, name); ok {
		return value, true
	}
	if file.values == nil {
		*file = readVariables(path, credentials)
	}
	if file.stale {
		Node{doc: n.doc}.Warnf("%s has changed since the service started, "+
			"and takes effect with `systemctl restart tidegate`", path)
	}
	if value, ok := file.values[name]; ok {
		return string(value), true
	}
	if value, ok := credential(serviceCredentials, name); ok {
		return value, true
	}
	switch {
	case errors.Is(file.err, fs.ErrPermission):
		n.Errorf("no permission to look for %s in %s; try again with sudo", name, path)
	case file.err != nil:
		n.Errorf("cannot look for %s: %v", name, file.err)
	case file.stale:
		n.Errorf("%s was not in %s when the service started; run `systemctl restart tidegate`", name, path)
	default:
		n.Errorf("the environment variable %s is not set, and %s beside the config does not give it", name, SecretsFile)
	}
	return "", false
}

func credential(dir, name string) (string, bool) {
	if dir == "" {
		return "", false
	}
	data, err := ReadFile(filepath.Join(dir, name))
	return strings.TrimRight(string(data), "\r\n"), err == nil
}

func readVariables(path, credentials string) variables {
	v := variables{values: map[string]Code{}}
	data, err := ReadFile(path)
	if errors.Is(err, fs.ErrPermission) && credentials != "" {
		handed := filepath.Join(credentials, SecretsFile)
		data, err = ReadFile(handed)
		v.stale = changedSince(path, handed)
	}
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			v.err = err
		}
		return v
	}
	doc := Parse(path, data)
	for _, e := range doc.Root().Entries() {
		var value Code
		if e.Value.Present() && e.Value.Decode(&value) {
			v.values[e.Name] = value
		}
	}
	// The problem's own text may quote a secret.
	if problems, ok := errors.AsType[Problems](doc.Err()); ok {
		clear(v.values)
		v.err = fmt.Errorf(`%s:%d: expected one NAME: "value" to a line, each name once`, path, problems[0].Line)
	}
	return v
}

// changedSince leaves out a change dated in the future, which a clock that was reset gives.
func changedSince(path, copied string) bool {
	source, err1 := os.Stat(path)
	snapshot, err2 := os.Stat(copied)
	return err1 == nil && err2 == nil && source.ModTime().After(snapshot.ModTime()) && source.ModTime().Before(time.Now())
}
