package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLocate(t *testing.T) {
	const broken = "devices:\n  boiler: {modbus: [\n\tpoints: :\n"
	for name, c := range map[string]struct{ text, dir, problem string }{
		"a flow section":           {text: "gateway: {state_dir: /a}\ndevices: {}\n", dir: "/a"},
		"a slip below":             {text: "gateway:\n  name: n\n# note\n\n  state_dir: /a\n" + broken, dir: "/a"},
		"a slip above":             {text: broken + "gateway:\n  state_dir: /a", dir: "/a"},
		"saved by Windows":         {text: "\ufeffgateway:\r\n\r\n  state_dir: /a\r\n" + broken, dir: "/a"},
		"a slip and no section":    {text: broken, dir: defaultStateDir},
		"a slip in the section":    {text: "gateway: {name: [}\n", dir: defaultStateDir},
		"JSON":                     {text: `{"gateway": {"state_dir": "/a"}}`, dir: "/a"},
		"an anchor from outside":   {text: "profiles: {p: {chain: &d /a}}\ngateway: {state_dir: *d}\n", dir: "/a"},
		"a device of that name":    {text: "devices:\n  gateway: {}\ngateway: {state_dir: /a}\n", dir: "/a"},
		"a slip beside state_dir":  {text: "gateway: {state_dir: /a\n", problem: "not valid YAML"},
		"two sections":             {text: "gateway: {name: n}\ngateway: {state_dir: /a}\n", problem: "already set"},
		"a lost indent":            {text: "gateway:\nstate_dir: /a\n", problem: "unknown key `state_dir`"},
		"a misspelt key":           {text: "gateway: {statedir: /a}\n", problem: "did you mean `state_dir`"},
		"a misspelt section":       {text: "gatewy: {state_dir: /a}\n", problem: "did you mean `gateway`"},
		"a file that is no config": {text: "name,address\n", problem: "expected keys and values"},
	} {
		path := filepath.Join(t.TempDir(), "tidegate.yaml")
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		switch found, err := Locate(path); {
		case err != nil && (c.problem == "" || !strings.Contains(err.Error(), c.problem)):
			t.Errorf("%s: %v", name, err)
		case err == nil && found.StateDir != c.dir:
			t.Errorf("%s: found %s", name, found.StateDir)
		}
	}
}
