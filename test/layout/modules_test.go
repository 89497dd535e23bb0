package layout

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tidegate/test/lab"
)

var update = flag.Bool("update", false, "rewrite cmd/tidegate/modules.txt")

const modulesHeader = `# The modules that are linked into tidegate. Those marked "full" are not in the slim build.
# To bring it up to date: go test ./test/layout -update
`

// The list is committed so that a new library, and the weight that it adds to every gateway, shows in review.
func TestTheListOfLinkedModulesIsCurrent(t *testing.T) {
	slim := linkedModules(t, "grpcnotrace,slim")
	want := modulesHeader
	for _, module := range linkedModules(t, "grpcnotrace") {
		if !slices.Contains(slim, module) {
			module += " full"
		}
		want += module + "\n"
	}
	path := filepath.Join(lab.Root(), "cmd/tidegate/modules.txt")
	if *update {
		lab.Must(t, os.WriteFile(path, []byte(want), 0o600))
	}
	got, err := os.ReadFile(path)
	lab.Must(t, err)
	if string(got) != want {
		t.Errorf("%s should be:\n%s", path, want)
	}
}

func linkedModules(t *testing.T, tags string) []string {
	const format = "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}"
	list := exec.Command("go", "list", "-C", lab.Root(), "-deps", "-tags", tags, "-f", format, "./cmd/tidegate")
	list.Env = append(os.Environ(), "GOOS=linux", "GOARCH=arm64")
	output, err := list.Output()
	lab.Must(t, err)
	modules := strings.Fields(string(output))
	slices.Sort(modules)
	return slices.Compact(modules)
}
