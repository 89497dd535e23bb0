package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"tidegate/test/lab"
)

// saveFirstExample writes the first YAML block of a page of the manual to a file, and returns its path.
func saveFirstExample(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(lab.Root(), "docs", page))
	lab.Must(t, err)
	_, rest, found := strings.Cut(string(text), "```yaml\n")
	if !found {
		t.Fatalf("%s has no example", page)
	}
	example, _, _ := strings.Cut(rest, "```")
	path := filepath.Join(t.TempDir(), "example.yaml")
	lab.Must(t, os.WriteFile(path, []byte(example), 0o600))
	return path
}

func TestTheManualsFirstRulesPassItsFirstRuleTest(t *testing.T) {
	t.Parallel()
	config := saveFirstExample(t, "rules.md")
	tests := saveFirstExample(t, "rule-testing.md")
	output, err := exec.Command(lab.Build(t, "tidegate"), "rules", "test", "-c", config, tests).CombinedOutput()
	if err != nil || !strings.Contains(string(output), "1 test, 0 failed") {
		t.Fatalf("got %v:\n%s", err, output)
	}
}
