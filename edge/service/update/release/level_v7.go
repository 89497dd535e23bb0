//go:build arm.7

package release

const armLevel = "v7"
