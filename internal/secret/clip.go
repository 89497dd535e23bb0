package secret

import "strings"

// ClipAt is the most bytes of a text that Clip keeps.
const ClipAt = 300

// Clip makes text fit to show: without secrets, and no longer than a few lines.
func Clip(text string) string {
	text = Hide(text)
	if len(text) <= ClipAt {
		return text
	}
	return strings.ToValidUTF8(text[:ClipAt], "") + "…"
}
