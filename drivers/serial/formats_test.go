package serial

import (
	"os"
	"slices"
	"strings"
	"testing"

	"tidegate/drivers/drivertest"
)

// readout is an IEC 62056-21 telegram with a check byte.
func readout(lines ...string) string {
	return "/LGZ5ZMD120\r\n\x02" + sealed("xor8", strings.Join(lines, "\r\n")+"\r\n!\r\n\x03")
}

// pushed is one without.
func pushed(lines ...string) string {
	return "/ESY5Q3D V3.04\r\n\r\n" + strings.Join(lines, "\r\n") + "\r\n!\r\n"
}

func tic(groups ...string) string {
	return "\x02\n" + strings.Join(groups, "\r\n") + "\r\x03"
}

func standardGroup(content string) string { return sealed("linky", content+"\t") }

func historicGroup(content string) string {
	return content + " " + sealed("linky", content)[len(content):]
}

func capture(t *testing.T, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

type formatCase struct {
	name, points, stream string
	want                 []string // as scan gives them
}

func checkFormat(t *testing.T, settings string, cases []formatCase) {
	t.Helper()
	for _, c := range cases {
		s := parseSpec(t, settings, c.points)
		for _, piece := range []int{1, len(c.stream)} {
			if got := scan(s, c.stream, piece, false); !slices.Equal(got, c.want) {
				t.Errorf("%s, in pieces of %d:\n got %q\nwant %q", c.name, piece, got, c.want)
			}
		}
	}
}

// twoMeters is a telegram with two water meters, which last reported at these times.
func twoMeters(first, second string) string {
	return telegram("0-1:24.1.0(007)", "0-1:24.2.1("+first+"W)(00001.000*m3)",
		"0-2:24.1.0(007)", "0-2:24.2.1("+second+"W)(00002.000*m3)")
}

func TestASecondSubmeterDoesNotTakeTheNameAfterARestart(t *testing.T) {
	sources := drivertest.Host(t).Sources("d")
	s := parseSpec(t, "format: dsmr", "water: {}")
	scanWith(sources, s, twoMeters("261201100000", "261201100100")+twoMeters("261201110000", "261201100100"), 1, false)
	if got := scanWith(sources, s, twoMeters("261201110000", "261201200000"), 1, false); !slices.Equal(got, []string{"water=1"}) {
		t.Errorf("got %q", got)
	}
}

func TestASubmetersNameGoesToTheLiveMeter(t *testing.T) {
	const all = "gas: {}, gas1: {}, gas2: {}"
	checkFormat(t, "format: dsmr", []formatCase{
		{
			name:   "an empty slot",
			points: all,
			stream: capture(t, "dsmr-empty-slot.txt"),
			want:   []string{"gas=512.345 gas2=512.345"},
		},
		{
			name:   "a replaced meter",
			points: all,
			stream: capture(t, "dsmr-replaced-meter.txt"),
			want:   []string{"gas=512.345 gas1=2.5 gas2=512.345"},
		},
		{
			name:   "by its code",
			points: `old: {from: "0-1:24.2.1"}, new: {from: "0-2:24.2.1"}`,
			stream: capture(t, "dsmr-empty-slot.txt"),
			want:   []string{"old=! new=512.345"},
		},
		{
			name:   "only an empty slot",
			points: "gas: {}",
			stream: telegram("0-1:24.1.0(003)", "0-1:24.2.1(700101010000W)(00000000)"),
			want:   []string{"gas=!"},
		},
		{
			name:   "only a silent meter",
			points: "gas: {}",
			stream: telegram("0-0:1.0.0(261201101507W)", "0-1:24.1.0(003)", "0-1:24.2.1(190304120000W)(00002.500*m3)"),
			want:   []string{"gas=!"},
		},
		{
			name:   "replaced today",
			points: "water: {}",
			stream: twoMeters("261201100000", "261201110000") + twoMeters("261201100000", "261201140000"),
			want:   []string{"water=1", "water=2"},
		},
		{
			name:   "two that report, until one falls silent",
			points: "water: {}",
			stream: twoMeters("261201100000", "261201100100") + twoMeters("261201110000", "261201100100") +
				twoMeters("261201110000", "261201200000"),
			want: []string{"water=1", "water=1", "water=1"},
		},
	})
}

func TestEveryMeasurementOfATelegramIsSent(t *testing.T) {
	const log = "1-0:99.97.0(1)(0-0:96.7.19)(190326095015W)(0000002014*s)"
	checkFormat(t, "format: dsmr", []formatCase{
		{
			name:   "a peak and a power factor",
			stream: capture(t, "dsmr-peak.txt"),
			want: []string{
				`version_be=50217 time="2026-12-01T10:15:07" energy_import_t1=4100.25 1-0:1.4.0=1.125 ` +
					`1-0:1.6.0=4.375 1-0:1.6.0_time="2026-12-01T07:15:00" 1-0:13.7.0=0.962`,
			},
		},
		{
			name:   "declared by their codes",
			points: `peak: {from: "1-0:1.6.0"}, pf: {from: "1-0:13.7.0"}, t1: {from: "1-0:1.8.1"}`,
			stream: capture(t, "dsmr-peak.txt"),
			want:   []string{"peak=4.375 pf=0.962 t1=4100.25"},
		},
		{
			name:   "logs and ids",
			stream: telegram(log, "0-0:96.1.0(0042)", "1-0:32.7.0(230*V)"),
			want:   []string{"voltage_l1=230"},
		},
		{
			name:   "logs and ids, declared",
			points: `log: {from: "1-0:99.97.0"}, id: {from: "0-0:96.1.0"}`,
			stream: telegram(log, "0-0:96.1.0(0042)"),
			want:   []string{`log="1 0-0:96.7.19 190326095015W 0000002014*s" id="0042"`},
		},
		{
			name:   "a line that makes no sense",
			stream: telegram("1-0:52.7.0(231*V", "1-0:32.7.0(230*V)"),
			want:   []string{"reject", "voltage_l1=230"},
		},
	})
}

func TestTheValidityOfAFixCarriesAcrossSentences(t *testing.T) {
	gga := func(at, quality string) string {
		return nmea("GPGGA," + at + ",5000.0000,N,00800.0000,E," + quality + ",10,2.0,100.0,M,47.0,M,,")
	}
	void := nmea("GPRMC,100000,V,5000.0000,N,00800.0000,E,20.0,90.0,020127,,")
	track := nmea("GPVTG,90.0,T,88.0,M,20.0,N,37.0,K")
	gsa := func(dimensions string) string { return nmea("GNGSA,A," + dimensions + ",,,,,,,,,,,,,2.0,2.0,1.0") }
	const points = "fix: {}, speed: {}, altitude: {}"
	checkFormat(t, "format: nmea", []formatCase{
		{
			name:   "a simulated fix",
			points: "speed: {}",
			stream: capture(t, "nmea-no-fix.txt"),
			want:   slices.Repeat([]string{"speed=!"}, 6),
		},
		{
			name:   "lost and found",
			points: points,
			stream: gga("1", "1") + track + gga("2", "0") + track + gga("3", "1") + track,
			want: []string{
				"fix=true altitude=100",
				"speed=37.04",
				"fix=false speed=! altitude=!",
				"speed=!",
				"fix=true altitude=100",
				"speed=37.04",
			},
		},
		{
			name:   "denied first",
			points: points,
			stream: void + gga("100000", "1"),
			want:   []string{"fix=false speed=!", "fix=false altitude=!"},
		},
		{
			name:   "denied afterwards",
			points: points,
			stream: gga("100000", "1") + void,
			want:   []string{"fix=true altitude=100", "fix=false speed=! altitude=!"},
		},
		{
			name:   "joined at the track",
			points: points,
			stream: track + void,
			want:   []string{"fix=false speed=!"},
		},
		{
			name:   "nothing but tracks",
			points: points,
			stream: track + track + nmea("GPVTG,90.0,88.0,10.0,18.5"),
			want:   []string{"speed=37.04", "speed=18.52"},
		},
		{
			name:   "two dimensions",
			points: "altitude: {}",
			stream: gsa("2") + gga("1", "1") + gsa("3") + gsa("2") + gga("2", "1"),
			want:   []string{"altitude=!", "altitude=100"},
		},
		{
			name:   "an altitude in feet",
			points: "altitude: {}",
			stream: nmea("GPGGA,1,5000.0000,N,00800.0000,E,1,10,2.0,100.0,F,47.0,F,,"),
			want:   []string{"altitude=30.48"},
		},
		{
			name:   "a depth in feet",
			stream: nmea("SDDBT,10.0,f,,M,,F"),
			want:   []string{"depth=3.048"},
		},
	})
}

func TestAMeterThatCountsInMegawattHours(t *testing.T) {
	checkFormat(t, "format: dsmr", []formatCase{
		{
			name:   "many decimals",
			stream: telegram("1-0:1.8.0(012.5001*MWh)"),
			want:   []string{"energy_import=12500.1"},
		},
		{
			name:   "few decimals",
			stream: telegram("1-0:1.8.0(012.5*MWh)"),
			want:   []string{"energy_import=12500"},
		},
		{
			name:   "milli is not mega",
			stream: telegram("1-0:1.8.0(012.5*mWh)"),
			want:   []string{"reject", "energy_import=!"},
		},
	})
}

func TestLinky(t *testing.T) {
	checkFormat(t, "format: linky", []formatCase{
		{
			name:   "a damaged group",
			stream: capture(t, "linky.bin"),
			want:   []string{"EAST=2500100 SINSTS=420", "reject", "EAST=2500101"},
		},
		{
			// The check of the last group is a space.
			name:   "historic",
			stream: tic(historicGroup("ADCO 012345678901"), "OPTARIF HC.. <", "ISOUSC 45 ?", "MOTDETAT 000000 B", "PTEC HP..  "),
			want:   []string{`ADCO="012345678901" OPTARIF="HC.." ISOUSC=45 MOTDETAT="000000" PTEC="HP.."`},
		},
		{
			name: "standard",
			stream: tic(standardGroup("DATE\tH261201101507\t"), standardGroup("NGTF\t   H PLEINE/CREUSE "),
				standardGroup("SMAXSN\tE260701071500\t04375")),
			want: []string{
				`DATE="2026-12-01T10:15:07+01:00" NGTF="H PLEINE/CREUSE" SMAXSN=4375 SMAXSN_time="2026-07-01T07:15:00+02:00"`,
			},
		},
		{
			name:   "with a meter's own checks",
			stream: tic("URMS1\t235\tD", "PCOUP\t09\t\"", "NJOURF+1\t00\tB", "CCASN-1\tE200426173000\t02662\t_"),
			want:   []string{`URMS1=235 PCOUP=9 NJOURF+1=0 CCASN-1=2662 CCASN-1_time="2020-04-26T17:30:00+02:00"`},
		},
		{
			name:   "a clock in doubt",
			stream: tic(standardGroup("DATE\th261201101507\t")),
			want:   []string{"DATE=!"},
		},
		{
			name:   "damage that the check misses",
			stream: tic(strings.Replace(standardGroup("EAST\t000000123"), "1", "q", 1)),
			want:   []string{"reject"},
		},
		{
			name:   "an interrupted frame",
			points: "PAPP: {}",
			stream: "\x02\nPAPP 004\x04" + tic(historicGroup("PAPP 00420")),
			want:   []string{"reject", "PAPP=420"},
		},
	})
	checkFormat(t, `frame: {start: "\n", end: "\r", checksum: {type: linky, from: 1}}`, []formatCase{
		{
			name:   "as a checksum",
			points: `va: {match: 'SINSTS\t(\d+)'}`,
			stream: "\nSINSTS\t00420\tL\r\nSINSTS\t08420\tL\r",
			want:   []string{"va=420", "reject"},
		},
	})
}

func TestIEC62056Telegrams(t *testing.T) {
	household := pushed("1-0:0.0.0*255(0012345)", "1-0:1.8.0*255(00004100.2500001*kWh)", "1-0:1.7.0*255(000747.85*W)",
		"1-0:16.7.0*255(-000012.50*W)", "1-0:96.5.5*255(80)")
	const householdReading = `meter_id="0012345" energy_import=4100.2500001 power_import=0.74785 1-0:16.7.0=-12.5`
	checked := readout("F.F(00000000)", "1.8.1(0012.5*kWh)1.8.1*01(0011.0*kWh)",
		"1.6.0(04.37*kW)(2612010715)", "0.3.0(500*Imp/kWh)")
	checkFormat(t, "format: iec62056-21", []formatCase{
		{
			name:   "with no check",
			stream: household,
			want:   []string{householdReading},
		},
		{
			name:   "a status, declared",
			points: `status: {from: "1-0:96.5.5"}`,
			stream: household,
			want:   []string{`status="80"`},
		},
		{
			name:   "with a check",
			stream: checked,
			want: []string{
				`error_code="00000000" energy_import_t1=12.5 1.8.1*01=11 1.6.0=4.37 1.6.0_time="2026-12-01T07:15:00" 0.3.0=500`,
			},
		},
		{
			name:   "a unit that does not fit the name",
			stream: pushed("1.8.0(12.5*kvarh)", "2.8.0(0007)"),
			want:   []string{"1.8.0=12.5 2.8.0=7"},
		},
		{
			name:   "a changed digit",
			stream: strings.Replace(readout("1.8.0(12.5*kWh)"), "12.5", "13.5", 1),
			want:   []string{"reject"},
		},
		{
			name:   "a parity error",
			stream: strings.Replace(household, "747", "7\x007", 1),
			want:   []string{"reject"},
		},
		{
			name:   "cut short",
			stream: household[:60] + household,
			want:   []string{"reject", householdReading},
		},
		{
			name:   "a P1 telegram",
			stream: telegram("1-0:32.7.0(230*V)"),
			want:   []string{"reject"},
		},
	})
}

// These formats may give a part of a damaged frame.
func TestNoFlippedBitChangesAValue(t *testing.T) {
	for _, k := range sensors {
		if k.name != "linky" && k.name != "iec62056-21" {
			continue
		}
		s := parseSpec(t, k.settings, k.points)
		intact := k.frame(123)
		want := strings.Fields(scan(s, intact, 4096, false)[0])
		for bit := range 8 * len(intact) {
			damaged := []byte(intact)
			damaged[bit/8] ^= 1 << (bit % 8)
			for value := range strings.FieldsSeq(strings.Join(readings(scan(s, string(damaged), 4096, false)), " ")) {
				if !slices.Contains(want, value) && !strings.HasSuffix(value, "=!") {
					t.Errorf("%q gave %s", damaged, value)
				}
			}
		}
	}
}

func TestFormatsKnowTheirLines(t *testing.T) {
	for settings, want := range map[string]string{
		"format: linky":                             "1200 7E1",
		"format: linky, baud: 9600":                 "9600 7E1",
		"format: linky, data_bits: 7, parity: none": "1200 7N1",
		"format: iec62056-21":                       "9600 7E1",
		"format: dsmr":                              "115200 8N1",
		"format: dsmr, baud: 9600":                  "9600 7E1",
	} {
		if got := parseSpec(t, settings, "").String(); got != want {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
	}
}
