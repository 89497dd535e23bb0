//go:build bench

package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// BenchmarkHTTPDevices polls 20 devices on lighttpd.
// Devices on one server take turns, where Telegraf asks for them all at once.
func BenchmarkHTTPDevices(b *testing.B) {
	const often = 100 * time.Millisecond
	for _, c := range []httpLoad{
		{points: 20, servers: 20, poll: time.Second},
		{points: 200, servers: 20, poll: time.Second},
		{points: 20, servers: 1, poll: often},
		{points: 200, servers: 1, poll: often},
		{points: 20, servers: 20, poll: often},
		{points: 200, servers: 20, poll: often},
	} {
		b.Run(fmt.Sprintf("points=%d/servers=%d/poll=%v", c.points, c.servers, c.poll), c.run)
	}
}

type httpLoad struct {
	points, servers int
	poll            time.Duration
}

func (c httpLoad) run(b *testing.B) {
	var server *lab.Lighttpd
	var urls []string
	for i := range 20 {
		if i < c.servers {
			server = lab.NewLighttpd(b).Start()
		}
		server.Put(fmt.Sprint(i), jsonReading(c.points))
		urls = append(urls, fmt.Sprintf(`"http://%s/%d"`, server.Address, i))
	}
	device := func(i int) string { return "http: {url: " + urls[i] + "}" }
	contest{
		config:        sameDevices(c.poll, c.points, jsonPoint, len(urls), device),
		telegraf:      map[string]string{"telegraf": "[[inputs.http]]\ndata_format = 'json'\nurls = [" + strings.Join(urls, ",") + "]"},
		poll:          c.poll,
		mark:          jsonMark,
		valuesPerMark: c.points,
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
