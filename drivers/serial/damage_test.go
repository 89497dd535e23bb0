package serial

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/drivers/serial/frame"
	"tidegate/internal/conf"
)

// sensor is a kind of parser, with its n-th frame.
type sensor struct {
	name, settings, points string
	guarded                bool // a checksum protects all of each frame
	frame                  func(n int) string
}

var sensors = []sensor{
	{
		name:   "fields",
		points: "a: {field: 1}, b: {field: 2, scale: 0.1}, c: {field: 3}",
		frame:  func(n int) string { return fmt.Sprintf("%d,%d,-%d.5\r\n", 1000+n, n*7, n) },
	},
	{
		name:     "match",
		settings: `match: '^T=(?P<t>\S+) RH=(?P<h>\S+)$'`,
		frame:    func(n int) string { return fmt.Sprintf("T=%d.5 RH=%d\n", n, n%100) },
	},
	{
		name:     "json",
		settings: "format: json",
		frame:    func(n int) string { return fmt.Sprintf(`{"t":%d.5,"air":{"rh":%d,"ok":true}}`+"\n", n, n%100) },
	},
	{
		name:     "marks",
		settings: "frame: {start: 2, end: 3, checksum: {type: crc16-xmodem}}",
		points:   "n: {}",
		guarded:  true,
		frame:    func(n int) string { return sealed("crc16-xmodem", fmt.Sprintf("\x02%08d", n)) + "\x03" },
	},
	{
		name:     "binary",
		settings: dustFrame,
		points:   "pm: {at: 12}, count: {at: 16}",
		guarded:  true,
		frame:    dust,
	},
	{
		name:     "nmea",
		settings: "format: nmea",
		guarded:  true,
		frame: func(n int) string {
			return nmea(fmt.Sprintf("GNRMC,081530.00,A,4807.%05d,N,01131.00042,E,0.%03d,84.4,290224,,,A,V", n, n%1000))
		},
	},
	{
		name:     "dsmr",
		settings: "format: dsmr",
		guarded:  true,
		frame: func(n int) string {
			lines := []string{"0-1:24.1.0(003)", "0-1:24.2.1(240131180000W)(00012.500*m3)"}
			for _, o := range obis[:20] {
				lines = append(lines, fmt.Sprintf("%s(%06d.125*%s)", o.code, n, o.unit))
			}
			return telegram(lines...)
		},
	},
	{
		name:     "iec62056-21",
		settings: "format: iec62056-21",
		frame: func(n int) string {
			return readout("0.0.0(00123456)", fmt.Sprintf("1.8.0(%06d.5*kWh)", n),
				"2.8.0(000012.0*kWh)", "1.6.0(04.37*kW)(2612010715)")
		},
	},
	{
		name:     "linky",
		settings: "format: linky",
		frame: func(n int) string {
			return tic(standardGroup("DATE\tH261201101507\t"),
				standardGroup(fmt.Sprintf("EAST\t%09d", n)), standardGroup("SINSTS\t00420"))
		},
	},
	{
		name:     "vedirect",
		settings: "format: vedirect",
		guarded:  true,
		frame: func(n int) string {
			return block("PID\t0xA053", "FW\t159", fmt.Sprint("V\t", 12000+n), "I\t620",
				"VPV\t33580", "PPV\t8", "CS\t3", "ERR\t0", "LOAD\tON", "H19\t8272", "HSDS\t27")
		},
	},
}

// stream returns frames, and the reading of each.
func (k sensor) stream(t testing.TB, s *spec, n int) (frames, want []string) {
	for i := range n {
		got := scan(s, k.frame(i), 4096, false)
		if len(got) != 1 || got[0] == "reject" {
			t.Fatalf("%s: frame %d gave %q", k.name, i, got)
		}
		frames = append(frames, k.frame(i))
		want = append(want, got[0])
	}
	return frames, want
}

func TestJoiningAnywhereGivesOnlyWholeFrames(t *testing.T) {
	for _, k := range sensors {
		s := parseSpec(t, k.settings, k.points)
		frames, want := k.stream(t, s, 4)
		for offset := 1; offset < len(frames[0]); offset++ {
			if got := readings(scan(s, strings.Join(frames, "")[offset:], 64, true)); !slices.Equal(got, want[1:]) {
				t.Fatalf("%s from byte %d: got %q, want %q", k.name, offset, got, want[1:])
			}
		}
	}
}

