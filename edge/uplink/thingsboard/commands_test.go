package thingsboard

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

const methods = `
devices:
  heater: {methods: {set: {write: setpoint}, get: {read: temp}, getBad: {read: setpoint}}}
  meter: {reply: result, methods: {set: {write: limit}, get: {read: temp}, getBad: {read: setpoint}}}`

func TestRPC(t *testing.T) {
	r := newRig(t, tbsim.Options{}, methods).dial()
	for _, c := range [][4]string{
		{"boiler", "set", "18446744073709551615", "18446744073709551615"},
		{"boiler", "get", "null", "21.5"},
		{"boiler", "getBad", "null", `{"code":"device_error","error":"` + "`setpoint`" + ` has no value: timeout"}`},
		{"meter", "set", "true", `{"result":{"value":true}}`},
		{"meter", "get", `""`, `{"result":{"value":21.5}}`},
		{"meter", "getBad", "{}", `{"result":{"code":"device_error"`},
		{"boiler", "write", `{"point":"p","value":1}`, `{"device":"boiler","point":"p","value":1}`},
		{"", "write", `{"device":"meter","point":"p","value":2}`, `{"device":"meter","point":"p","value":2}`},
		{"boiler", "write", `{"Device":"meter","point":"p","value":3}`, `{"code":"forbidden"`},
		{"boiler", "write", `{"device":"meter","device":null,"point":"p","value":3}`, `{"code":"forbidden"`},
		{"boiler", "alarms", `{}`, `{"code":"forbidden"`},
		{"boiler", "buffer", `{}`, `{"code":"forbidden"`},
		{"boiler", "buffer.replay", `{}`, `{"code":"forbidden"`},
		{"boiler", "buffer.discard", `{}`, `{"code":"forbidden"`},
		{"boiler", "config.set", `{}`, `{"code":"forbidden"`},
		{"boiler", "raw.write", `{}`, `{"code":"forbidden"`},
		{"", "modbus_write", `{"address":1,"value":1}`, `{"code":"unknown_method"`},
		{"", "sendCommand", `{"command":"id"}`, `{"code":"unknown_method"`},
		{"", "status", `{}`, `{"code":"too_large"`},
		{"", "gateway_ping", `{}`, `{"code":200,"resp":"pong"}`},
		{"", "gateway_devices", `{}`, `{"code":200,"resp":{"boiler":"modbus","meter":"modbus"}}`},
		{"", "gateway_version", `{}`, `{"code":200,"resp":{"current_version":"dev","latest_version":"dev"}}`},
		{"", "gateway_stats", `{}`, `{"eventsProduced":0,"eventsSent":0,"modbusEventsProduced":0,"modbusEventsSent":0}`},
		{"", "gateway_reboot", `1`, `{"code":404,"error":"Method not found"}`},
		{"", "gateway_device_renamed", `5`, `{"code":"bad_request"`},
	} {
		if got := r.reply(r.Call(c[0], c[1], c[2])); !strings.HasPrefix(got, c[3]) {
			t.Errorf("%q: got %.200s", c, got)
		}
	}
	r.wantWrites("boiler.setpoint=18446744073709551615", "meter.limit=true", "boiler.p=1", "meter.p=2")
}

func TestAMethodCanGiveItsOwnValueAndReply(t *testing.T) {
	r := newRig(t, tbsim.Options{}, `
devices:
  meter:
    methods:
      reset: {write: limit, value: 0, reply: success}
      set: {write: limit, default: 5}
      call: {write: limit, reply: output}`).dial()
	for _, c := range []struct{ method, params, want string }{
		{"reset", "9", `{"success":true}`},
		{"set", "null", "5"},
		{"set", "6", "6"},
		{"call", "7", `{"result":{"result":null}}`},
	} {
		if got := r.reply(r.Call("meter", c.method, c.params)); got != c.want {
			t.Errorf("%s(%s) answered %s", c.method, c.params, got)
		}
	}
	r.wantWrites("meter.limit=0", "meter.limit=5", "meter.limit=6", "meter.limit=7")
}

