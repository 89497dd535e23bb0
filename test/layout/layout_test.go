// Package layout tests which packages may import which.
package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tidegate/test/lab"
)

// mayImport gives, for each top folder, the others that its programs may import. Tests may import anything.
var mayImport = map[string][]string{
	"internal":  {},
	"buffer":    {"internal"},
	"drivers":   {"internal"},
	"rules":     {"internal"},
	"hub":       {"internal"},
	"edge":      {"internal", "buffer", "drivers", "rules"},
	"importers": {"internal", "drivers", "rules", "edge"},
	"sim":       {"internal", "drivers", "hub"},
	"cmd":       {"internal", "buffer", "drivers", "rules", "hub", "edge", "importers", "sim"},
	"test":      {"internal", "buffer", "drivers", "rules", "hub", "edge", "importers", "sim"},
}

// onlyImporter gives, for a library with traps of its own, the one folder that handles them.
var onlyImporter = map[string]string{
	"go.etcd.io/bbolt":       "buffer/",
	"go.bug.st/serial":       "drivers/serialport/",
	"periph.io/":             "drivers/i2c/",
	"github.com/dop251/goja": "rules/script/",
}

func TestImportsRunOneWay(t *testing.T) {
	tree := os.DirFS(lab.Root())
	files := 0
	lab.Must(t, fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || isForTests(path) {
			return err
		}
		files++
		for _, imported := range importsOf(t, tree, path) {
			if why := forbidden(path, imported); why != "" {
				t.Errorf("%s imports %s: %s", path, imported, why)
			}
		}
		return nil
	}))
	if files == 0 {
		t.Error("found no source files")
	}
}

// isForTests includes the helpers of the importers' tests.
func isForTests(file string) bool {
	return strings.HasSuffix(file, "_test.go") || strings.HasSuffix(filepath.Dir(file), "converttest")
}

func importsOf(t *testing.T, tree fs.FS, path string) (imports []string) {
	text, err := fs.ReadFile(tree, path)
	lab.Must(t, err)
	file, err := parser.ParseFile(token.NewFileSet(), path, text, parser.ImportsOnly)
	lab.Must(t, err)
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		imports = append(imports, imported)
	}
	return imports
}

// forbidden says why a file may not import a package, or nothing if it may.
func forbidden(file, imported string) string {
	for library, folder := range onlyImporter {
		if strings.HasPrefix(imported, library) && !strings.HasPrefix(file, folder) {
			return "only " + folder + " may"
		}
	}
	own, ours := strings.CutPrefix(imported, "tidegate/")
	from, _, _ := strings.Cut(file, "/")
	to, _, _ := strings.Cut(own, "/")
	switch {
	case !ours:
		return ""
	case own == "edge" && from == "edge":
		return "the wiring imports its parts, and not the reverse"
	case to == "sim" && strings.HasPrefix(file, "cmd/") && !strings.HasPrefix(file, "cmd/tidegate-demo/"):
		return "only the demo may have a simulator"
	case to == "edge" && strings.HasPrefix(file, "hub/rollout/"):
		return "" // it checks gateways' configs, and sends them commands
	case from != to && !slices.Contains(mayImport[from], to):
		return "that is the wrong way"
	}
	return ""
}
