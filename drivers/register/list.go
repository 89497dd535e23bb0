package register

import (
	"encoding/json"
	"fmt"
	"slices"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

func (f Format) selectList(n conf.Node, c *Codec) {
	distinct := slices.Compact(slices.Sorted(slices.Values(f.BitList)))
	switch {
	case c.class > boolean || f.Bit != nil || f.Bits != 0 || f.Enum != nil:
		n.Errorf("`bit_list` is for an integer with no `bit`, `bits` or `enum`")
	case len(distinct) == 0 || len(distinct) != len(f.BitList) || slices.Max(distinct) >= int(c.width):
		n.Errorf("`bit_list` takes bits from 0 to %d, each once", c.width-1)
	default:
		c.list = f.BitList
		c.class = unsigned
	}
}

func (m *meaning) decodeList(bits uint64) message.Value {
	flags := make([]bool, len(m.list))
	for i, bit := range m.list {
		flags[i] = bits>>bit&1 != 0
	}
	return message.Marshal(flags)
}

// listBits returns bits with the listed ones set from v.
func (c *Codec) listBits(bits uint64, v message.Value) (uint64, error) {
	var items []message.Value
	ok := v.Kind() == message.JSON && json.Unmarshal([]byte(v.Text()), &items) == nil && len(items) == len(c.list)
	for i := 0; ok && i < len(items); i++ {
		on, err := Bool(items[i])
		bits = bits&^(1<<c.list[i]) | message.BoolValue(on).Bits()<<c.list[i]
		ok = err == nil
	}
	if !ok {
		return 0, fmt.Errorf("the point takes a list of %d values, each true or false", len(c.list))
	}
	return bits, nil
}
