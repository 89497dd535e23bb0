//go:build !arm.6

package release

const armLevel = ""
