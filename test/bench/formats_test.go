//go:build bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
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

func homeAssistant(b *testing.B) string {
	return fmt.Sprintf(`mqtt: {url: "mqtt://%s", home_assistant: true}`, lab.NewMosquitto(b).Start().Address)
}

func thinned(b *testing.B) string { return "thin: 1s, " + mosquitto(b) }

// webServer takes any request.
func webServer(b *testing.B) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	b.Cleanup(server.Close)
	return fmt.Sprintf(`http: {url: %q}`, server.URL)
}

func influxDB(b *testing.B) string {
	return fmt.Sprintf(`http: {url: "http://%s/write?db=plant", format: influx, username: %s, password: %s}`,
		lab.NewInfluxDB(b, "").Address, lab.InfluxUser, lab.InfluxPassword)
}
