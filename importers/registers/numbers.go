package registers

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

var (
	errNotNumber = errors.New("not a number")
	errSeparator = errors.New("its separator may be decimal or for thousands")
)

type numberPatterns struct{ plain, grouped, within *regexp.Regexp }

var numbers = sync.OnceValue(func() numberPatterns {
	return numberPatterns{
		plain:   regexp.MustCompile(`^[-+]?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})([eE][-+]?[0-9]{1,2})?$`),
		grouped: regexp.MustCompile(`^[-+]?[1-9][0-9]{0,2}([.,][0-9]{3})+$`),
		within:  regexp.MustCompile(`[0-9]+(?:[.,][0-9]+)+`),
	}
})

// readNumber reads a cell in either style. decimal is "point" or "comma" if
// that is known, which matters only for a number like 1,000.
func readNumber(cell, decimal string) (*big.Rat, error) {
	cell = without(cell, " '’")
	mark, err := findDecimalMark(cell, decimal)
	if err != nil {
		return nil, err
	}
	if mark < 0 {
		cell = without(cell, ".,")
	} else {
		cell = without(cell[:mark], ".,") + "." + cell[mark+1:]
	}
	if !numbers().plain.MatchString(cell) {
		return nil, errNotNumber
	}
	r, _ := new(big.Rat).SetString(cell)
	return r, nil
}

// findDecimalMark returns where a number's fraction is set off, or -1 if its separators only group thousands.
func findDecimalMark(cell, decimal string) (int, error) {
	last := strings.LastIndexAny(cell, ".,")
	if last < 0 {
		return -1, nil
	}
	separator := cell[last : last+1]
	switch {
	case strings.Count(cell, separator) > 1: // 1,000,000
		if !numbers().grouped.MatchString(cell) {
			return 0, errNotNumber
		}
		return -1, nil
	case strings.IndexAny(cell, ".,") < last: // 1,000.5
		if !numbers().grouped.MatchString(cell[:last]) {
			return 0, errNotNumber
		}
		return last, nil
	case !numbers().grouped.MatchString(cell): // 0,5
		return last, nil
	case decimal == "": // 1,000
		return 0, errSeparator
	case decimal == "comma" && separator == ",", decimal == "point" && separator == ".":
		return last, nil
	}
	return -1, nil
}

func without(s, characters string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(characters, r) {
			return -1
		}
		return r
	}, s)
}

// decimalStyle says what the cells that can be read only one way use, if they agree.
func decimalStyle(cells []string) string {
	seen := map[byte]bool{}
	for _, cell := range cells {
		if _, err := readNumber(cell, ""); err == nil && strings.Count(cell, ".")+strings.Count(cell, ",") == 1 {
			seen[cell[strings.IndexAny(cell, ".,")]] = true
		}
	}
	switch {
	case seen[','] == seen['.']:
		return ""
	case seen[',']:
		return "comma"
	}
	return "point"
}

// printNumber is exact for a number that was read from decimal digits.
func printNumber(r *big.Rat) string {
	places, _ := r.FloatPrec()
	return r.FloatString(places)
}

func smallInt(n *big.Rat) (int, bool) {
	if n == nil {
		return 0, false
	}
	i, err := strconv.ParseInt(n.RatString(), 10, 16)
	return int(i), err == nil
}

// isPowerOfTen disregards the sign.
func isPowerOfTen(n *big.Rat) bool {
	return strings.TrimRight(strings.TrimPrefix(abs(n).RatString(), "1/"), "0") == "1"
}

func isOne(n *big.Rat) bool { return n.RatString() == "1" }

func abs(n *big.Rat) *big.Rat { return new(big.Rat).Abs(n) }

func tenToThe(exponent int) *big.Rat {
	n, _ := new(big.Rat).SetString(fmt.Sprint("1e", exponent))
	return n
}

func twoToThe(exponent int) *big.Rat {
	return new(big.Rat).SetInt(new(big.Int).Lsh(big.NewInt(1), uint(exponent)))
}
