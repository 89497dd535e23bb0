//go:build !slim

package can

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
)

const (
	plain   = "interface: can0"
	layouts = "interface: can0, dbc: testdata/layouts.dbc"
	engine  = "interface: can0, dbc: ../../packaging/examples/engine.dbc"
)

func entry(settings, points string) string {
	return fmt.Sprintf("{can: {%s}, points: {%s}}", settings, points)
}

// withFile gives the settings for a DBC file with the text.
func withFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "test.dbc")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return "interface: can0, dbc: " + path
}

func wantIn(t *testing.T, got any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), part) {
		t.Errorf("got %v, want %q in it", got, part)
	}
}

func TestFramesGiveTheirValues(t *testing.T) {
	twins := withFile(t, `BO_ 2364539904 Port: 8 E
		SG_ Speed : 24|16@1+ (0.125,0) [0|0] "rpm" E
		BO_ 2364539905 Starboard: 8 E
		SG_ Speed : 24|16@1+ (0.125,0) [0|0] "rpm" E`)
	states := withFile(t, `BO_ 2364540158 States: 8 E
		SG_ Switch : 0|2@1+ (1,0) [0|3] "" E
		SG_ Mode : 2|2@1+ (1,0) [0|3] "" E
		VAL_ 2364540158 Switch 2 "Error" 3 "Not available";
		VAL_ 2364540158 Mode 2 "torque" 3 "limit";`)
	twoMultiplexers := withFile(t, `BO_ 1 Both: 4 E
		SG_ A M : 0|8@1+ (1,0)
		SG_ A1 m1 : 8|8@1+ (1,0)
		SG_ B m : 16|8@1+ (1,0)
		SG_ B1 m1 : 24|8@1+ (1,0)
		SG_MUL_VAL_ 1 A1 A 1-1;
		SG_MUL_VAL_ 1 B1 B 1-1;`)
	for _, c := range []struct{ name, settings, points, frames, want string }{
		{"every signal", engine, "", "0CF00400#FFFFFF6813FFFFFF 18FEEE00#7BFF002DFFFFFFFF",
			"EngineTorque=! EngineSpeed=621 CoolantTemperature=83 OilTemperature=87"},
		{"another priority and source", engine, "rpm: {signal: EngineSpeed}", "18F00417#FFFFFF6813FFFFFF", "rpm=621"},
		{"not available", engine, "EngineSpeed: {}", "0CF00400#FFFFFFFFFFFFFFFF", "EngineSpeed=!"},
		{"an error", engine, "EngineSpeed: {}", "0CF00400#FFFFFF12FEFFFFFF", "EngineSpeed=!"},
		{"the highest value", engine, "EngineSpeed: {}", "0CF00400#FFFFFFFFFAFFFFFF", "EngineSpeed=8031.875"},
		{"no marks", engine, "EngineSpeed: {no_value: []}", "0CF00400#FFFFFFFFFFFFFFFF", "EngineSpeed=8191.875"},
		{"two sources", engine, "EngineSpeed: {}", "0CF00400#FFFFFF6813FFFFFF 0CF00401#FFFFFF0020FFFFFF", "EngineSpeed=!"},
		{"a source for each point", engine + ", source: 0", "a: {signal: EngineSpeed}, b: {signal: EngineSpeed, source: 1}",
			"0CF00400#FFFFFF6813FFFFFF 0CF00401#FFFFFF0020FFFFFF", "a=621 b=1024"},
		{"sources in the file", twins, "", "0CF00400#FFFFFF6813FFFFFF 0CF00401#FFFFFF0020FFFFFF 0CF00402#FFFFFF0000FFFFFF",
			"Port_Speed=621 Starboard_Speed=1024"},
		{"one of the file's sources", twins + ", source: 1", "Speed: {}", "0CF00401#FFFFFF0020FFFFFF 0CF00400#FFFFFF6813FFFFFF",
			"Speed=1024"},
		{"J1939 by its ids", twins, "Port_Speed: {}", "0CF00400#FFFFFFFFFFFFFFFF", "Port_Speed=!"},
		{"states that use every number", states, "", "0CF00400#0F", "Switch=! Mode=3"},
		{"any destination", plain, "p: {pgn: 0xEF00, byte: 0, bits: 8}", "18EF2A00#07", "p=7"},
		{"another data page", plain, "p: {pgn: 0xF004, byte: 0, bits: 8}", "18F00400#07 19F00400#09", "p=7"},
		{"a long message", plain, "vin: {pgn: 65260, byte: 0, bits: 80, type: string}",
			"1CECFF00#200A0002FFECFE00 1CEBFF00#0141424344454647 1CEBFF00#0248494AFFFFFFFF", `vin="ABCDEFGHIJ"`},
		{"a short frame", layouts, "Flag: {}, Level: {}, Total: {}", "100#C900", "Flag=1 Level=-10 Total=!"},
		{"standard and extended", layouts, "Flag: {}, Wide: {message: SameIdButExtended}", "100#01 00000100#FEFFFFFFFFFFFFFF",
			"Flag=1 Wide=18446744073709551614"},
		{"floats", layouts, "Little: {}, Big: {}", "103#0000803F3FC00000", "Little=1 Big=4"},
		{"NaN", layouts, "Little: {}", "103#0000C07F00000000", "Little=!"},
		{"names", layouts, "Gear: {named: true}, Speed: {}", "101#4000FFFE00000000", `Gear="drive" Speed=!`},
		{"each page", layouts, "Cell0: {}, Cell1: {}, Pack: {}", "105#00E40C14 105#01480DFF 105#02000015",
			"Cell0=3.3 Cell1=3.4 Pack=21"},
		{"nested", layouts, "Load: {}, Pressure: {}", "106#0100640000000000 106#0103010000000000 106#0000FFFF00000000",
			"Load=50 Pressure=256"},
		{"two multiplexers", twoMultiplexers, "A1: {}, B1: {}", "001#01050006 001#00070108", "A1=5 B1=8"},
		{"CAN FD", layouts, "Last: {}", "107#" + strings.Repeat("00", 62) + "0801", "Last=33"},
		{"inline", plain, `a: {id: 5, byte: 1, bits: 16, order: big, type: signed, scale: 0.1}, b: {id: 5, start: 2, type: bool},
			c: {id: 5, byte: 3, type: bool}, d: {id: 5, byte: 0, bits: 16, type: hex},
			e: {id: 5, start: 0, bits: 4, enum: {4: run}}`,
			"005#04FF9C80", `a=-10 b=true c=true d="04ff" e="run"`},
		{"inline multiplexing", plain, "p: {id: 5, byte: 1, bits: 8, mux: {byte: 0, bits: 8, is: [2, 3]}}", "005#0307 005#0409",
			"p=7"},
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

func TestMistakesAreNamed(t *testing.T) {
	multiplexed := withFile(t, "BO_ 1 A: 2 E\n SG_ X M : 0|8@1+ (1,0)\n SG_ Y m1 : 8|8@1+ (1,0)")
	drivertest.Refuses(t, Driver, map[string]string{
		entry(plain, ""): "give a `dbc` file, or `points`",
		entry("interface: /dev/can0, j1939: true", ""):                                "name of a network interface",
		entry(plain+", dbc: none.dbc", ""):                                            "no such file",
		entry(withFile(t, "hello, world"), ""):                                        "has no signals",
		entry(withFile(t, "BO_ 1 A: 8 E\n SG_ B : 0|8@1+ (0,5,0)"), ""):               "line 2: expected `)`",
		entry(layouts+", source: 1", ""):                                              "are for J1939",
		entry(multiplexed, "X: {writable: true}"):                                     "also set `Y`",
		entry(layouts, "Levl: {}"):                                                    "`Level`",
		entry(layouts, "Wide: {}"):                                                    "say which with `message`",
		entry(layouts, "Level: {scale: 2}"):                                           "comes from the DBC file",
		entry(layouts, "Level: {named: true}"):                                        "`named` needs",
		entry(layouts, "Level: {writable: true}"):                                     "would also set `Flag`",
		entry(layouts, "Level: {frame: '00'}"):                                        "needs `writable: true`",
		entry(layouts, "Level: {writable: true, frame: '00'}"):                        "does not fit",
		entry(layouts, "Level: {writable: true, frame: 00000000000000000000}"):        "no frame has 10 bytes",
		entry(engine, "EngineSpeed: {writable: true}"):                                "own `address`",
		entry(plain, "p: {}"):                                                         "an `id` or a `pgn`",
		entry(plain, "p: {id: 1, bits: 8}"):                                           "either `start` or `byte`",
		entry(plain, "p: {id: 1, byte: 1, bits: 3}"):                                  "whole bytes",
		entry(plain, "p: {id: 1, byte: 63, bits: 16}"):                                "at most 64 bytes",
		entry(plain, "p: {id: 1, byte: 0, bits: 16, type: float}"):                    "32 or 64",
		entry(plain, "p: {id: 1, byte: 1, bits: 8, writable: true}"):                  "the bits around the signal",
		entry(plain, "p: {pgn: 0xEF05, byte: 0, bits: 8}"):                            "the PGN is 61184",
		entry(plain+", address: 9", "p: {pgn: 0, byte: 0, bits: 8, writable: true}"):  "give its address as `source`",
		entry(plain, "p: {id: 1, byte: 1, bits: 8, mux: {start: 0, bits: 2, is: 4}}"): "fit in them",
	})
}

func TestOnlyWantedFramesPassTheFilters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, n := openFake(t, entry(engine+", source: 0", "EngineSpeed: {}, p: {id: 0x123, byte: 0, bits: 8}"))
		for id, want := range map[string]bool{
			"0CF00400": true, "18F00400": true, "18FECA00": true, "1CECFF00": true, "1CEB0500": true, "123": true,
			"0CF00401": false, "18FEEE00": false, "1CEBFF01": false, "00000123": false, "124": false,
		} {
			if n.passes(frameOf(id).id) != want {
				t.Errorf("%s passes: %v", id, !want)
			}
		}
		if n.passes(0x123 | unix.CAN_RTR_FLAG) {
			t.Error("a remote frame passes")
		}
	})
}

