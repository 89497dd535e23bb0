package drivers

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/order"
)

// NeutralKeys are the keys that leave a reading's meaning as it is. Every other key is taken to change it.
type NeutralKeys struct{ Device, Point []string }

// commonNeutral holds for every driver. Declaration.Neutral adds a driver's own.
var commonNeutral = NeutralKeys{
	Device: []string{
		"timeout", "retries", "echo", "username", "password", "client_id", "version", "keepalive", "tls",
		"offline_after", "availability", "max_devices", "retained", "command", "report",
	},
	Point: []string{
		"unit", "writable", "min", "max", "shared", "permissive", "poll", "send",
		"no_value", "valid", "rising", "reset_after", "max_rate", "debounce",
	},
}

// Meaning returns a short digest of the settings that say where a point is read and how it
// is scaled. Two readings of a counter can be compared only if that is the same for both.
// It is stored, so a change in how it is made costs each counter one interval.
func (d *Declaration) Meaning(point string) string {
	type entriesKey struct{}
	points := Memo(d, entriesKey{}, func() map[string]conf.Node {
		byName := map[string]conf.Node{}
		for _, e := range d.Points.Entries() {
			byName[e.Name] = e.Value
		}
		return byName
	})
	neutralDeviceKeys := slices.Concat(commonNeutral.Device, d.Neutral.Device)
	neutralPointKeys := slices.Concat(commonNeutral.Point, d.Neutral.Point)
	text := appendSettings(nil, d.Settings, neutralDeviceKeys)
	text = appendSettings(text, points[point], neutralPointKeys)
	if points[point].IsMapping() {
		for _, key := range []string{"scale_from", "exponent_from"} {
			var source string
			if at := points[point].Get(key); at.Present() && at.Decode(&source) {
				text = appendSettings(text, points[source], neutralPointKeys)
			}
		}
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

// appendSettings writes the keys of n that are not neutral, whatever their order.
func appendSettings(text []byte, n conf.Node, neutral []string) []byte {
	if !n.IsMapping() {
		digest := n.Digest()
		return append(text, digest[:]...)
	}
	entries := slices.Clone(n.Entries())
	order.Sort(entries, func(a, b conf.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, e := range entries {
		if !slices.Contains(neutral, e.Name) {
			digest := e.Value.Digest()
			text = append(text, e.Name...)
			text = append(text, digest[:]...)
		}
	}
	return append(text, 0)
}
