// Package order sorts slices of structs with little code. The compiler copies the whole of
// slices.SortFunc for each type that it is used with, at about 25 kB a type, where package sort
// serves all with one. Slices of pointers, numbers and texts share theirs, and need not come here.
package order

import "sort"

// Sort is slices.SortFunc.
func Sort[E any](list []E, compare func(a, b E) int) {
	sort.Slice(list, func(i, j int) bool { return compare(list[i], list[j]) < 0 })
}

// Stable is slices.SortStableFunc.
func Stable[E any](list []E, compare func(a, b E) int) {
	sort.SliceStable(list, func(i, j int) bool { return compare(list[i], list[j]) < 0 })
}