// watch returns a function that waits for a poll, and checks what was sent since its last call.
func watch(t *testing.T, d *drivertest.Device) func(want ...string) {
	seen := 0
	return func(want ...string) {
		t.Helper()
		time.Sleep(time.Second)
		sent := d.Sent()[seen:]
		seen += len(sent)
		if !slices.EqualFunc(sent, want, strings.HasPrefix) {
			t.Fatalf("got %q, want %q", sent, want)
		}
	}
}

func TestAFrameIsReportedOnceAndThenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(layouts+", timeout: 2500ms", ""))
		n.put("108#2800", "103#0000803F")
		d.Start()
		time.Sleep(500 * time.Millisecond)
		expect := watch(t, d)
		expect("online", "Little=1 Big=! Setpoint=20")
		n.put("108#2A00", "108#2C00")
		time.Sleep(5 * time.Second)
		sent := strings.Join(d.Sent()[2:], "; ")
		if strings.Count(sent, "Setpoint=22") != 1 || strings.Count(sent, "Little=") != 1 || !strings.Contains(sent, "Little=!") {
			t.Errorf("got %s", sent)
		}
		wantIn(t, sent, "offline")
		wantIn(t, d.Now(), "none of its frames on can0")
		if frames := n.takeSent(); frames != "" {
			t.Errorf("a listener sent %s", frames)
		}
	})
}

