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
	mark := strings.LastIndexAny(cell, ".,")
	switch {
	case mark < 0:
	case strings.Count(cell, cell[mark:mark+1]) > 1:
		if !numbers().grouped.MatchString(cell) {
			return nil, errNotNumber
		}
		mark = -1
	case strings.IndexAny(cell, ".,") < mark:
		if !numbers().grouped.MatchString(cell[:mark]) {
			return nil, errNotNumber
		}
	case !numbers().grouped.MatchString(cell):
	case decimal == "":
		return nil, errSeparator
	case (decimal == "comma") != (cell[mark] == ','):
		mark = -1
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
