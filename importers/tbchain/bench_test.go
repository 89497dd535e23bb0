package tbchain

import (
	"fmt"
	"testing"

	"tidegate/importers/convert"
	"tidegate/importers/convert/converttest"
)

// row is a chain of filters, one after another, that ends in a save node.
func row(name string, nodes int) string {
	var items []tbNode
	var links []tbLink
	for i := range nodes - 1 {
		check := js("TbJsFilterNode", fmt.Sprintf("return msg.t != %d;", i))
		check.title = "Check"
		items = append(items, check)
		links = append(links, tbLink{i, "True", i + 1})
	}
	return export(name, links, append(items, save)...)
}

// star is a root that leads to a chain for each profile.
func star(chains int) (files []string) {
	items := []tbNode{{class: "TbDeviceTypeSwitchNode"}}
	var links []tbLink
	for i := range chains {
		items = append(items, tbNode{
			class:  "TbRuleChainInputNode",
			title:  fmt.Sprint("Chain", i),
			config: fmt.Sprintf(`{"ruleChainId": "id-%d"}`, i),
		})
		links = append(links, tbLink{0, fmt.Sprint("profile", i), i + 1})
		files = append(files, row(fmt.Sprint("Chain", i), 8))
	}
	return append(files, export("Root", links, items...))
}

// fan is a switch with a save node for each profile.
func fan(branches int) []string {
	items := []tbNode{{class: "TbDeviceTypeSwitchNode"}}
	var links []tbLink
	for i := range branches {
		items = append(items, save)
		links = append(links, tbLink{0, fmt.Sprint("profile", i), i + 1})
	}
	return []string{export("Root", links, items...)}
}

func BenchmarkImport(b *testing.B) {
	importer := func(paths []string) (*convert.Result, error) { return Import(paths, Options{}) }
	converttest.Growth(b, "nodes", 50, importer, func(n int) []string { return []string{row("Root", n)} })
	converttest.Growth(b, "branches", 50, importer, fan)
	converttest.Growth(b, "chains", 20, importer, star)
}
