package command

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFileArgument(t *testing.T) {
	for _, c := range []struct{ method, name, text, want string }{
		{"config.set", "site.yaml", "\ufeffunit: °C\r\n", `{"yaml":"unit: °C\r\n"}`},
		{"config.set", "site.json", `{"yaml":"{}"}`, `{"yaml":"{}"}`},
		{"write", "site.yaml", "unit: °C", ""},
		{"config.set", "latin-1.yaml", "unit: \xb0C", ""},
		{"config.set", "latin-1.json", "{\"yaml\":\"unit: \xb0C\"}", ""},
	} {
		path := filepath.Join(t.TempDir(), c.name)
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := ParamsArgument(c.method, "@"+path)
		if string(got) != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%s @%s gave %s and error %v, want %q", c.method, c.name, got, err, c.want)
		}
	}
}
