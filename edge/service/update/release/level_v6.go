//go:build arm.6 && !arm.7

package release

const armLevel = "v6"
