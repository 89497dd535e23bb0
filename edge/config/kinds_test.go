package config

import (
	"testing"

	"tidegate/drivers"
)

// kindsSite names each point for the kind that it should have.
const kindsSite = `
devices:
  registers:
    modbus: {url: "tcp://127.0.0.1:1"}
    points:
      number: {holding: 0, bit: 2, bits: 3}
      bool: {holding: 1, bit: 2}
      text: {holding: 2, type: string, length: 4}
      enum: {holding: 4, enum: {0: stop}}
      json: {holding: 5, bit_list: [0, 1]}
  coils:
    modbus: {url: "tcp://127.0.0.1:1", unit: 2}
    points:
      bool: {coil: 0}
      number: {coil: 1, type: uint16}
  broker:
    mqtt: {url: "mqtt://127.0.0.1:1", topic: a}
    points:
      number: {unit: V}
      bool: {json: state, equals: "ON"}
      text: {as: text}
      unknown: {}
  pins:
    gpio: {}
    points:
      bool: {line: GPIO17}
      number: {line: GPIO18, count: rising, debounce: 0}
`

func TestDeclaredPointsHaveTheKindThatTheConfigImplies(t *testing.T) {
	c, err := Parse("tidegate.yaml", []byte(kindsSite), DevicesOnly)
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range c.Devices {
		for _, p := range d.Entry().Points {
			want := drivers.Kind(p.Name)
			if p.Name == "unknown" {
				want = ""
			}
			if p.Kind != want {
				t.Errorf("%s of %s is %q", p.Name, d.Name, p.Kind)
			}
		}
	}
}
