package modbus

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tidegate/internal/conf"
)

// ParseUnits reads ids and ranges of them, such as 1-10,100. It returns each id once, in order.
func ParseUnits(list string) (units []uint8, _ error) {
	for part := range strings.SplitSeq(list, ",") {
		from, to, ranged := strings.Cut(part, "-")
		if !ranged {
			to = from
		}
		first, errFirst := strconv.ParseUint(strings.TrimSpace(from), 10, 8)
		last, errLast := strconv.ParseUint(strings.TrimSpace(to), 10, 8)
		if errFirst != nil || errLast != nil || first > last {
			return nil, fmt.Errorf("expected ids from 0 to 255 or ranges of them, such as 1-30, not %.20q", part)
		}
		for unit := first; unit <= last; unit++ {
			units = append(units, uint8(unit))
		}
		slices.Sort(units)
		units = slices.Compact(units)
	}
	return units, nil
}

// unitRange reads the value of `unit`, if that is a range or a list.
func unitRange(n conf.Node) (units []uint8, isRange bool) {
	var parts []string
	if !n.Present() || n.IsMapping() || !n.Decode(&parts) {
		return nil, false
	}
	list := strings.Join(parts, ",")
	if !n.IsList() && strings.IndexAny(list, "-,") <= 0 {
		return nil, false
	}
	units, err := ParseUnits(list)
	if err != nil {
		n.Errorf("`unit`: %v", err)
	}
	return units, true
}
