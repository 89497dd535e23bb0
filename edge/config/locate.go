package config

import (
	"bytes"
	"slices"

	"tidegate/internal/conf"
)

// Locate reads only the gateway's name and state directory. It finds the running
// daemon even while the rest of the file is not valid YAML, and without the time
// that parsing a large one takes.
func Locate(path string) (*Config, error) {
	text, err := conf.ReadText(path)
	if err != nil {
		return nil, err
	}
	if section := gatewaySection(text); section != nil {
		if c, err := Parse(path, section, GatewayOnly); err == nil {
			return c, nil
		}
	}
	doc := conf.Parse(path, text)
	if doc.Err() != nil && !bytes.Contains(text, []byte("state_dir")) {
		doc = conf.Parse(path, nil) // however it is mended, it has the default
	}
	return decode(path, doc, GatewayOnly, defaultStateDir).result()
}

// gatewaySection returns the lines from a top-level `gateway:` to the next
// top-level key, if they hold the only mention of `state_dir`.
func gatewaySection(text []byte) []byte {
	key := []byte("state_dir")
	var section []byte
	for line := range bytes.Lines(text) {
		if section != nil && !slices.Contains([]byte(" \t#\r\n"), line[0]) {
			break
		}
		if section != nil || bytes.HasPrefix(line, []byte("gateway:")) {
			section = append(section, line...)
		}
	}
	if bytes.Count(section, key) != bytes.Count(text, key) {
		return nil
	}
	return section
}
