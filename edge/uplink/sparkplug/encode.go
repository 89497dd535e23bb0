package sparkplug

import (
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"tidegate/internal/message"
)

// Field numbers of Sparkplug B's messages.
const (
	payloadTimestamp protowire.Number = 1
	payloadMetric    protowire.Number = 2
	payloadSeq       protowire.Number = 3

	metricName       protowire.Number = 1
	metricAlias      protowire.Number = 2
	metricTimestamp  protowire.Number = 3
	metricDatatype   protowire.Number = 4
	metricHistorical protowire.Number = 5
	metricNull       protowire.Number = 7
	metricProperties protowire.Number = 9
	metricInt        protowire.Number = 10
	metricLong       protowire.Number = 11
	metricFloat      protowire.Number = 12
	metricDouble     protowire.Number = 13
	metricBool       protowire.Number = 14
	metricString     protowire.Number = 15

	propertiesKey   protowire.Number = 1
	propertiesValue protowire.Number = 2
	propertyType    protowire.Number = 1
	propertyBool    protowire.Number = 7
	propertyString  protowire.Number = 8
)

// datatype is Sparkplug's number for the type of a metric.
type datatype uint64

const (
	unknownType datatype = 0
	int8Type    datatype = 1
	int16Type   datatype = 2
	int32Type   datatype = 3
	int64Type   datatype = 4
	uint8Type   datatype = 5
	uint16Type  datatype = 6
	uint32Type  datatype = 7
	uint64Type  datatype = 8
	floatType   datatype = 9
	doubleType  datatype = 10
	boolType    datatype = 11
	stringType  datatype = 12
	textType    datatype = 14
)

// maxExact bounds the integers that a Double holds exactly.
const maxExact = 1 << 53

// holds reports whether a metric of type t can carry v unchanged.
func (t datatype) holds(v message.Value) bool {
	kind := v.Kind()
	switch {
	case !v.Good() || t == stringType:
		return true
	case t == doubleType && kind == message.Int:
		return -maxExact <= v.Int() && v.Int() <= maxExact
	case t == doubleType:
		return v.IsNumber() && kind != message.Uint
	case t == int64Type:
		return kind == message.Int
	case t == uint64Type:
		return kind == message.Uint || kind == message.Int && v.Int() >= 0
	default:
		return t == boolType && kind == message.Bool
	}
}

// widen returns the first type from t on that holds v. A type never narrows, so no device can cause births without end.
func (t datatype) widen(v message.Value) datatype {
	if t.holds(v) {
		return t
	}
	var wider []datatype
	switch t {
	case unknownType:
		wider = []datatype{boolType, doubleType, int64Type, uint64Type}
	case doubleType:
		wider = []datatype{int64Type, uint64Type}
	case int64Type:
		wider = []datatype{uint64Type}
	}
	for _, w := range wider {
		if w.holds(v) {
			return w
		}
	}
	return stringType
}

// entry is one metric of a payload. An empty name or unit, and an alias of 0, are left out.
type entry struct {
	name       string
	alias      uint64
	unit       string
	unix       int64
	unsynced   bool // unix is from a clock that was not set
	datatype   datatype
	historical bool
	value      message.Value // null unless it is good
}

// appendTo appends e as a field of a payload. Data has its datatype too, since Eclipse's decoder gives null without it.
func (e *entry) appendTo(payload []byte) []byte {
	// The length comes first, and for all but a birth or a long text it takes one byte.
	b := append(payload, tag(payloadMetric, protowire.BytesType), 0)
	start := len(b)
	if e.name != "" {
		b = appendText(b, metricName, e.name)
	}
	if e.alias != 0 {
		b = appendNumber(b, metricAlias, e.alias)
	}
	b = appendNumber(b, metricTimestamp, uint64(max(e.unix, 0)))
	b = appendNumber(b, metricDatatype, uint64(e.datatype))
	if e.historical {
		b = appendNumber(b, metricHistorical, 1)
	}
	if e.unit != "" || e.unsynced {
		b = appendBytes(b, metricProperties, e.properties())
	}
	switch {
	case !e.value.Good():
		b = appendNumber(b, metricNull, 1)
	case e.datatype == doubleType:
		b = append(b, tag(metricDouble, protowire.Fixed64Type))
		b = protowire.AppendFixed64(b, math.Float64bits(e.value.Float()))
	case e.datatype == boolType:
		b = appendNumber(b, metricBool, protowire.EncodeBool(e.value.Bool()))
	case e.datatype == stringType:
		b = appendText(b, metricString, e.value.String())
	default:
		b = appendNumber(b, metricLong, e.value.Bits())
	}
	if length := len(b) - start; length < 0x80 {
		b[start-1] = byte(length)
		return b
	}
	return protowire.AppendBytes(b[:start-1], slices.Clone(b[start:]))
}

func (e *entry) properties() (set []byte) {
	if e.unit != "" {
		value := appendNumber(nil, propertyType, uint64(stringType))
		set = appendProperty(set, "engUnit", appendText(value, propertyString, e.unit))
	}
	if e.unsynced {
		value := appendNumber(nil, propertyType, uint64(boolType))
		set = appendProperty(set, "ts_unsynced", appendNumber(value, propertyBool, 1))
	}
	return set
}

func appendProperty(set []byte, key string, value []byte) []byte {
	return appendBytes(appendText(set, propertiesKey, key), propertiesValue, value)
}

// tag takes one byte, since no field that is sent has a number over 15.
func tag(field protowire.Number, wire protowire.Type) byte {
	return byte(protowire.EncodeTag(field, wire))
}

func appendNumber(b []byte, field protowire.Number, n uint64) []byte {
	return protowire.AppendVarint(append(b, tag(field, protowire.VarintType)), n)
}

func appendBytes(b []byte, field protowire.Number, data []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), data)
}

func appendText(b []byte, field protowire.Number, text string) []byte {
	return protowire.AppendString(protowire.AppendTag(b, field, protowire.BytesType), strings.ToValidUTF8(text, "\uFFFD"))
}
