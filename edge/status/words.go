package status

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"tidegate/internal/hint"
	"tidegate/internal/message"
)

// String is the duration in its two largest units.
func (s Seconds) String() string {
	switch n := int64(s); {
	case s < 1:
		return fmt.Sprintf("%gs", float64(s))
	case n < 60:
		return fmt.Sprintf("%ds", n)
	case n < 3600:
		return fmt.Sprintf("%dm %ds", n/60, n%60)
	case n < 86400:
		return fmt.Sprintf("%dh %dm", n/3600, n%3600/60)
	default:
		return fmt.Sprintf("%dd %dh", n/86400, n%86400/3600)
	}
}

// Count is n with its noun, such as "1 device" or "1,200 devices".
func Count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// Details is the object that an alarm reports, as "temp = 87.3, limit = 85".
func Details(object message.Value) string {
	var values map[string]message.Value
	_ = json.Unmarshal([]byte(object.Text()), &values)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, name+" = "+values[name].String())
	}
	return Clip(strings.Join(parts, ", "))
}

// Explain splits a device's error into what happened and what to check, fit to be shown.
func Explain(err error) (cause, advice string) {
	cause, advice = hint.ForDevice(err)
	return Clip(cause), Clip(advice)
}

// ExplainUplink is Explain for an uplink's error.
func ExplainUplink(err error) (cause, advice string) {
	cause, advice = hint.ForUplink(err)
	return Clip(cause), Clip(advice)
}
