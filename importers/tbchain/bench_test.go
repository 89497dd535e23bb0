package tbchain

import (
	"fmt"
	"strings"
	"testing"

	"tidegate/importers/convert"
	"tidegate/importers/convert/converttest"
)

// row is a chain of filters, one after another, that ends in a save node.
func row(name string, nodes int) string {
	var items, links []string
	for i := range nodes - 1 {
		items = append(items, js("TbJsFilterNode Check", fmt.Sprintf("return msg.t != %d;", i)))
		links = append(links, fmt.Sprintf("%d True %d", i, i+1))
	}
	return export(name, strings.Join(links, ","), append(items, save)...)
}

// star is a root that leads to a chain for each profile.
func star(chains int) (files []string) {
	items := []string{"TbDeviceTypeSwitchNode"}
	links := []string{}
	for i := range chains {
		items = append(items, fmt.Sprintf(`TbRuleChainInputNode Chain%d {"ruleChainId": "id-%[1]d"}`, i))
		links = append(links, fmt.Sprintf("0 profile%d %d", i, i+1))
		files = append(files, row(fmt.Sprint("Chain", i), 8))
	}
	return append(files, export("Root", strings.Join(links, ","), items...))
}

// fan is a switch with a save node for each profile.
func fan(branches int) []string {
	items := []string{"TbDeviceTypeSwitchNode"}
	links := []string{}
	for i := range branches {
		items = append(items, save)
		links = append(links, fmt.Sprintf("0 profile%d %d", i, i+1))
	}
	return []string{export("Root", strings.Join(links, ","), items...)}
}

func BenchmarkImport(b *testing.B) {
	importer := func(paths []string) (*convert.Result, error) { return Import(paths, Options{}) }
	converttest.Growth(b, "nodes", 50, importer, func(n int) []string { return []string{row("Root", n)} })
	converttest.Growth(b, "branches", 50, importer, fan)
	converttest.Growth(b, "chains", 20, importer, star)
}
