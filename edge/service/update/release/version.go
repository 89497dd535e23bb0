package release

import (
	"regexp"
	"slices"
	"strconv"
)

// Compare orders versions as the packages do: 1.2.0-rc1 < 1.2.0 < 1.2.0-3-gabc1234 < 1.10.0. A version
// with no number, such as a commit's hash, comes before all that have one. known is false if a has none.
func Compare(a, b string) (order int, known bool) {
	rankA := rank(a)
	return slices.Compare(rankA, rank(b)), rankA != nil
}

// rank returns the numbers that order a version, or nil if it has none.
func rank(version string) []uint64 {
	pattern := regexp.MustCompile(`^v?(\d+)\.(\d+)(?:\.(\d+))?(?:\.(\d+))?(?:[-~](alpha|beta|rc)\.?(\d*))?(?:[-+](\d+)\b)?`)
	parts := pattern.FindStringSubmatch(version)
	if parts == nil {
		return nil
	}
	const stagePart = 5
	parts[stagePart] = strconv.Itoa(slices.Index([]string{"alpha", "beta", "rc", ""}, parts[stagePart]))
	var numbers []uint64
	for _, part := range parts[1:] {
		number, _ := strconv.ParseUint(part, 10, 64) // a part that is left out is 0
		numbers = append(numbers, number)
	}
	return numbers
}
