package sparkplug

import (
	"errors"
	"math"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"tidegate/internal/message"
)

// maxOrders bounds the metrics of one command, at what the command path lets wait.
const maxOrders = 200

var (
	errMalformed = errors.New("it is not a Sparkplug B payload")
	errTooMany   = errors.New("it has over 200 metrics")
)

// field is one field of a protobuf message.
type field struct {
	number protowire.Number
	wire   protowire.Type
	bits   uint64
	data   []byte
}

// eachField calls take for each field of a message, until that fails.
func eachField(b []byte, take func(field) error) error {
	for len(b) > 0 {
		number, wire, n := protowire.ConsumeTag(b)
		if n < 0 {
			return errMalformed
		}
		b = b[n:]
		f := field{number: number, wire: wire}
		switch wire {
		case protowire.VarintType:
			f.bits, n = protowire.ConsumeVarint(b)
		case protowire.Fixed64Type:
			f.bits, n = protowire.ConsumeFixed64(b)
		case protowire.Fixed32Type:
			var bits uint32
			bits, n = protowire.ConsumeFixed32(b)
			f.bits = uint64(bits)
		case protowire.BytesType:
			f.data, n = protowire.ConsumeBytes(b)
		default:
			return errMalformed
		}
		if n < 0 {
			return errMalformed
		}
		b = b[n:]
		if err := take(f); err != nil {
			return err
		}
	}
	return nil
}

// order is one metric of an NCMD or a DCMD.
type order struct {
	name       string
	alias      uint64
	datatype   datatype
	null       bool
	historical bool
	given      field // the one with the value
}

// decodeOrders returns all the metrics of a command, or none.
func decodeOrders(payload []byte) ([]order, error) {
	var orders []order
	err := eachField(payload, func(f field) error {
		switch {
		case f.number != payloadMetric:
			return nil
		case f.wire != protowire.BytesType:
			return errMalformed
		case len(orders) == maxOrders:
			return errTooMany
		}
		orders = append(orders, order{})
		return eachField(f.data, orders[len(orders)-1].take)
	})
	if err != nil {
		return nil, err
	}
	return orders, nil
}

func (o *order) take(f field) error {
	want := protowire.VarintType
	switch f.number {
	case metricName:
		want = protowire.BytesType
		o.name = string(f.data)
	case metricAlias:
		o.alias = f.bits
	case metricDatatype:
		o.datatype = datatype(f.bits)
	case metricNull:
		o.null = f.bits != 0
	case metricHistorical:
		o.historical = f.bits != 0
	case metricInt, metricLong, metricBool:
		o.given = f
	case metricFloat:
		want = protowire.Fixed32Type
		o.given = f
	case metricDouble:
		want = protowire.Fixed64Type
		o.given = f
	case metricString:
		want = protowire.BytesType
		o.given = f
	default:
		return nil
	}
	if f.wire != want || !utf8.Valid(f.data) {
		return errMalformed
	}
	return nil
}

// value is what to write. It is not good if there is none, or if it could mean two things.
func (o *order) value() message.Value {
	if o.null || o.historical {
		return message.Value{}
	}
	untyped := o.datatype == unknownType
	f := o.given
	switch {
	case f.number == metricInt || f.number == metricLong:
		return o.integer()
	case f.number == metricFloat && (untyped || o.datatype == floatType):
		return message.Float32Value(math.Float32frombits(uint32(f.bits)))
	case f.number == metricDouble && (untyped || o.datatype == doubleType):
		return message.Float64Value(math.Float64frombits(f.bits))
	case f.number == metricBool && (untyped || o.datatype == boolType):
		return message.BoolValue(f.bits != 0)
	case f.number == metricString && (untyped || o.datatype == stringType || o.datatype == textType):
		return message.TextValue(string(f.data))
	}
	return message.Value{}
}

// integer reads one of the two integer fields. Both are unsigned, so only the datatype tells the sign.
func (o *order) integer() message.Value {
	bits := o.given.bits
	long := o.given.number == metricLong
	switch o.datatype {
	case int8Type:
		return signed(bits, 8)
	case int16Type:
		return signed(bits, 16)
	case int32Type:
		return signed(bits, 32)
	case int64Type:
		if long {
			return message.IntValue(int64(bits))
		}
	case uint8Type, uint16Type, uint32Type, uint64Type:
		return message.UintValue(bits)
	case unknownType:
		if bits <= math.MaxInt32 || long && bits <= math.MaxInt64 {
			return message.UintValue(bits)
		}
	}
	return message.Value{}
}

// signed reads a two's complement of that width, which hosts extend to 32 or 64 bits, or not at all.
func signed(bits uint64, width int) message.Value {
	n := int64(bits<<(64-width)) >> (64 - width)
	if bits>>width == 0 || bits == uint64(uint32(n)) || bits == uint64(n) {
		return message.IntValue(n)
	}
	return message.Value{}
}
