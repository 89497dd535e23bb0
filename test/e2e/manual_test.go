package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tidegate/edge/config"
	"tidegate/test/lab"
)

func TestTheDemoDeliversEverything(t *testing.T) {
	t.Parallel()
	demo := exec.Command(lab.Build(t, "tidegate-demo"), "-gateway", lab.Build(t, "tidegate"), "-period", "100ms")
	output, err := demo.CombinedOutput()
	for _, want := range []string{
		"Status page:  http://127.0.0.1:",
		`"alarm":"overheat"`,
		`"result":{"device":"boiler"`,
		"readings arrived, in order",
		"the boiler's setpoint is 70.0 °C",
		"▁",
		"█",
		"/#trends?",
	} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Fatalf("want %s, got %v:\n%s", want, err, output)
		}
	}
}

var (
	yamlBlock = regexp.MustCompile("(?ms)^```yaml\n((?:#[^\n]*\n" +
		")*(?:gateway|profiles|devices|rules|queue|buffer|uplinks|http):.*?)^```")
	variable = regexp.MustCompile(`\$\{(\w+)\}`)
)

// The files that an example names are on the user's machine, so only problems with them are excused.
func TestEveryConfigInTheManualPassesCheck(t *testing.T) {
	configs := map[string]string{}
	for _, pattern := range []string{"README.md", "docs/*.md", "packaging/examples/*.yaml"} {
		paths, _ := filepath.Glob(filepath.Join(lab.Root(), pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			lab.Must(t, err)
			if strings.HasSuffix(path, ".yaml") && !strings.Contains(path, "test.yaml") {
				configs[string(text)] = path
			}
			for _, block := range yamlBlock.FindAllStringSubmatch(string(text), -1) {
				configs[block[1]] = path
			}
		}
	}
	if len(configs) < 10 {
		t.Fatalf("found only %d configs", len(configs))
	}
	for text, path := range configs {
		for _, name := range variable.FindAllStringSubmatch(text, -1) {
			t.Setenv(name[1], "secret")
		}
		text = strings.ReplaceAll(text, "dbc: engine.dbc", "dbc: "+filepath.Join(lab.Root(), "packaging/examples/engine.dbc"))
		if _, err := config.Parse(path, []byte(text), config.Whole); err != nil {
			for problem := range strings.Lines(err.Error()) {
				if !strings.Contains(problem, "_file`") {
					t.Errorf("%s\nin:\n%s", problem, text)
				}
			}
		}
	}
}
