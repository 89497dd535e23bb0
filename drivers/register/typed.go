package register

import "tidegate/internal/message"

// EncodeAs is for a number whose type the device tells only when it is written. It returns v as a big-endian
// field of that type, and the number that the field then holds.
func (x Number) EncodeAs(typeName string, v message.Value) (field []byte, held message.Value, _ error) {
	c := Plain(typeName, "")
	if x.enum != nil {
		number, err := x.enumNumber(v)
		if err != nil {
			return nil, v, err
		}
		v = message.IntValue(number)
	} else {
		c.scaling = x.scaling
		c.meaning = x.meaning
	}
	_, held, err := c.ReadsAs(v)
	if err != nil {
		return nil, v, err
	}
	field = make([]byte, c.size)
	return field, held, c.Encode(field, v)
}
