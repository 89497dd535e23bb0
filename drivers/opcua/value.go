//go:build !slim

package opcua

import (
	"encoding/hex"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/gopcua/opcua/ua"

	"tidegate/drivers/register"
	"tidegate/internal/message"
)

// decode gives a point's value. Anything that the server does not call good is bad, even if it comes with a value.
func (p *point) decode(result *ua.DataValue) message.Value {
	if !isGood(result.Status) {
		return message.BadValue(statusName(result.Status))
	}
	content := result.Value.Value()
	isArray := result.Value.Has(ua.VariantArrayValues)
	switch {
	case content == nil:
		return register.NoValue
	case p.index != nil:
		return p.element(content, isArray)
	case isArray:
		return p.array(reflect.ValueOf(content), max(len(result.Value.ArrayDimensions()), 1))
	}
	return p.scalar(content)
}

func (p *point) element(content any, isArray bool) message.Value {
	if !isArray {
		return message.BadValue("`index` is for an array, and the node is not one")
	}
	list := reflect.ValueOf(content)
	if *p.index >= list.Len() {
		return message.BadValue(fmt.Sprintf("the array has only %d elements", list.Len()))
	}
	return p.scalar(list.Index(*p.index).Interface())
}

// array is a JSON list, with null for each element that is bad.
func (p *point) array(list reflect.Value, dimensions int) message.Value {
	text := []byte{'['}
	for i := range list.Len() {
		if i > 0 {
			text = append(text, ',')
		}
		if dimensions > 1 {
			text = p.array(list.Index(i), dimensions-1).AppendJSON(text)
			continue
		}
		v := p.scalar(list.Index(i).Interface())
		if v == notPlain {
			return v
		}
		text = v.AppendJSON(text)
	}
	v, _ := message.Compose(message.JSON, 0, 0, string(append(text, ']')))
	return v
}

func (p *point) scalar(content any) message.Value {
	v := plainValue(content)
	switch {
	case !p.numeric || !v.Good():
		return v
	case v.Kind() == message.Bool && p.Names != nil:
		return p.number.Decode(message.IntValue(int64(v.Bits())))
	case !v.IsNumber():
		return message.BadValue("the point's settings are for a number, and the node is not one")
	}
	return p.number.Decode(v)
}

var notPlain = message.BadValue("it is not a plain value; give each of its members a point")

func plainValue(content any) message.Value {
	switch x := content.(type) {
	case float64:
		return message.Float64Value(x)
	case float32:
		return message.Float32Value(x)
	case bool:
		return message.BoolValue(x)
	case int8, int16, int32, int64:
		return message.IntValue(reflect.ValueOf(x).Int())
	case uint8, uint16, uint32, uint64:
		return message.UintValue(reflect.ValueOf(x).Uint())
	case string:
		return text(x)
	case ua.XMLElement:
		return text(string(x))
	case *ua.LocalizedText:
		return text(x.Text)
	case *ua.QualifiedName:
		return text(x.Name)
	case *ua.GUID:
		return text(x.String())
	case *ua.NodeID:
		return text(x.String())
	case ua.StatusCode:
		return text(statusName(x))
	case []byte:
		return text(hex.EncodeToString(x))
	case time.Time:
		if x.IsZero() {
			return register.NoValue
		}
		return text(x.UTC().Format(time.RFC3339Nano))
	case *ua.Variant:
		return plainValue(x.Value())
	}
	return notPlain
}

func text(s string) message.Value { return message.TextValue(strings.ToValidUTF8(s, "\uFFFD")) }

func typeName(t ua.TypeID) string { return strings.TrimPrefix(t.String(), "TypeID") }
