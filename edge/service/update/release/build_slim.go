//go:build slim

package release

const buildName = "slim"
