package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/state"
)

const goodDocument = "good-config"

// good is the local configs that a gateway has run, for when the file can no longer be used.
type good struct {
	Path    string      `json:"path"` // of the file that they are copies of
	Name    keptName    `json:"name,omitzero"`
	Latest  *localCopy  `json:"latest"`
	Earlier []localCopy `json:"earlier,omitempty"` // oldest first
	// Rejected is set while the file is one with which the gateway kept dying.
	Rejected *rejection `json:"rejected,omitempty"`
	// Unused is the sum of the file's text while that is not in use.
	Unused string `json:"unused,omitempty"`
	// Stored is a second copy of what came from the cloud, which may hold the only credentials that work.
	Stored stored `json:"stored"`
}

// localCopy is a local file, with the variables and files that it read.
type localCopy struct {
	Text   []byte      `json:"text"`
	Inputs conf.Inputs `json:"inputs,omitempty"`
	// Large holds the sums of those of the above that are in files of their own.
	Large map[string]string `json:"large,omitempty"`
	// Behaviour is equal for copies that differ only in layout and credentials' files and variables.
	Behaviour string `json:"behaviour"`
	// Remote was in force over it when it was replaced.
	Remote *remote `json:"remote,omitempty"`
}

type rejection struct {
	Sum    string `json:"sum"` // of the file's text
	Reason string `json:"reason"`
}

// loadGood returns the copies of a file that a state directory holds. Without any, Latest is nil.
func loadGood(dir, path string) good {
	var g good
	if err := state.Dir(dir).Load(goodDocument, &g); err != nil || g.Path != absolute(path) {
		return good{Path: absolute(path)}
	}
	return g
}

func (g good) rejects(text []byte) bool { return g.Rejected != nil && g.Rejected.Sum == sumOf(text) }

// neverSaw reports whether no start has got as far as a verdict on the file's text.
func (g good) neverSaw(text []byte) bool {
	if g.Latest == nil {
		return false
	}
	sum := sumOf(text)
	return sum != cmp.Or(g.Latest.Large[ownText], sumOf(g.Latest.Text)) && sum != g.Unused
}

// save writes nothing if nothing has changed, as at most starts.
func (g good) save(dir string) error {
	if g.Latest != nil {
		latest, err := g.Latest.withoutLarge(dir)
		if err != nil {
			return err
		}
		g.Latest = &latest
	}
	data, err := json.Marshal(g)
	if err != nil {
		return err
	}
	var old json.RawMessage
	if state.Dir(dir).Load(goodDocument, &old) == nil && bytes.Equal(old, data) {
		return nil
	}
	if err := state.WriteFile(state.Dir(dir).Path(goodDocument), data); err != nil {
		return err
	}
	if g.Latest != nil {
		removeLargeExcept(dir, append(g.Earlier, *g.Latest))
	}
	return nil
}

func copyOf(local *Config) *localCopy {
	_, others := local.inputsByKind()
	included, _ := json.Marshal(others)
	inputs := local.storableInputs()
	return &localCopy{Text: local.doc.Source(), Inputs: inputs, Behaviour: sumOf(append(included, local.written...))}
}

func (c *Config) storableInputs() conf.Inputs {
	inputs := maps.Clone(c.doc.Inputs())
	maps.DeleteFunc(inputs, func(input string, _ []byte) bool { return isSystemdCredential(input) })
	return inputs
}

// isSystemdCredential reports whether systemd holds an input, perhaps encrypted, so that it must not be copied to the disk.
func isSystemdCredential(input string) bool {
	dir := os.Getenv("CREDENTIALS_DIRECTORY")
	if dir == "" {
		return false
	}
	if name, ok := strings.CutPrefix(input, "${"); ok {
		return !ModTime(filepath.Join(dir, strings.TrimSuffix(name, "}"))).IsZero()
	}
	return filepath.Dir(input) == filepath.Clean(dir)
}

// add makes a local config the latest. over is the remote config that stood in for the one before.
func (g *good) add(local *Config, over *remote) {
	latest := copyOf(local)
	if g.Latest != nil && g.Latest.Behaviour != latest.Behaviour {
		replaced := *g.Latest
		replaced.Remote = over
		g.Earlier = pushed(g.Earlier, replaced)
	}
	g.Latest = latest
	g.Rejected = nil
	g.Unused = ""
}

// parse checks the copy as if it were the file at path.
func (l localCopy) parse(path, stateDir string) (*Config, error) {
	l, err := l.withLarge(stateDir)
	if err != nil {
		return nil, err
	}
	doc := conf.Parse(path, l.Text)
	doc.Given = l.Inputs
	return decode(path, doc, Whole, gatewaySettings{StateDir: conf.Path(stateDir)}, inMemory{}).result()
}
