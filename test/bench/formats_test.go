//go:build bench

package bench

import (
	"fmt"
	"testing"

	"tidegate/test/lab"
)

// shaped is Mosquitto, with a shape.
func shaped(shape string) uplink {
	return func(b *testing.B) string {
		return fmt.Sprintf(`mqtt: {url: "mqtt://%s", shape: {%s}}`, lab.NewMosquitto(b).Start().Address, shape)
	}
}

const allValues = `topic: acme/data, body: {id: "{{ $device }}", at: "{{ $time }}", data: "{{ $values }}"}`

// renamedValues is a shape that names each point of the steady load.
func renamedValues() string {
	body := `id: "{{ $device }}", at: "{{ $time }}"`
	for i := range steady.points {
		body += fmt.Sprintf(`, value%d: "{{ r%[1]d }}"`, i)
	}
	return "topic: acme/data, body: {" + body + "}"
}

func influxDB(b *testing.B) string {
	return fmt.Sprintf(`http: {url: "http://%s/write?db=plant", format: influx, username: %s, password: %s}`,
		lab.NewInfluxDB(b, "").Address, lab.InfluxUser, lab.InfluxPassword)
}
