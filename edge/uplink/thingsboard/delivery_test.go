package thingsboard

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/uplink"
	"tidegate/internal/message"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

func TestChildrenConnectBeforeTheirData(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	r.deliver(
		at(5, "telemetry", "boiler", "temp", 1),
		at(6, "telemetry", "meter", "kw", 2),
		at(7, "telemetry", "boiler", "temp", 3),
		at(8, "telemetry", "found", "x", 4),
	)
	got := slices.DeleteFunc(r.Topics(), func(topic string) bool { return topic == topicOwnAttributes })
	want := []string{
		"v1/devices/me/rpc/request/1", "v1/devices/me/attributes/request/1",
		"v1/gateway/connect boiler", "v1/gateway/attributes/request boiler",
		"v1/gateway/connect meter", "v1/gateway/attributes/request meter", "v1/devices/me/attributes/request/0",
		"v1/gateway/attributes boiler", "v1/gateway/attributes meter",
		"v1/gateway/connect found", "v1/gateway/attributes/request found", "v1/devices/me/attributes/request/0",
		"v1/gateway/telemetry boiler", "v1/gateway/telemetry meter", "v1/gateway/telemetry found",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	boiler := r.Device("boiler")
	if boiler.Profile != "heater" || r.Device("meter").Profile != "default" || boiler.Attributes["connectorType"] != "modbus" ||
		!reflect.DeepEqual(boiler.Series["temp"], map[int64]any{5: int64(1), 7: int64(3)}) {
		t.Errorf("the server has %+v", boiler)
	}
}

func TestManyChildrenConnectWithinTheLimit(t *testing.T) {
	r := newRig(t, tbsim.Options{Devices: tbsim.Limits{Messages: "40:1"}}, "")
	for i := range 30 { // at three tokens each
		r.devices = append(r.devices, command.Device{Name: fmt.Sprint("pump", i), Profile: "pump"})
	}
	r.dial()
	for _, d := range r.devices[2:] {
		if got := r.Device(d.Name); !got.Connected || got.Profile != "pump" {
			t.Errorf("%s is %+v", d.Name, got)
		}
	}
}

func TestNumbersKeepTheirType(t *testing.T) {
	tenth := 0.1
	for _, c := range []struct {
		v    message.Value
		want any
	}{
		{message.IntValue(21), int64(21)},
		{message.IntValue(math.MinInt64), int64(math.MinInt64)},
		{message.UintValue(math.MaxUint64), "18446744073709551615"},
		{message.Float64Value(21), 21.0},
		{message.DecimalValue(210, 1), 21.0},
		{message.DecimalValue(123456789012345678, 18), 0.1234567890123457},
		{message.Float64Value(tenth * 3), 0.3},
		{message.Float64Value(1.5e-7), 1.5e-7},
		{message.Float64Value(1.5e-20), 0.0},
		{message.Float64Value(3e-16), 0.0},
		{message.Float64Value(9999999), 9999999.0},
		{message.Float64Value(10000000), int64(10000000)},
		{message.Float64Value(10000000.5), 10000000.5},
		{message.Float64Value(-6e20), "-600000000000000000000"},
		{message.Float32Value(0.1), 0.1},
		{message.BoolValue(true), true},
		{message.TextValue(`a"b`), `a"b`},
	} {
		if text := appendValue([]byte("1.5"), c.v)[3:]; tbsim.Typed(text) != c.want {
			t.Errorf("%v is sent as %s and stored as %#v, want %#v", c.v, text, tbsim.Typed(text), c.want)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		f := math.Ldexp(random.NormFloat64(), random.IntN(120)-100)
		if got, ok := tbsim.Typed(appendValue(nil, message.Float64Value(f))).(float64); !ok || math.Abs(got-f) > 5e-16 {
			t.Fatalf("%v is stored as %v", f, got)
		}
	}
}

func TestOnlyGoodValuesAreSent(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	early := at(3, "telemetry", "meter", "kw", 1, "nan", message.Float64Value(math.NaN()))
	early.Stamp.Unsynced = true
	r.deliver(at(1, "telemetry", "meter", "kw", message.BadValue("timeout")))
	r.deliver(early)
	got := r.Device("meter").Series
	want := (map[string]map[int64]any{"kw": {3: int64(1)}, "ts_unsynced": {3: true}})
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestReadingsInOneMillisecondAreAllKept(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	batch := []*message.Message{
		at(5, "telemetry", "meter", "n", 1), at(5, "telemetry", "meter", "n", 1), at(5, "telemetry", "meter", "other", 1),
		at(5, "telemetry", "meter", "n", 2), at(6, "telemetry", "meter", "n", 3), at(9, "telemetry", "meter", "n", 4),
	}
	for _, from := range []int{0, 3, 0} { // a repeat lands where the first did
		r.deliver(batch[from:]...)
		want := map[string]map[int64]any{"n": {5: int64(1), 6: int64(2), 7: int64(3), 9: int64(4)}, "other": {5: int64(1)}}
		if got := r.Device("meter").Series; !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestReadingsWithOtherKeysBesideOneInCommonAreAllKept(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	r.deliver(
		at(5, "telemetry", "meter", "n", 1),
		at(5, "telemetry", "meter", "n", 2, "other", 2),
		at(5, "telemetry", "meter", "other", 3),
		at(5, "telemetry", "meter", "n", 4),
	)
	want := map[string]map[int64]any{"n": {5: int64(1), 6: int64(2), 7: int64(4)}, "other": {6: int64(2), 7: int64(3)}}
	if got := r.Device("meter").Series; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// backlog is polls of three devices, in turn. Each value is its time.
func backlog(polls, width int) (batch []*message.Message) {
	for i := range polls {
		var pairs []any
		for key := range width {
			pairs = append(pairs, fmt.Sprint("k", key), message.IntValue(int64(i+1)))
		}
		batch = append(batch, at(int64(i+1), "telemetry", []string{"boiler", "meter", "found"}[i%3], pairs...))
	}
	return batch
}

func (r *rig) wantStored(batch []*message.Message) {
	r.t.Helper()
	stored := map[string]tbsim.Device{}
	for _, name := range r.Names() {
		stored[name] = r.Device(name)
	}
	for _, m := range batch {
		for i, key := range m.Schema.Names {
			if got := stored[m.Device].Series[key][m.Stamp.Unix]; got != m.Values[i].Int() {
				r.t.Fatalf("%s.%s at %d is %v", m.Device, key, m.Stamp.Unix, got)
			}
		}
	}
}

func TestADrainKeepsWithinTheReportedLimits(t *testing.T) {
	for name, c := range map[string]struct {
		o     tbsim.Options
		batch []*message.Message
	}{
		"messages":           {tbsim.Options{Devices: tbsim.Limits{Messages: "5:1", Telemetry: "4:1,100:60"}}, backlog(3000, 2)},
		"points":             {tbsim.Options{Devices: tbsim.Limits{Points: "2000:1"}}, backlog(400, 10)},
		"a reading too wide": {tbsim.Options{Devices: tbsim.Limits{Points: "200:1"}}, backlog(1, 350)},
		"bytes":              {tbsim.Options{MaxPayload: 1024}, backlog(30, 300)},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.o, "").dial()
			r.deliver(c.batch...)
			r.wantStored(c.batch)
		})
	}
}

func TestUnreportedLimitsSlowADrainAndLoseNothing(t *testing.T) {
	for _, old := range []bool{false, true} {
		t.Run(fmt.Sprint("old=", old), func(t *testing.T) {
			r := newRig(t, tbsim.Options{Old: old, Tenant: tbsim.Limits{Points: "600:1"}}, "").dial()
			batch := backlog(1, 700)
			for rest := batch; len(rest) > 0; {
				n, err := r.send(rest...)
				if refusal, ok := errors.AsType[*uplink.Refusal](err); ok && refusal.Permanent {
					t.Fatal("a rate limit was taken for a fault of the message")
				} else if err != nil {
					r.dial()
					continue
				}
				rest = rest[n:]
			}
			if _, limited := r.Counts(); limited == 0 {
				t.Error("the limit was never met")
			}
			r.wantStored(batch)
		})
	}
}

func TestRefusals(t *testing.T) {
	r := newRig(t, tbsim.Options{Reject: "poison", MaxDevices: 2}, "").dial()
	good := at(1, "telemetry", "meter", "kw", 1)
	huge := at(2, "telemetry", "meter", "text", strings.Repeat("x", 70_000))
	if n, err := r.send(good, huge, good); n != 1 || err != nil {
		t.Errorf("the run before an oversize value: %d, %v", n, err)
	}
	for _, c := range []struct {
		batch     []*message.Message
		permanent bool
		text      string
	}{
		{[]*message.Message{huge}, true, "over the server's limit"},
		{[]*message.Message{good, at(3, "telemetry", "boiler", "poison", 1)}, true, "0x99"},
		{[]*message.Message{at(4, "telemetry", "third", "x", 1)}, false, "number of devices"},
	} {
		_, err := r.send(c.batch...)
		refusal, ok := errors.AsType[*uplink.Refusal](err)
		if !ok || refusal.Permanent != c.permanent || !strings.Contains(refusal.Reason, c.text) {
			t.Errorf("want %q, permanent %v; got %#v", c.text, c.permanent, err)
		}
	}
}

func TestOnlyRefusalsOfTheContentArePermanent(t *testing.T) {
	for code, permanent := range map[byte]bool{0x80: false, 0x83: true, 0x90: true, 0x99: true} {
		t.Run(fmt.Sprintf("%#x", code), func(t *testing.T) {
			r := newRig(t, tbsim.Options{Reject: "poison", RejectWith: code}, "").dial()
			_, err := r.send(at(1, "telemetry", "meter", "poison", 1))
			if refusal, ok := errors.AsType[*uplink.Refusal](err); !ok || refusal.Permanent != permanent {
				t.Errorf("got %#v", err)
			}
		})
	}
}

func TestAServerThatNeverGivesItsLimits(t *testing.T) {
	r := newRig(t, tbsim.Options{
		Silent:     true,
		MaxPayload: 2048,
		Devices:    tbsim.Limits{Telemetry: "10:1"},
	}, `limits: {payload: 2KiB, devices: {telemetry: "10:1"}}`)
	r.timing.answer = 50 * time.Millisecond
	batch := backlog(120, 10)
	r.dial().deliver(batch...)
	r.wantStored(batch)
}

func TestADeviceThatIsNoGatewayIsNamedAsTheCause(t *testing.T) {
	r := newRig(t, tbsim.Options{NotGateway: true}, "")
	r.timing.connect = 100 * time.Millisecond
	if err := r.tryDial(); !errors.Is(err, errNoAck) {
		t.Errorf("got %v", err)
	}
}

func TestOldAttributesNeverReplaceNewer(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	r.deliver(at(1, "attributes", "meter", "fw", "a"), at(3, "attributes", "meter", "fw", "c"))
	r.dial().deliver(at(2, "attributes", "meter", "fw", "b", "serial", "s"))
	if got := r.Device("meter").Attributes; got["fw"] != "c" || got["serial"] != "s" {
		t.Errorf("got %v", got)
	}
}

func TestAlarmsAndEvents(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	r.locked(func() { r.devices[1].State = "offline" })
	r.deliver(at(
		9,
		"alarm",
		"boiler",
		"alarm",
		"overheat",
		"state",
		"created",
	), at(9, "audit", "mistyped", "result", "unknown_device"),
		at(9, "audit", "boiler", "result", "ok"), at(9, "offline", "meter", "reason", "timeout"))
	want := `,"values":{"alarm":"overheat","state":"created"}}`
	if got, _ := r.Device("boiler").Series["alarm_overheat"][9].(json.RawMessage); !strings.HasSuffix(string(got), want) {
		t.Errorf("got %s", got)
	}
	if own := r.Device(""); len(own.Series["event_audit"]) != 2 || len(own.Series["event_offline"]) != 1 || len(r.Names()) != 2 {
		t.Errorf("the gateway has %v, and the children %q", own.Series, r.Names())
	}
	lab.Eventually(t, "the disconnect", func() bool { return !r.Device("meter").Connected })
	r.deliver(at(10, "online", "meter"))
	lab.Eventually(t, "the connect", func() bool { return r.Device("meter").Connected })
}

func TestChildrenFollowTheConfig(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "").dial()
	r.locked(func() { r.devices[1] = command.Device{Name: "pump", Profile: "motor"} })
	lab.Eventually(t, "the change", func() bool { return !r.Device("meter").Connected && r.Device("pump").Profile == "motor" })
}

func TestQuietChildrenAreKeptAlive(t *testing.T) {
	r := newRig(t, tbsim.Options{Inactivity: 200 * time.Millisecond}, "")
	r.timing.quiet = 30 * time.Millisecond
	r.dial().awaitTopic("v1/gateway/attributes/request meter", 10)
	if got := r.reply(r.Call("meter", "ping", "{}")); got != "{}" {
		t.Errorf("got %s", got)
	}
}

func TestDashboardKeys(t *testing.T) {
	r := newRig(t, tbsim.Options{}, "statistics: 1s\nlogs: true\ndevices: {heater: {connector: Plant}}").dial()
	r.deliver(at(1, "telemetry", "boiler", "a", 1, "b", 2))
	var plant struct {
		Plant struct{ ConvertersTsProduced int }
	}
	lab.Eventually(t, "statistics", func() bool {
		for _, v := range r.Device("").Series["connectorsStats"] {
			lab.Must(t, json.Unmarshal(v.(json.RawMessage), &plant))
			if plant.Plant.ConvertersTsProduced == 2 {
				return true
			}
		}
		return false
	})
	own := r.Device("")
	var machine struct{ FreeMemory, DiskUsage float64 }
	lab.Must(t, json.Unmarshal(own.Latest("machineStats").(json.RawMessage), &machine))
	if !strings.Contains(fmt.Sprintf("%s", own.Latest("serviceStats")), `"storageMsgCount":7`) ||
		machine.FreeMemory <= 0 ||
		machine.DiskUsage <= 0 ||
		own.Latest("ALL_ERRORS_COUNT") != int64(1) ||
		len(own.Series["LOGS"]) != 2 ||
		own.Attributes["Version"] != dashboardVersion ||
		fmt.Sprintf("%s", own.Attributes["active_connectors"]) != `["Plant","modbus"]` {
		t.Errorf("got %v and %v", own.Series, own.Attributes)
	}
}

func TestABudgetUsesFourFifthsOfEveryBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var limit rateLimit
		lab.Must(t, limit.Telemetry.UnmarshalText([]byte("10:1; 300:60,0:0,")))
		b := budget{timing: &usualTiming}
		b.set(limit)
		began := time.Now()
		n := 0
		for ; time.Since(began) < 10*time.Minute; n++ {
			lab.Must(t, b.spend(t.Context(), dataCost(1)))
		}
		if want := 240 + 10*240; n < want-2 || n > want+2 {
			t.Errorf("%d publications in ten minutes, want %d", n, want)
		}
	})
}

