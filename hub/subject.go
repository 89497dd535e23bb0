package hub

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"tidegate/internal/conf"
)

// The last part of a gateway's subjects.
const (
	telemetry = "telemetry"
	events    = "events"
	rpc       = "rpc"
)

// Subject is tidegate.<gateway>.<leaf>.
func Subject(gateway, leaf string) string { return "tidegate." + escape(gateway) + "." + leaf }

// escape makes a name one literal token of a subject, by percent-encoding
// whatever NATS gives a meaning to or a person could not see.
func escape(name string) string {
	var b strings.Builder
	for _, r := range name {
		if unicode.IsPrint(r) && !strings.ContainsRune(" .*>%", r) {
			b.WriteRune(r)
			continue
		}
		for _, c := range []byte(string(r)) {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}

// lastName returns the name that a subject ends with.
func lastName(subject string) string {
	name, _ := url.PathUnescape(subject[strings.LastIndexByte(subject, '.')+1:])
	return name
}

// checkName refuses what a gateway's config would.
func checkName(name string) error {
	if !conf.ValidName(name) || strings.ContainsAny(name, "/+#") {
		return fmt.Errorf("%.60q cannot be a gateway's name, which is 1 to %d bytes with no control characters, "+
			"`/`, `+` or `#`", name, conf.MaxName)
	}
	return nil
}

// CheckNewName refuses what cannot be a gateway's name, and what can only be an operator's slip.
func CheckNewName(name string) error {
	if isToken(name) {
		return errTokenAsName
	}
	// No selection or spreadsheet could give such a name.
	if strings.TrimSpace(name) != name {
		return fmt.Errorf("the name %.60q begins or ends with a space", name)
	}
	return checkName(name)
}
