package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"maps"
	"slices"
)

// Version is eight hex digits that stand for the text of the config and of the files that it includes.
// It is taken without comments and secrets, so it is safe to show. Only the first call costs anything.
// It is empty while there is no memory to work it out.
func (c *Config) Version() string {
	if known := c.version.Load(); known != nil {
		return *known
	}
	sum := sha256.New()
	if c.doc.WriteRedacted(sum) != nil {
		return ""
	}
	files, err := c.doc.RedactedIncludes()
	if err != nil {
		return ""
	}
	return c.finishVersion(sum, files)
}

// finishVersion is given the sum of the config's own text.
func (c *Config) finishVersion(sum hash.Hash, files map[string]string) string {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(sum, "\x00%s\x00%s", name, files[name])
	}
	version := hex.EncodeToString(sum.Sum(nil)[:4])
	c.version.Store(&version)
	return version
}

// Shown is a config as others may see it, with placeholders for its secrets.
type Shown struct {
	YAML    string            `json:"yaml"`
	Files   map[string]string `json:"files,omitempty"` // those under `include`, by the names that they have there
	Version string            `json:"version"`
}

// Show returns conf.Problems if there is no memory to send that much.
func (c *Config) Show() (Shown, error) {
	text, err := c.doc.Redacted()
	if err != nil {
		return Shown{}, err
	}
	files, err := c.doc.RedactedIncludes()
	if err != nil {
		return Shown{}, err
	}
	sum := sha256.New()
	sum.Write(text)
	return Shown{YAML: string(text), Files: files, Version: c.finishVersion(sum, files)}, nil
}
