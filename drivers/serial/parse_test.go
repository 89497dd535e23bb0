package serial

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/drivers/checksum"
	"tidegate/drivers/drivertest"
	"tidegate/drivers/payload"
	"tidegate/drivers/serial/frame"
	"tidegate/internal/message"
)

func parseSpec(t testing.TB, settings, points string) *spec {
	t.Helper()
	return drivertest.Parse(t, Driver, fmt.Sprintf("{serial: {port: /dev/x, %s}, points: {%s}}", settings, points)).(*spec)
}

// scan returns the readings in a stream that is fed in pieces of the given size, with "reject" for each reject.
func scan(s *spec, stream string, piece int, midStream bool) []string {
	return scanWith(drivers.Sources{}, s, stream, piece, midStream)
}

func scanWith(sources drivers.Sources, s *spec, stream string, piece int, midStream bool) (results []string) {
	feed := drivers.NewFeed("d", message.Normal, nil, slog.New(slog.DiscardHandler))
	p := s.newParser(func(error) { results = append(results, "reject") }, sources)
	scanner := frame.NewScanner(s.framing, midStream, func(f frame.Frame, err error) {
		var row payload.Row
		if err == nil {
			err = p.read(f, nil, &row)
		}
		if err != nil {
			results = append(results, "reject")
		} else if len(row.Names) > 0 {
			results = append(results, drivertest.Text(s.message(feed, row)))
		}
	})
	for data := range slices.Chunk([]byte(stream), piece) {
		scanner.Feed(data)
	}
	scanner.Idle()
	return results
}

func readings(results []string) []string {
	return slices.DeleteFunc(results, func(r string) bool { return r == "reject" })
}

func sealed(name, data string) string {
	a, _ := checksum.Named(name)
	return string(a.Append([]byte(data), []byte(data)))
}

func nmea(body string) string {
	return fmt.Sprintf("$%s*%02X\r\n", body, sealed("xor8", body)[len(body)])
}

func telegram(lines ...string) string {
	crc, _ := checksum.Named("crc16-arc")
	text := "/XMX5LGBBFG10\r\n\r\n" + strings.Join(lines, "\r\n") + "\r\n!"
	return fmt.Sprintf("%s%04X\r\n", text, crc.Sum([]byte(text)))
}

func block(fields ...string) string {
	return sealed("lrc8", "\r\n"+strings.Join(fields, "\r\n")+"\r\nChecksum\t")
}

// blockEndingIn has the given checksum byte.
func blockEndingIn(sum byte) (text, reading string) {
	for i := 0; ; i++ {
		serial := strings.Repeat("A", i/26) + string(rune('A'+i%26)) + strings.Repeat("0", i%7)
		if b := block("SER#\t" + serial[:min(len(serial), 400)]); b[len(b)-1] == sum {
			return b, fmt.Sprintf("serial_number=%q", serial)
		}
	}
}

func dust(pm int) string {
	return sealed("sum16",
		"BM\x00\x1c"+strings.Repeat("\x00", 8)+string([]byte{byte(pm >> 8), byte(pm)})+strings.Repeat("\x01", 16))
}

const (
	dustFrame = "frame: {start: [0x42, 0x4D], length_field: {at: 2, type: uint16, plus: 4}, checksum: {type: sum16}}"
	oldMeter  = "/KFM5KAIFA\r\n\r\n1-0:1.8.1(00123.456*kWh)\r\n0-1:24.1.0(3)\r\n" +
		"0-1:24.3.0(240131180000)(00)(60)(1)(0-1:24.2.1)(m3)\r\n(00042.125)\r\n!\r\n"
	oldReading = `energy_import_t1=123.456 gas=42.125 gas_time="2024-01-31T18:00:00"`
)

