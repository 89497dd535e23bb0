package mqtt

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tidegate/drivers/payload"
)

// The placeholders of a topic. Each stands for one level.
const (
	deviceLevel = "{device}"
	pointLevel  = "{point}"
	idLevel     = payload.RequestIDPlace
)

// topic is a filter, by levels, that may hold placeholders.
type topic []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *topic) UnmarshalText(text []byte) error {
	if len(text) == 0 || len(text) > 1024 || slices.Contains(text, 0) {
		return errors.New("a topic must be 1 to 1024 bytes long, with no NUL")
	}
	levels := strings.Split(string(text), "/")
	for i, level := range levels {
		switch {
		case level == "#" && i == len(levels)-1, level == "+", level == deviceLevel, level == idLevel:
		case level == pointLevel && slices.Index(levels, pointLevel) == i:
		case strings.ContainsAny(level, "+#{}"):
			return fmt.Errorf("%q: +, {device}, {id}, one {point} and a final # must each be a whole level", level)
		}
	}
	if levels[0] == "$share" {
		return errors.New("shared subscriptions are not supported")
	}
	*t = levels
	return nil
}

func (t topic) String() string { return strings.Join(t, "/") }

func (t topic) has(level string) bool { return slices.Contains(t, level) }

// with returns t with a placeholder filled in.
func (t topic) with(placeholder, value string) topic {
	return strings.Split(strings.ReplaceAll(t.String(), placeholder, value), "/")
}

func (t topic) count(level string) (n int) {
	for _, own := range t {
		if own == level {
			n++
		}
	}
	return n
}

// forDevice fills in the {device} levels with those of an id. An id comes from the broker, so it may not add levels or wildcards.
func (t topic) forDevice(id string) (topic, error) {
	if !t.has(deviceLevel) {
		return t, nil
	}
	levels := strings.Split(id, "/")
	if len(levels) != t.count(deviceLevel) || strings.ContainsAny(id, "+#") || t[0] == deviceLevel && strings.HasPrefix(id, "$") {
		return nil, fmt.Errorf("the id %.60q does not fit the topic %s", id, t)
	}
	filled := slices.Clone(t)
	for i, level := range t {
		if level == deviceLevel {
			filled[i] = levels[0]
			levels = levels[1:]
		}
	}
	return filled, nil
}

// filter is what to subscribe to.
func (t topic) filter() topic {
	return t.with(deviceLevel, "+").with(pointLevel, "+").with(idLevel, "+")
}

// namesOneTopic reports whether a write can fill in all of t's placeholders.
func (t topic) namesOneTopic() bool { return !t.has("+") && !t.has("#") && !t.has(pointLevel) }

func wild(level string) bool {
	return level == "+" || level == "#" || level == deviceLevel || level == pointLevel || level == idLevel
}

// placeholders returns what they stand for in a name that matches t. Several {device} levels are joined with slashes.
func (t topic) placeholders(name string) (device, point string) {
	for _, want := range t {
		var level string
		level, name, _ = strings.Cut(name, "/")
		switch {
		case want == deviceLevel && device == "":
			device = level
		case want == deviceLevel:
			device += "/" + level
		case want == pointLevel:
			point = level
		}
	}
	return device, point
}

// stem is the levels before the first wildcard, each with a slash after it.
func (t topic) stem() (stem string) {
	for _, level := range t {
		if wild(level) {
			break
		}
		stem += level + "/"
	}
	return stem
}

// overlaps reports whether some topic matches both filters.
func (t topic) overlaps(other topic) bool {
	if strings.HasPrefix(other[0], "$") && wild(t[0]) || strings.HasPrefix(t[0], "$") && wild(other[0]) {
		return false
	}
	for i := 0; ; i++ {
		switch {
		case i < len(t) && t[i] == "#", i < len(other) && other[i] == "#":
			return true
		case i == len(t) || i == len(other):
			return len(t) == len(other)
		case t[i] != other[i] && t[i] != "+" && other[i] != "+":
			return false
		}
	}
}

// join returns the narrowest filter that covers two that overlap.
func join(a, b topic) (joined topic) {
	for i := range max(len(a), len(b)) {
		switch {
		case i == len(a) || i == len(b) || a[i] == "#" || b[i] == "#":
			return append(joined, "#")
		case a[i] == b[i]:
			joined = append(joined, a[i])
		default:
			joined = append(joined, "+")
		}
	}
	return joined
}

// cover returns filters for all that the given ones match, of which no two
// overlap: a broker may send a message once for each subscription that it matches.
func cover(filters []topic) (covering []topic) {
	for _, f := range filters {
		for i := slices.IndexFunc(covering, f.overlaps); i >= 0; i = slices.IndexFunc(covering, f.overlaps) {
			f = join(f, covering[i])
			covering = slices.Delete(covering, i, i+1)
		}
		covering = append(covering, f)
	}
	return covering
}
