//go:build system

package browser

import (
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"tidegate/edge/history"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// storeMonth gives the boiler a reading each minute for 29 days, with none from 12 to 8 hours ago, and one spike.
func storeMonth(g *lab.Gateway) {
	store := history.Open(history.Dir(g.StateDir), history.Defaults, slog.New(slog.DiscardHandler))
	defer store.Close()
	schema := message.NewSchema(message.Telemetry, "temp", "return", "burner")
	now := clock.Now()
	for age := 29 * 24 * time.Hour; age > 0; age -= time.Minute {
		if age < 12*time.Hour && age > 8*time.Hour {
			continue
		}
		wave := math.Sin(age.Hours()/2) + math.Sin(age.Hours()/40)
		temp := int64(700 + 40*wave + 6*math.Sin(age.Minutes()))
		if age == 3*time.Hour {
			temp = 999
		}
		values := []message.Value{
			message.DecimalValue(temp, 1), message.DecimalValue(int64(570+25*wave), 1), message.BoolValue(math.Cos(age.Hours()) > 0),
		}
		store.Add([]*message.Message{{Schema: schema, Device: "boiler", Values: values, Stamp: now.Shifted(-age.Milliseconds())}})
		if age%(24*time.Hour) == 0 {
			store.Flush()
		}
	}
}

// topOfLine is a function that gives, for a share of the first chart's width, how far
// up the chart the highest coloured pixel is, as a share, or -1 if there is none.
// While a new range loads there is no chart, and it gives NaN.
const topOfLine = `((from, to) => {
	const canvas = document.querySelector('#charts canvas'), plot = document.querySelector('#charts .u-over');
	if (!plot) return NaN;
	const width = Math.ceil((to - from) * plot.offsetWidth);
	const {data} = canvas.getContext('2d').getImageData(plot.offsetLeft + from * plot.offsetWidth, plot.offsetTop,
		width, plot.offsetHeight);
	const at = data.findIndex((red, i) => i % 4 == 0 && data[i + 3] > 20 && Math.abs(red - data[i + 2]) > 80);
	return at < 0 ? -1 : 1 - at / 4 / width / plot.offsetHeight;
})`

func TestTrendsShowGapsAndSpikesAndZoomAndDownload(t *testing.T) {
	device, url := lab.Modbus(t)
	device.Set(0, 700, 570)
	g := lab.NewGateway(t, `
http: {listen: "127.0.0.1:0"}
history: {}
devices:
  boiler:
    modbus: {url: %q}
    poll: 1m
    points:
      temp:   {holding: 0, scale: 0.1, unit: °C}
      return: {holding: 1, scale: 0.1, unit: °C}
      burner: {coil: 0}
  station: {variables: {}, points: {mode: {enum: [stop, auto], initial: auto}}}
`, url)
	storeMonth(g)
	b := open(t, g.Start().Snapshot().Page)
	b.click("[data-point=temp]")
	b.press("dialog", "Trend")
	b.see(".readout", "boiler · temp 70")
	if run[bool](b, `performance.getEntriesByType('resource').some(e => e.name.endsWith('min.js') && e.encodedBodySize > 30000)`) {
		t.Error("the library was not compressed")
	}
	for _, point := range []string{"return", "burner", "mode"} {
		b.fill("#add", point)
		b.press("#offers", point)
		b.see("#charts", point)
	}
	b.await(`document.querySelectorAll('#charts canvas').length == 3`)
	b.see("#charts", "burner false")

	const span = `Number(new URLSearchParams(location.hash).get('span'))`
	for _, width := range []int64{phone, desktop} {
		b.resize(width)
		b.press("#spans", "30 d")
		b.await(`%s == 30 * 86400e3 && %s(0.1, 0.2) > 0`, span, topOfLine)
		b.await(`%s(0.98, 1) > 0.8 && %[1]s(0.1, 0.9) < 0.7`, topOfLine)
		b.press("#spans", "1 d")
		b.await(`%s(0.52, 0.65) == -1`, topOfLine)
		b.await(`%s(0.47, 0.49) > 0 && %[1]s(0.68, 0.7) > 0`, topOfLine)
		b.click(`[aria-label="Zoom in"]`)
		b.await(`%s == 12 * 3600e3`, span)
		b.click(`[aria-label=Earlier]`)
		b.await(`location.hash.includes('end=')`)
	}
	b.press("#spans", "1 d")
	b.see("#trend-notes", "A line is the mean")
	b.look("trends")

	csv := run[string](b, `fetch(document.getElementById('csv').href).then(answer => answer.text())`)
	rows := strings.Count(csv, ",boiler,temp,")
	if !strings.HasPrefix(csv, "time,device,point,value") || rows < 1195 || rows > 1205 ||
		!strings.Contains(csv, ",boiler,temp,99.9,") || !strings.Contains(csv, ",station,mode,auto,") {
		t.Errorf("20 hours of minutes gave %d rows:\n%.300s", rows, csv)
	}

	t.Log("dragging over a quarter of the day zooms in on it")
	box := run[[3]float64](b, `(r => [r.x, r.y + 50, r.width])(document.querySelector('.u-over').getBoundingClientRect())`)
	x := box[0]
	y := box[1]
	width := box[2]
	b.do(chromedp.MouseEvent(chromedp.MouseMoved, x+width/4, y),
		chromedp.MouseEvent(chromedp.MousePressed, x+width/4, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(chromedp.MouseMoved, x+width/2, y, chromedp.ButtonLeft),
		chromedp.MouseEvent(chromedp.MouseReleased, x+width/2, y, chromedp.ButtonLeft))
	b.await(`Math.abs(%s / 3600e3 - 6) < 0.1`, span)
}
