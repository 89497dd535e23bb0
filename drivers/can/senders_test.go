//go:build !slim

package can

import (
	"strings"
	"testing"
	"testing/synctest"

	"tidegate/drivers/drivertest"
)

const (
	speedAndHeat = "rpm: {pgn: 61444, byte: 3, bits: 16, scale: 0.125}, heat: {pgn: 65262, byte: 0, bits: 8}"

	speedFrom0 = "0CF00400#FFFFFF6813FFFFFF " // 621
	speedFrom1 = "0CF00401#FFFFFF0020FFFFFF " // 1024
	heatFrom0  = "18FEEE00#50 "               // 80
	heatFrom1  = "18FEEE01#5A "               // 90
	heatFrom3  = "18FEEE03#46 "               // 70
)

// fileForSource0 gives the settings for a DBC file whose ids have the address 0.
func fileForSource0(t *testing.T) string {
	return withFile(t, `BO_ 2364539904 EEC1: 8 E
		SG_ rpm : 24|16@1+ (0.125,0) [0|0] "rpm" E
		BO_ 2566843904 ET1: 8 E
		SG_ heat : 0|8@1+ (1,0) [0|0] "" E`)
}

func TestTwoMachinesNeverMakeOneReading(t *testing.T) {
	file := fileForSource0(t)
	for _, c := range []struct{ name, settings, points, frames, want string }{
		{"one engine with two controllers", plain, speedAndHeat, speedFrom0 + heatFrom3, "rpm=621 heat=70"},
		{"both of which list their faults", plain, speedAndHeat + ", lamps: {pgn: 65226, byte: 0, bits: 8}",
			speedFrom0 + heatFrom3 + "18FECA00#00FF00000000FFFF 18FECA03#00FF00000000FFFF", "rpm=621 heat=70 lamps=!"},
		{"a message that only one engine has sent", plain, speedAndHeat, speedFrom0 + speedFrom1 + heatFrom1, "rpm=! heat=!"},
		{"two engines whose speed is no point", plain, "heat: {pgn: 65262, byte: 0, bits: 8}, b: {pgn: 65263, byte: 0, bits: 8}",
			heatFrom0 + "18FEEF01#07 " + speedFrom0 + speedFrom1, "heat=! b=!"},
		{"two machines that are no engines", plain, "a: {pgn: 65280, byte: 0, bits: 8}, b: {pgn: 65281, byte: 0, bits: 8}",
			"18FF0010#01 18FF0111#02 18FF0011#03", "a=! b=!"},
		{"a node beside two engines", plain, "heat: {pgn: 65262, byte: 0, bits: 8}",
			speedFrom0 + speedFrom1 + heatFrom3, "heat=70"},
		{"the file's engine and another", file, "", speedFrom1 + speedFrom0 + heatFrom1, "rpm=621 heat=!"},
		{"both messages of the file's engine", file, "", speedFrom1 + heatFrom1 + speedFrom0 + heatFrom0, "rpm=621 heat=80"},
		{"a source", plain + ", source: 1", speedAndHeat, speedFrom0 + speedFrom1 + heatFrom1 + heatFrom0, "rpm=1024 heat=90"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d, n := openFake(t, entry(c.settings, c.points))
				n.put(strings.Fields(c.frames)...)
				if got := d.Now(); got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestTheFilesEngineDoesNotTakeOverFromAnother(t *testing.T) {
	file := fileForSource0(t)
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(file, ""))
		n.put(strings.Fields(speedFrom1)...)
		wantIn(t, d.Now(), "rpm=1024")
		n.put(strings.Fields(speedFrom0 + heatFrom0)...)
		wantIn(t, d.Now(), "rpm=! heat=!")
	})
}

func TestAnotherEngineIsNoticedAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := drivertest.Host(t)
		run := func(settings, frames string) string {
			d, n := openFakeOn(t, host, entry(settings, speedAndHeat))
			defer d.Close()
			n.put(strings.Fields(frames)...)
			m, err := d.Read(t.Context())
			must(t, err)
			return drivertest.Text(m) + " " + m.Get("rpm").Text()
		}
		wantIn(t, run(plain, speedFrom0+heatFrom0), "rpm=621 heat=80")
		wantIn(t, run(plain, speedFrom1+heatFrom1), "rpm=! heat=! sources 0 and 1 have both sent PGN 61444; set `source`")
		wantIn(t, run(plain, speedFrom0+heatFrom0), "rpm=621 heat=80")
		wantIn(t, run(plain+", source: 1", speedFrom1+heatFrom1), "rpm=1024 heat=90")
	})
}
