package serial

import (
	"fmt"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// onOneProfile parses a device for each of the settings, one to a line from line 3, all with the same points.
func onOneProfile(points string, settings ...string) (specs []*spec, _ error) {
	text := fmt.Sprintf("points: {%s}\ndevices:\n", points)
	for i, own := range settings {
		text += fmt.Sprintf("- {port: /dev/x%d, %s}\n", i, own)
	}
	doc := conf.Parse("test.yaml", []byte(text))
	memos := drivers.Memos{}
	for _, at := range doc.Root().Get("devices").Items() {
		d := &drivers.Declaration{At: at, Settings: at, Points: doc.Root().Get("points"), Memos: memos}
		specs = append(specs, parse(d).(*spec))
	}
	return specs, doc.Err()
}

func TestDevicesShareAProfileUnlessASettingChangesIt(t *testing.T) {
	reads := func(stream string) func(*spec) string {
		return func(s *spec) string { return strings.Join(scan(s, stream, 1, false), " ") }
	}
	asks := func(s *spec) string { return string(s.queries[0].request) }
	writes := func(s *spec) string {
		data, err := s.commands["v"].Render(message.TextValue("a#b"))
		if err != nil {
			return "refused"
		}
		return string(data)
	}
	const text = "v: {writable: true, as: text, allow: '.*', command: '{value}'}"
	for _, c := range []struct {
		points, first, other string
		do                   func(*spec) string
		want, otherWants     string
	}{
		{"v: {field: 2}", "split: ','", "split: ';'", reads("1,2,3;4\n"), "v=2", "v=4"},
		{"v: {field: 1}", "split: ';'", "split: ';', decimal_comma: true", reads("1,5\n"), "reject", "v=1.5"},
		{"v: {}", "timeout: 1s", "format: json", reads(`{"v": 7}` + "\n"), "reject", "v=7"},
		{"", `match: '(?P<a>\d)'`, `match: '(?P<b>\d)'`, reads("7\n"), "a=7", "b=7"},
		{"v: {type: uint8}", "frame: {start: A, length: 3}", "frame: {start: AB, length: 3}", reads("ABC"), "v=66", "v=67"},
		{"v: {}", "request: A", "request: B", asks, "A", "B"},
		{"v: {request: 'A{checksum}'}", "frame: {end: ';', checksum: {type: xor8, hex: true}}",
			"frame: {end: ';', checksum: {type: lrc8, hex: true}}", asks, "A41", "ABF"},
		{text, "frame: {end: ';'}", "frame: {end: '#'}", writes, "a#b", "refused"},
	} {
		specs, err := onOneProfile(c.points, c.first, c.other, c.first+", baud: 1200")
		if err != nil {
			t.Errorf("%s: %v", c.other, err)
			continue
		}
		if specs[0].profile != specs[2].profile {
			t.Errorf("%s: the points are in memory twice", c.first)
		}
		for i, want := range []string{c.want, c.otherWants, c.want} {
			if got := c.do(specs[i]); got != want {
				t.Errorf("%s beside %s: device %d gives %q, want %q", c.other, c.first, i, got, want)
			}
		}
	}
}

func TestEachDeviceOfAProfileIsChecked(t *testing.T) {
	_, err := onOneProfile("v: {at: 0, type: uint16}", "frame: {length: 2, silence: 1s}", "frame: {length: 2}", "frame: {length: 1}")
	for _, want := range []string{"test.yaml:4:26: a length alone", "ends at byte 2, and a frame has 1"} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
