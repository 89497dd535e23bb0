//go:build bench

package bench

import (
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"tidegate/internal/mqttconn"
	"tidegate/sim/mbussim"
	"tidegate/test/lab"
)

// BenchmarkMBus polls simulated meters of 20 records each second, each behind a converter of its own.
func BenchmarkMBus(b *testing.B) {
	const records = 20
	var telegram string
	for storage := range records {
		// 7654321 kWh, with two extension bytes that give each record a storage number of its own.
		telegram += fmt.Sprintf("84%02X%02X06B1CB7400", 0x80+storage%16, storage/16)
	}
	for _, meters := range []int{10, 100} {
		b.Run(fmt.Sprintf("%dx%d", meters, records), func(b *testing.B) {
			devices := lines(meters, func(i int) string {
				bus := &mbussim.Bus{Meters: []*mbussim.Meter{{Address: 5, ID: "00000005", Telegrams: mbussim.Fixed(telegram)}}}
				converter := lab.ServeInTurn(b, func(client net.Conn) { bus.Serve(client) })
				return fmt.Sprintf(" d%d: {poll: 1s, mbus: {url: 'tcp://%s', address: 5}}", i, converter)
			})
			contest{config: "devices:\n" + devices, mark: ":7654321", valuesPerMark: 1}.run(b)
		})
	}
}

// BenchmarkSerialOverTCP takes a line of JSON from each converter ten times a second.
func BenchmarkSerialOverTCP(b *testing.B) {
	const points = 20
	line := []byte(jsonReading(points) + "\n")
	stream := func(client net.Conn) {
		for range time.Tick(100 * time.Millisecond) {
			if _, err := client.Write(line); err != nil {
				return
			}
		}
	}
	for _, converters := range []int{10, 100} {
		b.Run(fmt.Sprintf("%dx%d", converters, points), func(b *testing.B) {
			devices := lines(converters, func(i int) string {
				return fmt.Sprintf(" d%d: {serial: {port: 'tcp://%s', format: json}}", i, lab.ServeInTurn(b, stream))
			})
			contest{config: "devices:\n" + devices, mark: jsonMark, valuesPerMark: points}.run(b)
		})
	}
}

// BenchmarkMQTTDevices takes a message of JSON from each device ten times a second, through Mosquitto.
func BenchmarkMQTTDevices(b *testing.B) {
	const points = 20
	payload := []byte(jsonReading(points))
	for _, devices := range []int{20, 200} {
		b.Run(fmt.Sprintf("%dx%d", devices, points), func(b *testing.B) {
			site := lab.NewMosquitto(b).Start().Address
			sensors := lab.NewCloud(b, site).Conn
			var publishing sync.WaitGroup
			b.Cleanup(publishing.Wait)
			publishing.Go(func() {
				for tick := time.Tick(100 * time.Millisecond); b.Context().Err() == nil; <-tick {
					for i := range devices {
						_ = sensors.Publish(mqttconn.Publication{Topic: fmt.Sprint("site/d", i), Payload: payload}, func(error) {})
					}
					sensors.Flush()
				}
			})
			input := "[[inputs.mqtt_consumer]]\nservers = ['tcp://" + site + "']\ntopics = ['site/+']\nqos = 1\n" +
				"max_undelivered_messages = 10000\ndata_format = 'json'"
			contest{
				config:        "devices: {site: {mqtt: {url: 'mqtt://" + site + "', topic: 'site/{device}'}}}",
				telegraf:      map[string]string{"telegraf": input},
				poll:          time.Second,
				mark:          jsonMark,
				valuesPerMark: points,
			}.run(b)
		})
	}
}
