// Package payload takes values out of what a device sends as text, JSON or
// binary fields, and puts values into commands so that they stay values.
package payload

import (
	"strconv"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Bytes is a setting that goes on a wire. It is written as text, in which each
// character is one byte and \r, \n and \xNN work in either kind of quotes; as
// a number from 0 to 255; or as a list of those.
type Bytes []byte

// UnmarshalConf implements conf.Unmarshaler.
func (b *Bytes) UnmarshalConf(n conf.Node) {
	*b = Bytes{}
	for _, item := range n.Items() {
		var text conf.Code
		var value message.Value
		if !item.Decode(&text) || !strings.Contains(string(text), "${") && !item.Decode(&value) {
			continue
		}
		switch {
		case !item.Present():
			item.Errorf("this item is empty")
		case !value.IsNumber():
			b.appendText(item, string(text))
		case value.Kind() == message.Int && value.Bits() <= 0xFF:
			*b = append(*b, byte(value.Bits()))
		default:
			item.Errorf("%s is not a byte; write bytes as a list, such as [0x42, 0x4D], and text in quotes", text)
		}
	}
}

func (b *Bytes) appendText(n conf.Node, text string) {
	if looksLikeHex(text) {
		n.Warnf("`%.40s` is sent as text; write bytes as a list, such as [0x42, 0x4D]", text)
	}
	for text != "" {
		r, _, rest, err := strconv.UnquoteChar(text, 0)
		if err != nil || r > 0xFF {
			n.Errorf(`%.8q does not start with a byte; use characters up to \xFF, and \\ for a backslash`, text)
			return
		}
		*b = append(*b, byte(r))
		text = rest
	}
}

func looksLikeHex(text string) bool {
	words := strings.Fields(text)
	for _, word := range words {
		word = strings.TrimPrefix(strings.TrimSuffix(word, ","), "0x")
		if _, err := strconv.ParseUint(word, 16, 8); err != nil || len(word) != 2 {
			return false
		}
	}
	return len(words) > 1
}
