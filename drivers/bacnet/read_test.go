//go:build !slim

package bacnet

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/drivers/drivertest"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	sim "tidegate/sim/bacnetsim"
)

func TestValuesKeepTheirTypesAndTakeTheirSettings(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := s.node(1).Add(sim.Options{Instance: 1})
		device.Set("analog-input:1", sim.Real(21.3))
		device.Set("analog-input:2", sim.Real(float32(math.NaN())))
		device.Set("binary-input:1", sim.Enumerated(1))
		device.Set("binary-input:2", sim.Enumerated(2))
		device.Set("multi-state-value:1", sim.Unsigned(2))
		device.SetProperty("multi-state-value:1", wire.StateText, sim.Text("off"), sim.Text("low"))
		d := s.open(here, `
  real: {object: "analog-input:1"}, scaled: {object: "analogInput:1", scale: 10, offset: 1}, nan: {object: "0:2"},
  on: {object: "binary-input:1"}, named: {object: "BINARY_INPUT:1", enum: {0: shut, 1: open}}, odd: {object: "binary-input:2"},
  mode: {object: "multi-state-value:1", enum: {1: stop, 2: low}}, missing: {object: "analog-input:9"},
  name: {object: "device:1", property: objectName}, states: {object: "multi-state-value:1", property: state-text},
  second: {object: "multi-state-value:1", property: 110, index: 2}, marked: {object: "analog-input:1", no_value: [21.3]}`)
		wantEqual(t, "reading", d.Now(), `real=21.3 scaled=214 nan=! on=true named="open" odd=! mode="low" missing=! `+
			`name="Device 1" states=["off","low"] second="low" marked=!`)
		wantEqual(t, "requests", device.Requests(wire.ReadPropertyMultiple), 1)
	})
}

func TestAFailedSensorsPlausibleValueIsNoValue(t *testing.T) {
	for _, multiple := range []sim.Multiple{sim.Serves, sim.Rejects} {
		onSite(t, func(t *testing.T, s *site) {
			device := s.node(1).Add(sim.Options{Instance: 1, Multiple: multiple})
			device.Set("analog-input:1", sim.Real(20))
			d := s.open(here, `t: {object: "analog-input:1"}, any: {object: "analog-input:1", accept: out_of_service},
  alarm: {object: "analog-input:1", flag: in_alarm}`)
			for flags, want := range map[wire.Flags]string{
				0:                              "t=20 any=20 alarm=false",
				wire.InAlarm | wire.Overridden: "t=20 any=20 alarm=true",
				wire.Fault:                     "t=! any=! alarm=false",
				wire.OutOfService:              "t=! any=20 alarm=false",
			} {
				device.SetFlags("analog-input:1", flags)
				wantEqual(t, "reading", d.Now(), want)
			}
			device.SetProperty("analog-input:1", wire.StatusFlags, sim.Unsigned(0))
			wantEqual(t, "with malformed flags", d.Now(), "t=! any=! alarm=!")
			device.SetProperty("analog-input:1", wire.StatusFlags)
			wantEqual(t, "with no flags", d.Now(), "t=20 any=20 alarm=!")
		})
	}
}

func TestSmallDevicesAreReadWholeAndTheirLimitsRemembered(t *testing.T) {
	const points = 100
	for name, c := range map[string]struct {
		options        sim.Options
		multiple, lone int // the requests of a later reading
	}{
		"large":                   {sim.Options{}, 2, 0},
		"MS/TP":                   {sim.Options{MaxAPDU: 480}, 6, 0},
		"smallest":                {sim.Options{MaxAPDU: 50}, points, 0},
		"aborts what it claims":   {sim.Options{Buffer: 206}, 17, 0},
		"segments":                {sim.Options{Buffer: 128, Segments: true}, 2, 0},
		"rejects reading several": {sim.Options{Multiple: sim.Rejects}, 0, 2*points + 1},
		"ignores reading several": {sim.Options{Multiple: sim.Ignores}, 0, 2*points + 1},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, func(t *testing.T, s *site) {
				c.options.Instance = 1
				device := s.node(1).Add(c.options)
				d := s.open(here, addInputs(device, points))
				wantInputs(t, d, points)
				multiple := device.Requests(wire.ReadPropertyMultiple)
				lone := device.Requests(wire.ReadProperty)
				wantInputs(t, d, points)
				wantEqual(t, "multiple reads", device.Requests(wire.ReadPropertyMultiple)-multiple, c.multiple)
				wantEqual(t, "single reads", device.Requests(wire.ReadProperty)-lone, c.lone)
			})
		})
	}
}

func TestOneUnknownObjectDoesNotCostTheOthers(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := s.node(1).Add(sim.Options{Instance: 1, Multiple: sim.AllOrNothing})
		d := s.open(here, addInputs(device, 2)+"gone: {object: 'analog-input:9'}")
		wantEqual(t, "reading", d.Now(), "p0=0 p1=1 gone=!")
	})
}

