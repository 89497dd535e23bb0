//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// BenchmarkHTTPDevices polls 20 devices on lighttpd ten times a second.
// Devices on one server take turns, where Telegraf asks for them all at once.
func BenchmarkHTTPDevices(b *testing.B) {
	for _, points := range []int{20, 200} {
		for _, servers := range []int{1, 20} {
			name := fmt.Sprintf("points=%d/servers=%d", points, servers)
			b.Run(name, func(b *testing.B) { benchmarkHTTPDevices(b, points, servers) })
		}
	}
}

func benchmarkHTTPDevices(b *testing.B, points, servers int) {
	const poll = 100 * time.Millisecond
	var server *lab.Lighttpd
	var urls []string
	for i := range 20 {
		if i < servers {
			server = lab.NewLighttpd(b).Start()
		}
		server.Put(fmt.Sprint(i), jsonReading(points))
		urls = append(urls, fmt.Sprintf(`"http://%s/%d"`, server.Address, i))
	}
	device := func(i int) string { return "http: {url: " + urls[i] + "}" }
	contest{
		config:        sameDevices(poll, points, jsonPoint, len(urls), device),
		telegraf:      map[string]string{"telegraf": "[[inputs.http]]\ndata_format = 'json'\nurls = [" + strings.Join(urls, ",") + "]"},
		poll:          poll,
		mark:          jsonMark,
		valuesPerMark: points,
	}.run(b)
}

// jsonMark is the first point of a jsonReading.
const jsonMark = `"p0":200.25`

func jsonPoint(i int) string { return fmt.Sprint("json: p", i) }

func jsonReading(points int) string {
	var fields []string
	for i := range points {
		fields = append(fields, fmt.Sprintf(`"p%d":%d.25`, i, 200+i))
	}
	return "{" + strings.Join(fields, ",") + "}"
}