func TestThePythonGatewaysRawMethodsAreOff(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	for _, method := range []string{"get", "set"} {
		got := r.reply(r.Call("boiler", method, `"type=16int;functionCode=6;objectsCount=1;address=1;value=5;"`))
		if !strings.HasPrefix(got, `{"code":"unknown_method"`) {
			t.Errorf("%s: got %s", method, got)
		}
	}
	r.wantWrites()
}

// Calls and answers share a topic, so a plain broker hands each answer back.
func TestAnAnswerThatComesBackIsNotACall(t *testing.T) {
	r := newRig(t, tbsim.Options{}, methods).dial()
	answer := `{"device":"boiler","id":7,"data":{"method":"set","params":99}}`
	r.conn.(*conn).handle(mqttconn.Incoming{Topic: topicRPC, Payload: []byte(answer), Sent: time.Now()})
	r.reply(r.Call("boiler", "set", "60"))
	r.wantWrites("boiler.setpoint=60")
}

func TestARedeliveredRPCRunsOnce(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			r := newRig(t, tbsim.Options{}, methods).dial()
			r.Ignore(topicRPC)
			call := r.Call("boiler", "set", "60")
			r.awaitTopic("ignored "+topicRPC, 1)
			r.Ignore("")
			if restart {
				r.stop()
			}
			if got := r.dial().reply(call); got != "60" {
				t.Errorf("got %s", got)
			}
			r.wantWrites("boiler.setpoint=60")
		})
	}
}

func TestAFreshRPCWithAnOldIDRuns(t *testing.T) {
	r := newRig(t, tbsim.Options{}, methods)
	r.timing.redelivery = 50 * time.Millisecond
	set := func(value string) {
		r.reply(r.Call("boiler", "set", value))
		lab.Must(t, r.conn.(*conn).drain(0))
	}
	unanswered := func(value string, nth int) {
		r.Ignore(topicRPC)
		r.Call("boiler", "set", value)
		r.awaitTopic("ignored "+topicRPC, nth)
		r.Ignore("")
	}
	restartServer := func() {
		r.Restart()
		r.dial()
	}
	r.dial()
	set("1")
	restartServer()
	set("1") // the same call in every way, but the first had been answered
	restartServer()
	unanswered("2", 1)
	restartServer()
	set("3") // the id of a call that is still open, with other content
	restartServer()
	unanswered("4", 2)
	restartServer()
	lab.Eventually(t, "the time for a repeat to pass", func() bool {
		return r.conn.(*conn).openFor("boiler") > r.timing.redelivery
	})
	set("4")
	r.wantWrites(strings.Fields("boiler.setpoint=1 boiler.setpoint=1 boiler.setpoint=2 boiler.setpoint=3 " +
		"boiler.setpoint=4 boiler.setpoint=4")...)
}

func TestSharedAttributesWriteOnlyWhatIsNew(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "")
	var want []string
	wrote := func(values ...string) {
		t.Helper()
		for _, v := range values {
			want = append(want, "boiler.setpoint="+v)
		}
		r.wantWrites(want...)
	}
	r.Share("boiler", "setpoint", "60")
	r.dial()
	wrote("60")
	r.stop()
	r.dial()
	wrote()
	r.Share("boiler", "temp", "1") // it has not opted in
	r.Share("boiler", "setpoint", "60")
	wrote("60")
	r.Hangup()
	r.Share("boiler", "setpoint", "61")
	r.dial()
	wrote("61")
	r.Share("boiler", "setpoint", "")
	wrote()

	r.locked(func() { r.failure = command.Errorf(command.DeviceError, "no connection") })
	r.Share("boiler", "setpoint", "62")
	wrote("62")
	r.locked(func() { r.failure = command.Errorf(command.OutcomeUnknown, "no reply") })
	r.dial()
	wrote("62")
	r.dial()
	wrote()
}

