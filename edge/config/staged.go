package config

import "tidegate/internal/conf"

// ParseStaged is Parse for a config whose files are still being gathered. It
// calls before with each variable and file that the config names, ahead of its use.
func ParseStaged(path string, data []byte, before func(conf.Reference)) (*Config, error) {
	doc := conf.Parse(path, data)
	doc.Permit = func(r conf.Reference) bool {
		before(r)
		return true
	}
	return decode(path, doc, Whole, gatewaySettings{}, inMemory{}).result()
}