func BenchmarkPack(b *testing.B) {
	for _, width := range []int{100, 1000} {
		b.Run(fmt.Sprint(width, " points"), func(b *testing.B) {
			batch := backlog(30, width)
			p := newPacker()
			values := 0
			for b.Loop() {
				n, _ := p.pack(batch, bounds{sendBytes, 65000, math.MaxInt32, math.MaxInt32})
				values += n * width
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(values), "ns/value")
		})
	}
}

// The window holds 80, so the run fills it several times and ends part of the way through.
func TestARunOfManyDevicesArrivesWhole(t *testing.T) {
	certificate, ca := selfSigned(t)
	l := tls.NewListener(lab.Listen(t), &tls.Config{Certificates: []tls.Certificate{certificate}})
	r := startRig(
		t,
		tbsim.Options{Login: tbsim.Login{Username: "tok"}},
		l,
		fmt.Sprintf("url: mqtts://%s\ntoken: tok\ntls: {ca_file: %s}", l.Addr(), ca),
	)
	var batch []*message.Message
	for i := range 250 {
		r.devices = append(r.devices, command.Device{Name: fmt.Sprint("pump", i)})
		batch = append(batch, at(7, "telemetry", fmt.Sprint("pump", i), "n", i))
	}
	r.dial().deliver(batch...)
	r.wantStored(batch)
}