func TestSharedAttributesReachTheRules(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "shared_attributes: [limit]")
	saw := func(device, key string, want message.Value) {
		t.Helper()
		lab.Eventually(t, device+"."+key+" = "+want.String(), func() (seen bool) {
			r.locked(func() {
				seen = slices.ContainsFunc(r.injected, func(m *message.Message) bool {
					return m.Device == device && slices.Contains(m.Schema.Names, key) && m.Get(key).Equal(want) && !m.GoesTo("tb")
				})
			})
			return seen
		})
	}
	r.Share("meter", "limit", "5")
	r.Share("", "limit", "6")
	r.dial()
	saw("meter", "limit", message.IntValue(5))
	saw("", "limit", message.IntValue(6))
	r.Share("meter", "mode", `"eco"`)
	saw("meter", "mode", message.TextValue("eco"))
	r.Share("", "limit", "")
	saw("", "limit", deleted)
	r.stop()
	r.Share("meter", "mode", `"off"`)
	r.Share("meter", "limit", "")
	r.dial()
	saw("meter", "mode", message.TextValue("off"))
	saw("meter", "limit", deleted)
}

func TestRenames(t *testing.T) {
	r := newRig(t, tbsim.Options{}, methods).dial()
	ts := int64(0)
	knownAs := func(name string) {
		t.Helper()
		ts++
		r.deliver(at(ts, "telemetry", "boiler", "temp", ts))
		if got := r.Device(name).Latest("temp"); got != ts || len(r.Names()) != 2 {
			t.Fatalf("%s has %v, and the server knows %q", name, got, r.Names())
		}
		r.reply(r.Call(name, "set", fmt.Sprint(ts)))
	}
	if got := r.reply(r.Rename("boiler", "Hall")); got != `{"success":true}` {
		t.Errorf("got %s", got)
	}
	knownAs("Hall")
	r.stop()
	r.Rename("Hall", "Cellar") // while the gateway is away
	r.dial()
	knownAs("Cellar")
	r.reply(r.Rename("Cellar", ""))
	knownAs("boiler")
	r.wantWrites("boiler.setpoint=1", "boiler.setpoint=2", "boiler.setpoint=3")
}

func TestADeviceNeverPublishesUnderAnothersName(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	r.reply(r.Rename("boiler", "pump"))
	r.deliver(at(1, "telemetry", "boiler", "n", 1), at(2, "telemetry", "pump", "n", 2))
	renamed := r.Device("pump").Latest("n")
	added := r.Device("pump (2)").Latest("n")
	if renamed != int64(1) || added != int64(2) {
		t.Errorf("the renamed device has %v, and the added one %v", renamed, added)
	}
}

func TestAPointThatAReloadHasUnsharedIsNotWritten(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "")
	r.timing.tick = time.Hour
	r.dial().locked(func() { r.devices[0].Points = nil })
	r.Share("boiler", "setpoint", "60")
	r.wantWrites()
}

func TestADeviceThatOtherSitesMayShareTakesNoWrite(t *testing.T) {
	r := newRig(t, tbsim.Options{ProvisionKey: "k"}, "provision: {key: k, secret: k}"+methods).dial()
	r.Share("boiler", "setpoint", "60")
	if got := r.reply(r.Call("boiler", "set", "61")); !strings.Contains(got, "device_name") {
		t.Errorf("a write answered %s", got)
	}
	if got := r.reply(r.Call("boiler", "get", "null")); got != "21.5" {
		t.Errorf("a read answered %s", got)
	}
	r.reply(r.Call("", "write", `{"device":"meter","point":"p","value":2}`))
	r.wantWrites("meter.p=2")

	r.stop()
	r.yaml += "\ndevice_name: '{device}'"
	r.dial().wantWrites("meter.p=2", "boiler.setpoint=60")
}
