package ruletest

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func yamlBlocks(t *testing.T, path string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readFile(t, path), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// checkRecipe runs a config's tests, which must try it with a dead sensor, a crash and, if it writes, a refusal.
func checkRecipe(t *testing.T, config, tests string) {
	t.Helper()
	c := parseConfig(t, config)
	if found := report(t, c, "test.yaml", tests); found != "" || len(c.Warnings) > 0 {
		t.Errorf("%s\n%v", found, c.Warnings)
	}
	if !strings.Contains(tests, "errors:") && !strings.Contains(tests, "type: offline") {
		t.Error("no step has a dead sensor")
	}
	if !strings.Contains(tests, "crash: true") {
		t.Error("no step has a crash")
	}
	if strings.Contains(config, "write:") && !strings.Contains(tests, "writes: refused") {
		t.Error("no step has a refused write")
	}
}

func TestRecipes(t *testing.T) {
	blocks := yamlBlocks(t, "../../docs/rule-recipes.md")
	if len(blocks) != 10 {
		t.Fatalf("found %d blocks, not a config and a test for each of five recipes", len(blocks))
	}
	for i := 0; i < len(blocks); i += 2 {
		name, _, _ := strings.Cut(strings.TrimPrefix(blocks[i+1], "# "), ".")
		t.Run(name, func(t *testing.T) { checkRecipe(t, blocks[i], blocks[i+1]) })
	}
}

func TestThePackagedExampleFailsSafe(t *testing.T) {
	checkRecipe(t, readFile(t, "../../packaging/examples/rules.yaml"), readFile(t, "testdata/example.test.yaml"))
}
