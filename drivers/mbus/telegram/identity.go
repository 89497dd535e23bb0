package telegram

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// Identity is a secondary address as it is sent: four bytes of id, two of manufacturer, the version and the medium.
// As a pattern, a digit F of the id matches any digit, and another field matches anything if all its bits are set.
type Identity [8]byte

// ParseIdentity reads the 8 digits of an id, or the 16 that String gives.
func ParseIdentity(text string) (Identity, bool) {
	if len(text) == 8 {
		text += "FFFFFFFF"
	}
	data, err := hex.DecodeString(text)
	if err != nil || len(data) != len(Identity{}) {
		return Identity{}, false
	}
	slices.Reverse(data[:4])
	return Identity(data), true
}

// ID is the number that is printed on the meter.
func (i Identity) ID() string { return fmt.Sprintf("%02X%02X%02X%02X", i[3], i[2], i[1], i[0]) }

// String is the form that libmbus uses.
func (i Identity) String() string { return fmt.Sprintf("%s%X", i.ID(), i[4:]) }

// Matches reports whether a meter is one that the pattern i selects.
func (i Identity) Matches(meter Identity) bool {
	pattern := i.String()
	actual := meter.String()
	start := 0
	for _, width := range [...]int{1, 1, 1, 1, 1, 1, 1, 1, 4, 2, 2} {
		field := pattern[start : start+width]
		if strings.Trim(field, "F") != "" && field != actual[start:start+width] {
			return false
		}
		start += width
	}
	return true
}

// Manufacturer is the maker's three letters, or empty if the meter does not say.
func (i Identity) Manufacturer() string {
	code := rune(i[4]) | rune(i[5])<<8
	if code == 0 || code == 0xFFFF {
		return ""
	}
	return string([]rune{'@' + code>>10&31, '@' + code>>5&31, '@' + code&31})
}

// Medium is what the meter measures.
func (i Identity) Medium() string {
	names := [...]string{
		"other", "oil", "electricity", "gas", "heat", "steam", "warm water", "water", "heat cost allocator",
		"compressed air", "cooling", "cooling", "heat", "heat and cooling", "bus component", "unknown medium",
		0x15: "hot water", 0x16: "cold water", 0x17: "dual water", 0x18: "pressure", 0x19: "A/D converter",
	}
	if int(i[7]) < len(names) && names[i[7]] != "" {
		return names[i[7]]
	}
	return fmt.Sprintf("medium %02X", i[7])
}
