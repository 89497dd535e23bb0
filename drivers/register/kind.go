package register

import "tidegate/drivers"

// PointKind is the sort of value that a binary field of this format gives.
func (f Format) PointKind() drivers.Kind {
	switch {
	case f.Enum != nil:
		return drivers.Enum
	case f.BitList != nil:
		return drivers.JSON
	case f.Type == "string", f.Type == "hex":
		return drivers.Text
	case f.Type == "bool", f.Bit != nil && f.Bits == 0:
		return drivers.Bool
	}
	return drivers.Number
}
