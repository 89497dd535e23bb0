package sparkplug

import (
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"tidegate/internal/message"
)

func TestAnIntegerIsWrittenOnlyIfItsSignIsClear(t *testing.T) {
	for _, c := range []struct {
		datatype datatype
		field    protowire.Number
		bits     uint64
		want     string
	}{
		{int16Type, metricInt, 0xFFF9, "-7"},
		{int16Type, metricInt, 0xFFFFFFF9, "-7"},
		{int32Type, metricInt, 0xFFFFFFFFFFFFFFF9, "-7"},
		{int8Type, metricInt, 300, "null"},
		{uint32Type, metricInt, 0xFFFFFFF9, "4294967289"},
		{uint32Type, metricLong, 0xFFFFFFF9, "4294967289"},
		{int64Type, metricLong, 0xFFFFFFFFFFFFFFF9, "-7"},
		{unknownType, metricInt, 7, "7"},
		{unknownType, metricInt, 0xFFFFFFF9, "null"},
		{doubleType, metricInt, 7, "null"},
	} {
		o := order{datatype: c.datatype, given: field{number: c.field, bits: c.bits}}
		if got := string(o.value().AppendJSON(nil)); got != c.want {
			t.Errorf("%+v gave %s", c, got)
		}
	}
}

// FuzzDecodeOrders checks that a value that is read stays the same when it is encoded and read again.
func FuzzDecodeOrders(f *testing.F) {
	for _, v := range []message.Value{
		message.IntValue(-1 << 60), message.Float64Value(0.5), message.BoolValue(true), message.TextValue("é"),
	} {
		e := entry{name: "a", alias: 7, unit: "V", datatype: unknownType.widen(v), value: v}
		f.Add(e.appendTo(nil))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		orders, err := decodeOrders(payload)
		if err != nil && orders != nil || len(orders) > maxOrders {
			t.Fatalf("%d orders, and %v", len(orders), err)
		}
		for _, o := range orders {
			v := o.value()
			if !v.Good() {
				continue
			}
			e := entry{name: o.name, alias: o.alias, datatype: unknownType.widen(v), value: v}
			again, err := decodeOrders(e.appendTo(nil))
			if err != nil || again[0].name != o.name || again[0].alias != o.alias || !again[0].value().Equal(v) {
				t.Fatalf("%+v became %+v, %v", o, again, err)
			}
		}
	})
}