func TestADeclaredPointSaysThatItsFrameIsMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(layouts, "Setpoint: {}, Flag: {}"))
		d.Start()
		for range 8 {
			n.put("108#2800")
			time.Sleep(time.Second)
		}
		messages := d.Messages()
		wantIn(t, messages[len(messages)-1].Get("Flag").Text(), "no frame with id 0x100 in the last 5s")
	})
}

func TestAFrameThatWaitedOutAStallIsNotFresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(layouts, "Setpoint: {}"))
		old := frameOf("108#2800")
		old.at = time.Now()
		time.Sleep(time.Minute)
		n.carry(old)
		n.put()
		wantIn(t, d.Now(), "none of its frames")
	})
}

func TestTheFilesOwnSourceIsNeverReplaced(t *testing.T) {
	file := withFile(t, "BO_ 2364539904 EEC1: 8 E\n SG_ Speed : 24|16@1+ (0.125,0) [0|0] \"rpm\" E")
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(file, "Speed: {}"))
		n.put("0CF00401#FFFFFF0020", "0CF00400#FFFFFF6813", "0CF00401#FFFFFF0020")
		wantIn(t, d.Now(), "Speed=621")
		time.Sleep(time.Minute)
		n.put("0CF00401#FFFFFF0020")
		wantIn(t, d.Now(), "none of its frames")
	})
}

func TestFaultsAreEventsWhenTheyChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry("interface: can0, j1939: true", ""))
		d.Start()
		n.put()
		expect := watch(t, d)
		n.put("18FECA00#00FF00000000FFFF", "18FECA00#00FF00000000FFFF")
		expect("online", "faults source=0 count=0")
		n.put("18FECA00#04FF6E000001FFFF", "18FECA00#04FF6E000002FFFF")
		expect(`fault source=0 code="110/0" active=true fmi=0 spn=110 occurrences=1`,
			`faults source=0 count=1 codes="110/0" malfunction_lamp=false stop_lamp=false warning_lamp=true`)
		n.put("1CECFF00#200A0002FFCAFE00", "1CEBFF00#0104FF6E00000264", "1CEBFF00#02000103FFFFFFFF")
		expect(`fault source=0 code="100/1" active=true`, `faults source=0 count=2 codes="100/1 110/0"`)
		n.put("18FECA03#00FF00000000FFFF")
		expect("faults source=3 count=0")
		n.put("18FECA00#04FF64000103FFFF")
		expect(`fault source=0 code="110/0" active=false`, "faults source=0 count=1")
	})
}

func TestAnOverrunIsCountedAndSplicesNoMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry("interface: can0", "p: {pgn: 65260, byte: 0, bits: 80, type: string}"))
		n.put("1CECFF00#200A0002FFECFE00", "1CEBFF00#0141414141414141")
		ofTheNext := frameOf("1CEBFF00#02424242FFFFFFFF")
		ofTheNext.lost = 3
		n.carry(ofTheNext)
		n.put()
		wantIn(t, d.Feed.Status().RejectReason, "lost 3 frames")
		wantIn(t, d.Now(), "none of its frames")
	})
}

func TestBusOffIsReportedAndEndsWithTheRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(layouts, "Setpoint: {}"))
		n.put("108#2800")
		d.Start()
		n.put()
		n.put("20000040#0000000000000000")
		time.Sleep(2 * time.Second)
		wantIn(t, d.Sent(), `controller interface="can0" state="bus-off"`)
		wantIn(t, d.Feed.Status().LastError, "restart-ms")
		n.put("20000100#0000000000000000")
		for i := range 70 {
			n.put("108#2A00")
			time.Sleep(time.Second)
			if i == 10 && strings.Contains(fmt.Sprint(d.Sent()), "error-active") {
				t.Fatal("the recovery was reported before it had lasted")
			}
		}
		wantIn(t, d.Sent(), `state="error-active"`)
		if state := d.Feed.Status().State; state != drivers.Online {
			t.Errorf("the device is %s", state)
		}
	})
}

func TestTheInterfaceIsOpenedAgainByName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, n := openFake(t, entry(layouts, "Setpoint: {}"))
		n.put("108#2800")
		n.change(func() { n.down = errors.New("unplugged") })
		time.Sleep(time.Second)
		wantIn(t, d.Now(), "unplugged")
		n.change(func() { n.down = nil })
		time.Sleep(2 * time.Second)
		n.put("108#2A00")
		wantIn(t, d.Now(), "Setpoint=21")
	})
}

func TestDevicesShareASocketThroughAReload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newFakeNetwork()
		host := drivertest.Host(t)
		open := func(points string) *drivertest.Device {
			s := drivertest.Parse(t, Driver, entry(layouts, points)).(*spec)
			s.network = n
			return drivertest.Open(t, s, host)
		}
		old := open("Flag: {}")
		n.put()
		next := open("Setpoint: {}")
		old.Close()
		n.put("108#2800")
		wantIn(t, next.Now(), "Setpoint=20")
		if n.passes(0x100) || n.opened != 1 {
			t.Errorf("the old filter passes: %v; opened %d times", n.passes(0x100), n.opened)
		}
	})
}
