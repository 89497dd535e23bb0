//go:build !slim

package opcua

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/gopcua/opcua/ua"

	"tidegate/drivers"
	"tidegate/drivers/register"
	"tidegate/internal/message"
)

// encode gives a value the node's own type, or says why that cannot hold it.
func (p *point) encode(v message.Value, f form) (*ua.Variant, error) {
	content, err := p.content(v, f)
	if err != nil {
		return nil, drivers.InvalidValue(err)
	}
	return ua.NewVariant(content)
}

func (p *point) content(v message.Value, f form) (any, error) {
	if !f.array {
		return p.encodeScalar(v, f.element)
	}
	values := []message.Value{v}
	if p.index == nil && (v.Kind() != message.JSON || json.Unmarshal([]byte(v.Text()), &values) != nil || len(values) == 0) {
		return nil, errors.New("the node is an array, and takes a list such as [1, 2, 3]")
	}
	var list reflect.Value
	for _, element := range values {
		content, err := p.encodeScalar(element, f.element)
		if err != nil {
			return nil, err
		}
		if !list.IsValid() {
			list = reflect.Zero(reflect.SliceOf(reflect.TypeOf(content)))
		}
		list = reflect.Append(list, reflect.ValueOf(content))
	}
	switch f.element {
	case ua.TypeIDByte:
		return ua.ByteArray(list.Bytes()), nil
	case ua.TypeIDByteString:
		return nil, errors.New("an array of ByteString cannot be written")
	}
	return list.Interface(), nil
}

func (p *point) encodeScalar(v message.Value, t ua.TypeID) (any, error) {
	if number := newNumber(t); number != nil {
		return p.encodeNumber(v, reflect.ValueOf(number).Elem())
	}
	if t == ua.TypeIDBoolean && p.Names != nil && v.Kind() != message.Bool {
		raw, err := p.number.Encode(v)
		if err != nil {
			return nil, err
		}
		return register.Bool(message.IntValue(raw.Num().Int64()))
	}
	switch {
	case p.numeric && (t != ua.TypeIDBoolean || p.Names == nil):
		return nil, fmt.Errorf("the point's settings are for a number, and the node is a %s", typeName(t))
	case t == ua.TypeIDBoolean:
		return register.Bool(v)
	case t == ua.TypeIDNull:
		return nil, errors.New("the node holds no value from which to tell its type")
	case v.Kind() != message.Text:
		return nil, fmt.Errorf("the node is a %s, and %.40s is not text; put it in double quotes", typeName(t), v)
	}
	switch t {
	case ua.TypeIDString:
		return v.Text(), nil
	case ua.TypeIDLocalizedText:
		return ua.NewLocalizedText(v.Text()), nil
	case ua.TypeIDByteString:
		return hex.DecodeString(v.Text())
	case ua.TypeIDDateTime:
		at, err := time.Parse(time.RFC3339Nano, v.Text())
		if err != nil || at.Year() < 1970 || at.Year() > 2200 {
			return nil, errors.New("the node takes a time from 1970 to 2200, such as 2030-01-31T12:00:00Z")
		}
		return at, nil
	}
	return nil, fmt.Errorf("a %s cannot be written", typeName(t))
}

// newNumber returns a pointer to Go's type for a numeric type, or else nil.
func newNumber(t ua.TypeID) any {
	return map[ua.TypeID]any{
		ua.TypeIDSByte:  new(int8),
		ua.TypeIDByte:   new(uint8),
		ua.TypeIDInt16:  new(int16),
		ua.TypeIDUint16: new(uint16),
		ua.TypeIDInt32:  new(int32),
		ua.TypeIDUint32: new(uint32),
		ua.TypeIDInt64:  new(int64),
		ua.TypeIDUint64: new(uint64),
		ua.TypeIDFloat:  new(float32),
		ua.TypeIDDouble: new(float64),
	}[t]
}

// encodeNumber fills number as a register of the same type would be filled, and so neither rounds nor wraps silently.
func (p *point) encodeNumber(v message.Value, number reflect.Value) (any, error) {
	bytes, held, err := p.number.EncodeAs(number.Type().Name(), v)
	if err != nil {
		return nil, err
	}
	if err := p.AdmitHeld(v, held); err != nil {
		return nil, err
	}
	_, err = binary.Decode(bytes, binary.BigEndian, number.Addr().Interface())
	return number.Interface(), err
}

// readsAs is what can be said of a write before the node's type is known.
func (p *point) readsAs(v message.Value) (read, held message.Value, _ error) {
	if v.Kind() == message.JSON || v.Kind() == message.Bool {
		return v, v, nil
	}
	raw, err := p.number.Encode(v)
	if err != nil || p.Names == nil {
		return v, v, err
	}
	return p.number.Decode(message.IntValue(raw.Num().Int64())), v, nil
}