func TestDamageCostsOnlyTheFramesThatItTouches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, k := range sensors {
		if !k.guarded {
			continue
		}
		s := parseSpec(t, k.settings, k.points)
		frames, all := k.stream(t, s, 300)
		var want []string
		for i, f := range frames {
			noise := make([]byte, random.IntN(12))
			for j := range noise {
				noise[j] = byte(random.Uint32())
			}
			at := 1 + random.IntN(len(f)-5)
			switch random.IntN(5) {
			case 0:
				frames[i] = f[:at]
			case 1:
				frames[i] = f[:at] + string([]byte{f[at] ^ 1<<random.IntN(4)}) + f[at+1:]
			case 2:
				frames[i] = string(noise) + f
				fallthrough
			default:
				want = append(want, all[i])
			}
		}
		got := readings(scan(s, strings.Join(frames, ""), 1+random.IntN(100), true))
		for i := range max(len(got), len(want)) {
			if i >= min(len(got), len(want)) || got[i] != want[i] {
				t.Fatalf("%s: %d readings for %d intact frames; they differ from %q and %q",
					k.name, len(got), len(want), got[i:min(i+1, len(got))], want[i:min(i+1, len(want))])
			}
		}
	}
}

// fuzz checks that any bytes give the same readings however they are split, and leave the parser able to go on.
func fuzz(f *testing.F, name string) {
	k := sensors[slices.IndexFunc(sensors, func(k sensor) bool { return k.name == name })]
	s := parseSpec(f, k.settings, k.points)
	frames, want := k.stream(f, s, 3)
	f.Add(frames[0]+frames[1][:len(frames[1])/2]+frames[1], uint8(0))
	f.Add(oldMeter+":154\n"+nmea("GPGGA,1,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,")+nmea("WIMWV,270,T,36,K,A"), uint8(3))
	f.Fuzz(func(t *testing.T, data string, piece uint8) {
		data += strings.Join(frames, "")
		whole := readings(scan(s, data, len(data), false))
		pieces := readings(scan(s, data, 1+int(piece), false))
		if !slices.Equal(whole, pieces) {
			t.Fatalf("whole it gave %q, and in pieces %q", whole, pieces)
		}
		if len(whole) == 0 || whole[len(whole)-1] != want[2] {
			t.Fatalf("the good frames at the end gave %q", whole)
		}
	})
}

func FuzzFields(f *testing.F)   { fuzz(f, "fields") }
func FuzzMatch(f *testing.F)    { fuzz(f, "match") }
func FuzzJSON(f *testing.F)     { fuzz(f, "json") }
func FuzzMarks(f *testing.F)    { fuzz(f, "marks") }
func FuzzBinary(f *testing.F)   { fuzz(f, "binary") }
func FuzzNMEA(f *testing.F)     { fuzz(f, "nmea") }
func FuzzDSMR(f *testing.F)     { fuzz(f, "dsmr") }
func FuzzIEC62056(f *testing.F) { fuzz(f, "iec62056-21") }
func FuzzLinky(f *testing.F)    { fuzz(f, "linky") }
func FuzzVEDirect(f *testing.F) { fuzz(f, "vedirect") }

// FuzzSealed gets past the checksums, which random bytes rarely do.
func FuzzSealed(f *testing.F) {
	var specs []*spec
	for _, format := range []string{"nmea", "dsmr", "vedirect", "iec62056-21", "linky", "linky"} {
		specs = append(specs, parseSpec(f, "format: "+format, ""))
	}
	f.Add("1.6.0*255(04.37*kW)(26-12-01 07:15)F.F(00)")
	f.Add("SMAXSN\tE260701071500\t04375")
	for _, seed := range []string{
		"GNRMC,081530.50,A,3351.5100,S,15112.9000,E,10.0,84.4,290224,,,D",
		"WIMWV,270,T,36,K,A",
		oldMeter[14 : len(oldMeter)-5],
		"V\t1\r\nOR\t0x1",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		streams := []string{
			nmea(body),
			telegram(body),
			block(body),
			readout(body),
			tic(standardGroup(body)),
			tic(historicGroup(body)),
		}
		for i, stream := range streams {
			frame.NewScanner(specs[i].framing, false, func(f frame.Frame, err error) {
				var row payload.Row
				if err != nil || specs[i].newParser(func(error) {}, drivers.Sources{}).read(f, nil, &row) != nil {
					return
				}
				names := slices.Compact(slices.Sorted(slices.Values(row.Names)))
				if len(names) != len(row.Names) || slices.ContainsFunc(names, func(n string) bool { return !conf.ValidName(n) }) {
					t.Fatalf("%q gave the names %q", stream, row.Names)
				}
				if latitude := row.Get("latitude").Float(); i == 0 && max(latitude, -latitude) > 90 {
					t.Fatalf("%q gave the latitude %v", stream, latitude)
				}
			}).Feed([]byte(stream))
		}
	})
}
