package payload

import "tidegate/drivers"

// Kind is the sort of value that s gives. It is empty if a value keeps the type that it came with.
func (s *Selector) Kind() drivers.Kind {
	if s.binary || s.Enum != nil {
		return s.PointKind()
	}
	switch s.As {
	case "number", "base16":
		return drivers.Number
	case "bool":
		return drivers.Bool
	case "text", "hex":
		return drivers.Text
	}
	return ""
}
