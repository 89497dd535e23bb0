//go:build !slim

package release

const buildName = "full"