func TestFramesBecomeReadings(t *testing.T) {
	colon, colonReading := blockEndingIn(':')
	cr, crReading := blockEndingIn('\r')
	solar := block("PID\t0xA053", "V\t13250", "I\t-1500", "LOAD\tON", "H19\t1234", "OR\t0x00000004", "SOC\t---", "NEW\t7")
	solarReading := `product_id="0xA053" voltage=13.25 current=-1.5 load=true yield_total=12.34 ` +
		`off_reason=4 state_of_charge=! NEW=7`
	for name, c := range map[string]struct {
		settings, points, stream string
		want                     []string
	}{
		"any line end": {
			points: "n: {}",
			stream: "1\r2\n3\r\n\r\n-4.50\n",
			want:   []string{"n=1", "n=2", "n=3", "n=-4.5"},
		},
		"text between offsets": {
			points: "a: {at: 1, to: -2, as: number}, b: {at: 0, to: 9, as: hex}",
			stream: "T21.5\xc3\xa9\nT1\n",
			want:   []string{`a=21.5 b="5432312e35c3a9"`, `a=! b="5431"`},
		},
		"a line with no end": {
			points: "n: {}",
			stream: "1\n23.",
			want:   []string{"n=1", "reject"},
		},
		"an overlong line": {
			settings: "frame: {max: 8}",
			points:   "n: {}",
			stream:   "1\n" + strings.Repeat("7", 30) + "\n2\n",
			want:     []string{"n=1", "reject", "n=2"},
		},
		"an end of two bytes": {
			settings: `frame: {end: '\r\n'}`,
			points:   "n: {as: text}",
			stream:   "a\nb\r\nc\r\n",
			want:     []string{`n="a\nb"`, `n="c"`},
		},
		"a frame cut short": {
			settings: "frame: {start: 2, end: 3}",
			points:   "n: {}",
			stream:   "\x021\x03\x0299\x022\x03junk\x023\x03",
			want:     []string{"n=1", "reject", "n=2", "reject", "n=3"},
		},
		"one mark for both": {
			settings: `frame: {start: "~", end: "~"}`,
			points:   "n: {}",
			stream:   "~1~2~~3~",
			want:     []string{"n=1", "n=2", "n=3"},
		},
		"a checksum like the end": {
			settings: "frame: {start: 2, end: 3, checksum: {type: xor8, from: 1}}",
			points:   "n: {}",
			stream:   "\x0212\x03\x03\x0255\x01\x03\x0277\x00\x03",
			want:     []string{"n=12", "reject", "n=77"},
		},
		"a checksum after the end": {
			settings: "frame: {start: 2, end: 3, checksum: {type: xor8, from: 1, after_end: true}}",
			points:   "n: {}",
			stream:   "\x0212\x03\x00\x0213\x03\x00",
			want:     []string{"n=12", "reject"},
		},
		"a checksum in hex": {
			settings: `frame: {checksum: {type: sum8, hex: true, skip: 1}}`,
			points:   "n: {}",
			stream:   "99*72\n98*72\n55*6a\n",
			want:     []string{"n=99", "reject", "n=55"},
		},
		"a false start with a long size": {
			settings: dustFrame,
			points:   "pm: {at: 12}",
			stream:   "BM\x01\x00" + dust(35) + dust(0x424D),
			want:     []string{"reject", "pm=35", "pm=16973"},
		},
		"a length and a checksum alone": {
			settings: "frame: {length: 4, checksum: {type: crc16-modbus}}",
			points:   "n: {at: 0}",
			stream:   "\x09" + sealed("crc16-modbus", "\x01\x02"),
			want:     []string{"reject", "n=258"},
		},
		"silence": {
			settings: "frame: {silence: 20ms}",
			points:   "n: {as: hex}",
			stream:   "\x00\n\xff",
			want:     []string{`n="000aff"`},
		},
		"kinds of binary frame": {
			settings: "frame: {start: 0xAA, length: 3}",
			points:   "a: {prefix: [0xAA, 1], at: 2, type: int8}, b: {prefix: [0xAA, 2], at: 2, type: uint8, bit: 7}",
			stream:   "\xaa\x01\xff\xaa\x02\x80",
			want:     []string{"a=-1", "b=true"},
		},
		"named groups": {
			settings: `match: 'T=(?P<t>\S+)( H=(?P<h>\S+))?', ignore: '^#'`,
			points:   "t: {scale: 0.1}",
			stream:   "# v1\nT=215 H=40\nT=x H=41\nT=1\nboot\n",
			want:     []string{"t=21.5 h=40", "t=! h=41", "t=0.1", "reject"},
		},
		"a scale": {
			points: "w: {field: 3, unit: kg, bad: '^OL'}, stable: {field: 1, equals: ST}",
			stream: "ST,GS,+  12.50kg\r\nUS,GS,-   0.20 kg\r\nOL,GS,+9999.99kg\r\nST,GS,+  12.50lb\r\n",
			want:   []string{"w=12.5 stable=true", "w=-0.2 stable=false", "w=! stable=false", "w=! stable=true"},
		},
		"decimal commas": {
			settings: `split: ";", decimal_comma: true`,
			points:   "a: {field: 1}, b: {field: -1}",
			stream:   "1,5;x;1.000\n",
			want:     []string{"a=1.5 b=!"},
		},
		"rounding": {
			points: "n: {divide: 3, round: 1, valid: {max: 5}, no_value: [0]}",
			stream: "10\n16\n0.0\n",
			want:   []string{"n=3.3", "n=!", "n=!"},
		},
		"names": {
			points: "n: {enum: {1: eco, 15: boost}}",
			stream: "1.0\n1.5\n7\n",
			want:   []string{`n="eco"`, `n="1.5"`, `n="7"`},
		},
		"a stray comma": {
			points: "n: {}",
			stream: "21,5\n",
			want:   []string{"reject"},
		},
		"fixed columns": {
			settings: "frame: {start: 2, end: 3}",
			points:   "a: {at: 1, length: 2, as: base16}, b: {at: 3, as: text}",
			stream:   "\x021Fok\x03",
			want:     []string{`a=31 b="ok"`},
		},
		"any JSON": {
			settings: "format: json",
			stream:   `{"b":{"c":null},"a":18446744073709551615,"l":[1]}` + "\n[1]\n{\"a\":\n",
			want:     []string{"a=18446744073709551615 b.c=! l=[1]", "reject", "reject"},
		},
		"JSON by path": {
			settings: "format: json",
			points:   `on: {}, v: {json: "p[1].v", scale: 2}`,
			stream:   `{"on":true,"p":[{},{"v":"1.5"}]}` + "\n",
			want:     []string{"on=true v=3"},
		},
		"a fix": {
			settings: "format: nmea",
			stream:   nmea("GNRMC,081530.50,A,3351.5100,S,15112.9000,E,10.0,84.4,290224,,,D"),
			want: []string{
				`fix=true latitude=-33.8585 longitude=151.215 speed=18.52 course=84.4 time="2024-02-29T08:15:30.5Z"`,
			},
		},
		"a height": {
			settings: "format: nmea",
			stream:   nmea("GPGGA,081530,0000.0600,N,00030.0000,W,1,08,0.9,-5.4,M,46.9,M,,"),
			want:     []string{"fix=true latitude=0.001 longitude=-0.5 satellites=8 hdop=0.9 altitude=-5.4"},
		},
		"a void position": {
			settings: "format: nmea",
			stream:   nmea("GPRMC,000012,V,0000.0000,N,00000.0000,E,0.0,0.0,060180,,,N"),
			want:     []string{"fix=false latitude=! longitude=! speed=! course=! time=!"},
		},
		"dead reckoning": {
			settings: "format: nmea",
			points:   "lat: {from: latitude}",
			stream:   nmea("GPGGA,081530,4807.038,N,01131.000,E,6,00,,,M,,M,,") + nmea("GPGSV,1,1,00"),
			want:     []string{"lat=!"},
		},
		"bad sentences": {
			settings: "format: nmea",
			stream: "$GPHDT,1.0,T*00\r\n$GPHDT,2.0,T\r\n" +
				nmea("GPGLL,4861.0,N,01131.0,E,081530,A") + "$GPRMC,08" + nmea("HEHDT,3.0,T"),
			want: []string{"reject", "reject", "reject", "reject", "heading=3"},
		},
		"wind": {
			settings: "format: nmea",
			stream:   nmea("WIMWV,270,T,36,K,A") + nmea("WIMWV,0,R,0,N,V"),
			want:     []string{"true_wind_angle=270 true_wind_speed=10", "wind_angle=! wind_speed=!"},
		},
		"a telegram": {
			settings: "format: dsmr",
			stream: telegram("1-3:0.2.8(50)", "0-0:96.1.1(4142)",
				"1-0:1.8.0(001234567*Wh)", "1-0:32.7.0(230.1*V)", "1-0:14.7.0(49.98*Hz)", "1-0:1.7.0(1*A)",
				"0-2:24.1.0(007)",
				"0-2:24.2.1(240131180000W)(00012.500*m3)", "0-1:24.1.0(003)", "0-1:24.2.1(632525252525W)(00000.000)"),
			want: []string{
				`reject`,
				`version=50 meter_id="AB" energy_import=1234.567 voltage_l1=230.1 1-0:14.7.0=49.98 ` +
					`power_import=! gas=! gas_time=! water=12.5 water_time="2024-01-31T18:00:00"`,
			},
		},
		"a changed telegram": {
			settings: "format: dsmr",
			stream:   strings.Replace(telegram("1-0:32.7.0(230.1*V)"), "230", "231", 1),
			want:     []string{"reject"},
		},
		"a lost CRC": {
			settings: "format: dsmr",
			stream:   "/X\r\n\r\n1-3:0.2.8(42)\r\n!\r\n",
			want:     []string{"reject"},
		},
		"an old telegram": {
			settings: "format: dsmr",
			stream:   oldMeter[:30] + oldMeter + strings.Replace(oldMeter, "123.4", "1#3.4", 1),
			want:     []string{"reject", oldReading, "reject"},
		},
		"spliced telegrams": {
			settings: "format: dsmr",
			stream:   oldMeter[:40] + oldMeter[14:],
			want:     []string{"reject"},
		},
		"a block": {
			settings: "format: vedirect",
			stream:   solar,
			want:     []string{solarReading},
		},
		"HEX messages": {
			settings: "format: vedirect",
			stream:   ":A0102000543\n" + solar[:1] + ":154\n" + solar[1:20] + ":51641F9\n" + solar[20:] + ":154\n",
			want:     []string{solarReading},
		},
		"awkward checksums": {
			settings: "format: vedirect",
			stream:   colon + cr + ":154\n" + colon,
			want:     []string{colonReading, crReading, colonReading},
		},
		"damaged blocks": {
			settings: "format: vedirect",
			stream:   strings.Replace(solar, "13250", "13251", 1) + solar[:30] + solar[:len(solar)-1] + solar,
			want:     []string{"reject", "reject", "reject", solarReading},
		},
	} {
		s := parseSpec(t, c.settings, c.points)
		for _, piece := range []int{1, 7, len(c.stream)} {
			if got := scan(s, c.stream, piece, false); !slices.Equal(got, c.want) {
				t.Errorf("%s, in pieces of %d:\n got %q\nwant %q", name, piece, got, c.want)
			}
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	entry := func(settings, points string) string {
		return fmt.Sprintf("{serial: {port: /dev/x, %s}, points: {%s}}", settings, points)
	}
	drivertest.Refuses(t, Driver, map[string]string{
		entry("", ""): "needs `points`",
		"{serial: {port: ttyUSB0, format: nmea}}":                "full path",
		entry("frame: {length: 4}", "n: {at: 0}"):                "a length alone",
		entry("frame: {start: 0x424D}", "n: {}"):                 "not a byte",
		entry("frame: {start: 1, length: 4}", "n: {at: 3}"):      "ends at byte 5",
		entry("format: nmea", "lat: {from: latitde}"):            "did you mean `latitude`",
		entry("format: nmea, frame: {end: x}", ""):               "its own framing",
		entry("", "n: {field: 1, type: float32}"):                "for text use `as`",
		entry("", "n: {field: 1, bit_list: [0, 1]}"):             "for a binary field",
		entry("", "n: {match: '('}"):                             "missing closing",
		entry("", "n: {writable: true}"):                         "needs a `command`",
		entry("", "n: {writable: true, command: '{val}'}"):       "did you mean `value`",
		entry("", "n: {writable: true, command: '{value:%d}'}"):  "not a layout",
		entry("", "n: {writable: true, command: A, answer: {}}"): "`answer` needs a `reply`",
		entry("", "n: {at: 4, to: 2, as: text}"):                 "a smaller `at`",
		entry("request: 'R{checksum}'", "n: {}"):                 "needs a `checksum`",
		entry("", "a: {request: A}, b: {}"):                      "others do not",
	})
}