func TestAnArrayThatIsTooBigIsReadByIndex(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		device := s.node(1).Add(sim.Options{Instance: 1, MaxAPDU: 128})
		device.SetProperty("multi-state-value:1", wire.StateText, slices.Repeat([]sim.Value{sim.Text("some state")}, 30)...)
		d := s.open(here, "states: {object: 'multi-state-value:1', property: state-text}")
		wantEqual(t, "reading", d.Now(), `states=[`+strings.Repeat(`"some state",`, 29)+`"some state"]`)
	})
}

func TestRequestsGrowAgainAfterABadSpell(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		device := node.Add(sim.Options{Instance: 1})
		node.SetTamper(func(datagram []byte, send func([]byte)) {
			if apduOf(datagram).Service != wire.ReadPropertyMultiple {
				send(datagram)
			}
		})
		s.open(here, addInputs(device, 2), "poll: 1m").Start()
		pass(2 * time.Minute)
		node.SetTamper(nil)
		pass(relearnAfter)
		lone := device.Requests(wire.ReadProperty)
		pass(5 * time.Minute)
		wantEqual(t, "single reads", device.Requests(wire.ReadProperty), lone)
	})
}

func TestALateReplyIsNotTakenWhenTheIDsComeRound(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		node := s.node(1)
		device := node.Add(sim.Options{Instance: 1})
		device.Set("analog-input:1", sim.Real(1))
		d := s.open(here, "t: {object: 'analog-input:1'}")
		d.MustRead(1)
		var late []byte
		node.SetTamper(func(datagram []byte, send func([]byte)) {
			if late == nil {
				late = datagram
				return
			}
			send(late)
			send(datagram)
		})
		d.MustRead(1)
		device.Set("analog-input:1", sim.Real(2))
		for range 600 {
			wantEqual(t, "reading", d.Now(), "t=2")
		}
	})
}

func TestAReplyWithTheRightIDMustAlsoAnswerTheRequest(t *testing.T) {
	input := wire.NewObject(wire.AnalogInput, 1)
	answer := func(ref wire.Ref) []byte { return wire.AppendEnclosed(wire.ReadRequest(ref), 3, sim.Real(99)) }
	asked := wire.Ref{Object: input, Property: wire.PresentValue}
	for name, change := range map[string]func(*wire.Frame, *wire.APDU){
		"object": func(_ *wire.Frame, a *wire.APDU) {
			a.Body = answer(wire.Ref{Object: input + 1, Property: asked.Property})
		},
		"property": func(_ *wire.Frame, a *wire.APDU) { a.Body = answer(wire.Ref{Object: input, Property: wire.Units}) },
		"index":    func(_ *wire.Frame, a *wire.APDU) { a.Body = answer(asked.At(1)) },
		"service":  func(_ *wire.Frame, a *wire.APDU) { a.Service = wire.ReadPropertyMultiple },
		"mac":      func(f *wire.Frame, _ *wire.APDU) { f.From = behind(7, 6) },
		"network":  func(f *wire.Frame, _ *wire.APDU) { f.From = wire.Remote{} },
	} {
		onSite(t, func(t *testing.T, s *site) {
			node := s.node(1)
			node.Add(sim.Options{Instance: 1, Remote: behind(7, 5)}).Set("analog-input:1", sim.Real(1))
			node.SetTamper(func(datagram []byte, send func([]byte)) {
				f, _ := wire.ParseFrame(datagram)
				a := apduOf(datagram)
				a.Body = answer(asked)
				change(&f, &a)
				f.Body = a.Bytes()
				send(f.Bytes())
				send(datagram)
			})
			d := s.open(here+", network: 7, mac: 5, max_points: 0", "t: {object: 'analog-input:1'}")
			wantEqual(t, "after a reply with another "+name, d.Now(), "t=1")
		})
	}
}

// badLine loses, delays, repeats and damages datagrams. Only UDP's checksum covers the bits of a value, so those are left alone.
func badLine(random *rand.Rand, timeout time.Duration) sim.Tamper {
	return func(datagram []byte, send func([]byte)) {
		later := func() {
			time.AfterFunc(time.Duration(random.Int64N(int64(4*timeout))), func() { send(datagram) })
		}
		f, _ := wire.ParseFrame(datagram)
		switch random.IntN(30) {
		case 0:
		case 1, 2:
			later()
		case 3:
			send(datagram)
			later()
		case 4:
			send(datagram[:random.IntN(len(datagram))])
		case 5:
			f.Body = f.Body[:random.IntN(len(f.Body))]
			if !apduOf(datagram).Segmented {
				send(f.Bytes())
			}
		case 6:
			send(append(slices.Clone(datagram), byte(random.Uint32())))
		case 7:
			damaged := slices.Clone(datagram)
			damaged[random.IntN(len(datagram)-len(f.Body)+2)] ^= 1 << random.IntN(8)
			send(damaged)
		default:
			send(datagram)
		}
	}
}

