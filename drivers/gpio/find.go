package gpio

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/hint"
)

// chip is a GPIO controller, and the names of its lines.
type chip struct {
	path, label string
	lines       []string
}

// address is where a line is until the next boot.
type address struct {
	chip   string // its path
	offset int
}

// piHeaders are the labels of the chips behind the header of a Raspberry Pi: up to 3, 4, and 5.
var piHeaders = []string{"pinctrl-bcm2835", "pinctrl-bcm2711", "pinctrl-rp1"}

const piHeaderLines = 28

// find looks up a line by its name or number, on any chip if chipName is empty.
func find(chips []chip, chipName, line string) (address, error) {
	var labels, names []string
	var found []address
	matched := false
	number, numberErr := strconv.Atoi(line)
	for _, c := range chips {
		labels = append(labels, c.label)
		if chipName != "" && !slices.Contains([]string{c.label, c.path, filepath.Base(c.path)}, chipName) {
			continue
		}
		// Some Pi kernels name header lines after their usual job (SDA1, TXD1) or their pin.
		if digits, ok := strings.CutPrefix(line, "GPIO"); ok && slices.Contains(piHeaders, c.label) {
			if n, err := strconv.ParseUint(digits, 10, 8); err == nil && n < piHeaderLines {
				return address{chip: c.path, offset: int(n)}, nil
			}
		}
		matched = true
		names = append(names, c.lines...)
		for offset, name := range c.lines {
			if numberErr == nil && offset == number || numberErr != nil && name == line {
				found = append(found, address{chip: c.path, offset: offset})
			}
		}
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return address{}, hint.With(fmt.Errorf("%s could be line %d of %s or line %d of %s",
			line, found[0].offset, found[0].chip, found[1].offset, found[1].chip),
			"give its `chip` and number")
	case len(chips) == 0:
		return address{}, errors.New("there is no GPIO chip (/dev/gpiochip*)")
	case !matched:
		return address{}, fmt.Errorf("there is no GPIO chip `%s`%s", chipName, conf.Suggest(chipName, labels))
	default:
		return address{}, fmt.Errorf("there is no line `%s`%s",
			line, conf.Suggest(line, slices.DeleteFunc(names, func(s string) bool { return s == "" })))
	}
}
