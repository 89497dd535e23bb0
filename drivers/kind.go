package drivers

import "tidegate/internal/message"

// Kind is the sort of value that a point has. It is empty if only a reading can tell.
type Kind string

// The kinds.
const (
	Number Kind = "number"
	Bool   Kind = "bool"
	Text   Kind = "text"
	Enum   Kind = "enum" // text, usually one of the point's Names
	JSON   Kind = "json" // an object or a list
)

// KindOf returns the kind of a point that has had a value of kind k.
func KindOf(k message.Kind) Kind {
	switch k {
	case message.Absent, message.Bad:
		return ""
	case message.Bool:
		return Bool
	case message.Text:
		return Text
	case message.JSON:
		return JSON
	}
	return Number
}
