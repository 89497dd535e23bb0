// Package pattern matches the names of devices and points against what a user gives for them, such as meter-*.
package pattern

import (
	"path"
	"slices"
	"strings"
)

// Fits reports whether a name is the pattern, as one with brackets may be, or matches it as in a shell.
// Only a * at the end also stands for slashes, so that * alone fits every name.
func Fits(pattern, name string) bool {
	matches := func(part string) bool {
		matched, _ := path.Match(pattern, part)
		return matched
	}
	if strings.HasSuffix(pattern, "*") {
		return pattern == name || AnyLevel(name, matches)
	}
	return pattern == name || matches(name)
}

// FitsAny reports whether a name fits one of the patterns.
func FitsAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Fits(pattern, name) })
}

// Takes is FitsAny for a filter, which takes everything if it is empty.
func Takes(filter []string, name string) bool { return len(filter) == 0 || FitsAny(filter, name) }

// TakesDevice is Takes for a device. A discovered one, named ENTRY/id, is also taken with its entry.
// One that the config declares belongs to no other entry, whatever its name. A nil declared knows of none.
func TakesDevice(filter []string, name string, declared func(device string) bool) bool {
	for !Takes(filter, name) {
		slash := strings.LastIndexByte(name, '/')
		if slash < 0 || declared != nil && declared(name) {
			return false
		}
		name = name[:slash]
	}
	return true
}

// AnyLevel reports whether name passes a test, or a part of it that ends before a slash does.
func AnyLevel(name string, passes func(part string) bool) bool {
	for !passes(name) {
		slash := strings.LastIndexByte(name, '/')
		if slash < 0 {
			return false
		}
		name = name[:slash]
	}
	return true
}
