package ruletest

import "testing"

func TestTheSolarSite(t *testing.T) {
	config := readFile(t, "../../packaging/examples/solar.yaml")
	checkRecipe(t, config, readFile(t, "../../packaging/examples/solar.test.yaml"))
	if nodes := len(parseConfig(t, config).Rules.Graph().Nodes); nodes > 25 {
		t.Errorf("it has %d nodes", nodes)
	}
	if shown := yamlBlocks(t, "../../docs/site-solar.md"); len(shown) != 1 || shown[0] != config {
		t.Error("the manual does not show the example as it is")
	}
}

func TestTheExamplesOfTheCalendarAndOfMetering(t *testing.T) {
	for _, page := range []string{"calendar.md", "metering.md"} {
		for _, config := range yamlBlocks(t, "../../docs/"+page) {
			if c := parseConfig(t, config); len(c.Warnings) > 0 {
				t.Errorf("%s: %v", page, c.Warnings)
			}
		}
	}
}
