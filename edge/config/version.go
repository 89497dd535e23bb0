package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
)

// Version is eight hex digits that stand for the text of the config and of the files that it includes.
// It is taken without comments and secrets, so it is safe to show. Only the first call costs anything.
func (c *Config) Version() string { return c.version() }

func (c *Config) sumText() string {
	// A config that has been decoded can be written out again.
	text, _ := c.Redacted()
	files, _ := c.RedactedIncludes()
	sum := sha256.New()
	fmt.Fprint(sum, text)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(sum, "\x00%s\x00%s", name, files[name])
	}
	return hex.EncodeToString(sum.Sum(nil)[:4])
}