func TestLateLostAndDamagedRepliesGiveNoWrongValue(t *testing.T) {
	const points, rounds = 6, 300
	kinds := []sim.Options{{}, {Buffer: 50, Segments: true}, {Multiple: sim.Rejects}, {MaxAPDU: 128}}
	for seed := range uint64(4) {
		onSite(t, func(t *testing.T, s *site) {
			router := s.node(1)
			router.SetTamper(badLine(rand.New(rand.NewPCG(seed, 0)), time.Second))
			good := make(chan int)
			for i, options := range kinds {
				options.Instance = uint32(i)
				options.Remote = behind(uint16(7+i%2), byte(i))
				device := router.Add(options)
				settings := fmt.Sprintf("url: 'udp://192.0.2.1', device: %d, network: %d, mac: %d, timeout: 1s",
					i, options.Network, i)
				d := s.open(settings, addInputs(device, points))
				go func() {
					count := 0
					for round := range rounds {
						truth := func(point int) int { return round*100 + i*10 + point }
						for point := range points {
							device.Set(fmt.Sprint("analog-input:", point), sim.Real(float32(truth(point))))
						}
						m, err := d.Read(t.Context())
						for point := 0; err == nil && point < points; point++ {
							if v := m.Values[point]; v.Equal(message.IntValue(int64(truth(point)))) {
								count++
							} else if v.Good() {
								t.Errorf("seed %d, device %d: %v in place of %d", seed, i, v, truth(point))
							}
						}
					}
					good <- count
				}()
			}
			for range kinds {
				if count := <-good; count < points*rounds/2 {
					t.Errorf("seed %d: only %d of a device's %d values were read", seed, count, points*rounds)
				}
			}
		})
	}
}

func TestAttributesAndPointsThatAreNotPolled(t *testing.T) {
	onSite(t, func(t *testing.T, s *site) {
		addInputs(s.node(1).Add(sim.Options{Instance: 1}), 3)
		d := s.open(here, `a: {object: "analog-input:0", send: attribute}, b: {object: "analog-input:1"},
  c: {object: "analog-input:2", send: never}`, "poll: 1m").Start()
		pass(time.Second)
		d.Expect("online", "attributes a=0", "b=1")
		wantEqual(t, "reading", d.Now(), "a=0 b=1 c=2")
	})
}

func TestMistakesInSettingsAreNamed(t *testing.T) {
	device := func(settings string) string {
		return "{bacnet: {" + settings + "}, points: {p: {object: 'analog-input:1'}}}"
	}
	point := func(settings string) string { return "{bacnet: {" + here + "}, points: {p: {" + settings + "}}}" }
	const output = "object: 'analog-output:1', writable: true"
	drivertest.Refuses(t, Driver, map[string]string{
		device("timeout: 1s"):                         "give `device`",
		device("url: 'udp://a', network: 7"):          "give `device`",
		device("url: 'tcp://a'"):                      "must be udp://host",
		device("url: 'udp://[::1]'"):                  "IPv4",
		device("device: 4194303"):                     "4194302",
		device(here + ", mac: 5"):                     "`mac` needs `network`",
		device(here + ", network: 7, mac: 255"):       "from 0 to 254",
		device(here + ", network: 7, mac: 1234"):      "from 0 to 254",
		device(here + ", bbmd: 'udp://b'"):            "give one of the two",
		device(here + ", lifetime: 1m"):               "needs `subscribe: true`",
		"{bacnet: {" + here + "}}":                    "needs `points`",
		point("unit: V"):                              "needs an `object`",
		point("object: analog-input"):                 "a type and an instance",
		point("object: 'analog-inptu:1'"):             "analog-input",
		point("object: 'device:1', property: 8"):      "several properties",
		point("object: 'device:1', type: int16"):      "a type of its own",
		point("object: '0:1', accept: [overridden]"):  "out_of_service",
		point("object: '0:1', flag: fault, index: 1"): "a `flag` is true or false",
		point("object: '0:1', priority: 8"):           "needs `writable: true`",
		point(output):                                 "needs a `priority`",
		point(output + ", priority: 6"):               "minimum on and off",
		point(output + ", priority: 17"):              "16",
		point("releases: q, writable: true"):          "`q`",
		point("releases: p, writable: true"):          "must be a writable present value",
		point("releases: p, priority: 3"):             "takes no `priority`",
		point(output + ", priority: 8, permissive: {when: 'true'}}, q: {releases: p, writable: true"): "needs a `permissive` too",
		point(output + ", priority: 8}, q: {releases: p, writable: true, permissive: {min_on: 1m}"):   "is released",
	})
}

func TestDevicesOfOneProfileShareItsPoints(t *testing.T) {
	root := conf.Parse("test.yaml", []byte("{a: {device: 1}, b: {device: 2}, points: {p: {object: 'analog-input:1'}}}")).Root()
	memos := drivers.Memos{}
	profileOf := func(name string) *profile {
		d := &drivers.Declaration{At: root, Settings: root.Get(name), Points: root.Get("points"), Memos: memos}
		return parse(d).(*spec).profile
	}
	wantEqual(t, "the second device's", profileOf("b"), profileOf("a"))
}
