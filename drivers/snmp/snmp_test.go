//go:build !slim

package snmp

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gosnmp/gosnmp"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/internal/message"
)

func expect(t *testing.T, d *drivertest.Device, want string) {
	t.Helper()
	if got := d.Now(); !strings.HasPrefix(got, want) {
		t.Errorf("read %s, want %s", got, want)
	}
}

func TestMissingObjectsAndTextAreNeverZero(t *testing.T) {
	a := startAgent(t)
	a.put("1.3.1", gosnmp.Integer, 215)
	a.put("1.3.2", gosnmp.OctetString, "21.5")
	a.put("1.3.3", gosnmp.Integer, -1)
	a.put("1.3.4", gosnmp.OctetString, "n/a?")
	a.put("1.3.5", gosnmp.OctetString, "\x00\x1b\xff")
	a.put("1.3.6", gosnmp.Counter64, uint64(math.MaxUint64))
	for _, version := range []string{"1", "2c"} {
		d := a.open(t, "version: "+version, `gone: {oid: 1.3.9}, a: {oid: .1.3.01, scale: 0.1}, b: {oid: 1.3.2, as: number},
  lost: {oid: 1.3.8}, c: {oid: 1.3.3, no_value: [-1]}, d: {oid: 1.3.4, scale: 2},
  e: {oid: 1.3.5}, f: {oid: 1.3.5, as: hex}, g: {oid: 1.3.6}`)
		expect(t, d, `gone=! a=21.5 b=21.5 lost=! c=! d=! e=! f="001bff" g=18446744073709551615`)
	}
}

func TestAReplyWithAnotherIDOrOIDIsNoValue(t *testing.T) {
	a := startAgent(t)
	a.put("1.3.1", gosnmp.Integer, 1)
	for _, spoil := range []func(*gosnmp.SnmpPacket){
		func(reply *gosnmp.SnmpPacket) { reply.RequestID = 0 },
		func(reply *gosnmp.SnmpPacket) { reply.Variables[0].Name = ".1.3.2" },
		func(reply *gosnmp.SnmpPacket) { reply.Variables = append(reply.Variables, reply.Variables...) },
	} {
		a.misbehave(func(_, reply *gosnmp.SnmpPacket) bool {
			spoil(reply)
			return true
		})
		expect(t, a.open(t, "", "a: {oid: 1.3.1}"), "error: the agent's reply is not for the request")
	}
}

func TestRepliesFromAnotherAddressNeedAnySource(t *testing.T) {
	a := startAgent(t)
	a.put("1.3.1", gosnmp.Integer, 1)
	a.mu.Lock()
	a.elsewhere = true
	a.mu.Unlock()
	expect(t, a.open(t, "timeout: 20ms", "a: {oid: 1.3.1}"), "error: no reply")
	expect(t, a.open(t, "any_source: true", "a: {oid: 1.3.1}"), "a=1")
}

const twoPorts = "x: {oid: 1.3.2, row_by: 1.3.1, row: x, writable: true}, y: {oid: 1.3.2, row_by: 1.3.1, row: y}"

func (a *fakeAgent) putRow(index, name string, value int) {
	a.put("1.3.1."+index, gosnmp.OctetString, name)
	a.put("1.3.2."+index, gosnmp.Integer, value)
}

func TestRequestsThatAreTooBigAreHalved(t *testing.T) {
	a := startAgent(t)
	a.putRow("1", "x", 10)
	a.putRow("2", "y", 20)
	a.misbehave(func(request, reply *gosnmp.SnmpPacket) bool {
		if len(request.Variables) > 2 || request.MaxRepetitions > 2 {
			reply.Error = gosnmp.TooBig
		}
		return request.MaxRepetitions <= firstBulk
	})
	expect(t, a.open(t, "", twoPorts), "x=10 y=20")
}

func TestRowsAreFollowedByName(t *testing.T) {
	a := startAgent(t)
	a.putRow("1", "x", 10)
	a.putRow("2", "y", 20)
	d := a.open(t, "write_community: private", twoPorts)
	expect(t, d, "x=10 y=20")
	a.putRow("1", "y", 21)
	a.putRow("2", "x", 11)
	expect(t, d, "x=11 y=21")
	a.putRow("2", "z", 0)
	a.putRow("3", "x", 12)
	err := d.Write(t.Context(), "x", message.IntValue(5))
	if got := a.written(); err != nil || !slices.Equal(got, []string{".1.3.2.3 Integer 5 by private"}) {
		t.Errorf("wrote %q: %v", got, err)
	}
	a.putRow("1", "w", 0)
	a.putRow("2", "y", 21)
	a.putRow("3", "y", 22)
	expect(t, d, "x=! y=!")
}

func TestAWalkThatFailsOrNeverEndsIsNoSuccess(t *testing.T) {
	for want, spoil := range map[string]func(*gosnmp.SnmpPacket){
		"GenErr":   func(reply *gosnmp.SnmpPacket) { reply.Error = gosnmp.GenErr },
		"a circle": func(reply *gosnmp.SnmpPacket) { reply.Variables[0].Name = ".1.3.1.1" },
		"over 5 obj": func(reply *gosnmp.SnmpPacket) {
			reply.Variables[0] = gosnmp.SnmpPDU{Name: reply.Variables[0].Name + ".1", Type: gosnmp.Null}
		},
	} {
		a := startAgent(t)
		a.putRow("1", "x", 10)
		a.misbehave(func(_, reply *gosnmp.SnmpPacket) bool {
			spoil(reply)
			return true
		})
		s := a.open(t, "", twoPorts).Device.(*device).session
		if err := s.walk(t.Context(), ".1.3", 5, func(gosnmp.SnmpPDU) {}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestASetIsSentOnce(t *testing.T) {
	a := startAgent(t)
	a.put("1.3.1", gosnmp.Integer, 0)
	a.misbehave(func(request, _ *gosnmp.SnmpPacket) bool { return request.PDUType != gosnmp.SetRequest })
	d := a.open(t, "retries: 10, timeout: 200ms", "a: {oid: 1.3.1, writable: true}")
	if err := d.Write(t.Context(), "a", message.IntValue(1)); !errors.Is(err, drivers.ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
	expect(t, d, "a=0")
	if got := a.written(); len(got) != 1 {
		t.Errorf("wrote %q", got)
	}
}

func TestAReportDoesNotHaveASetSentAgain(t *testing.T) {
	for _, counter := range []string{outOfTime, unknownEngine} {
		a := startAgent(t)
		a.put("1.3.1", gosnmp.Integer, 0)
		a.misbehave(func(request, reply *gosnmp.SnmpPacket) bool {
			if request.PDUType == gosnmp.SetRequest {
				report(reply, counter)
			}
			return true
		})
		d := a.open(t, "username: op", "a: {oid: 1.3.1, writable: true}")
		err := d.Write(t.Context(), "a", message.IntValue(1))
		expect(t, d, "a=0")
		if got := a.written(); len(got) != 1 || !errors.Is(err, drivers.ErrOutcomeUnknown) {
			t.Errorf("wrote %q: %v", got, err)
		}
	}
}

func TestNoSetIsSentLateOrOnceItsPermissiveHasGone(t *testing.T) {
	a := startAgent(t)
	a.put("1.3.1", gosnmp.Integer, 0)
	d := a.open(t, "", "a: {oid: 1.3.1, writable: true}")
	d.RefusesOverdue("a", message.IntValue(1))
	permitted, forbid := context.WithCancelCause(t.Context())
	a.misbehave(func(_, _ *gosnmp.SnmpPacket) bool {
		forbid(drivers.ErrNotPermitted)
		return true
	})
	ctx := drivers.WithTerms(t.Context(), drivers.Terms{Check: func() error { return context.Cause(permitted) }})
	err := d.Write(ctx, "a", message.IntValue(1))
	expect(t, d, "a=0")
	if !errors.Is(err, drivers.ErrNotPermitted) || errors.Is(err, drivers.ErrOutcomeUnknown) || len(a.written()) > 0 {
		t.Errorf("wrote %q: %v", a.written(), err)
	}
}

func TestAValueIsWrittenExactlyOrNotAtAll(t *testing.T) {
	for _, c := range []struct {
		kind        gosnmp.Asn1BER
		now         any
		point, json string
		want        string // empty if it is refused
	}{
		{gosnmp.Integer, 0, "scale: 0.1", "21.5", "Integer 215"},
		{gosnmp.Integer, 0, "scale: 0.1", "21.55", ""},
		{gosnmp.Integer, 0, "scale: 0.1, round: 1", "21.56", "Integer 216"},
		{gosnmp.Integer, 0, "", "2147483648", ""},
		{gosnmp.Integer, 0, "", `"on"`, ""},
		{gosnmp.Integer, 0, "enum: {1: up, 2: down}", `"down"`, "Integer 2"},
		{gosnmp.Gauge32, uint(0), "", "-1", ""},
		{gosnmp.Gauge32, uint(0), "", "4294967295", "Gauge32 4294967295"},
		{gosnmp.OctetString, "", "as: number", "21.5", "OctetString 21.5"},
		{gosnmp.OctetString, "", "", `"shed"`, "OctetString shed"},
		{gosnmp.OctetString, "", "", `"0012"`, "OctetString 0012"},
		{gosnmp.OctetString, "", "", "1.50", ""},
		{gosnmp.OctetString, "", "", "true", ""},
		{gosnmp.OctetString, "", "as: text", "12", "OctetString 12"},
		{gosnmp.OctetString, "", "as: hex", "41", "OctetString A"},
		{gosnmp.OctetString, "", "as: hex", `"4142"`, "OctetString AB"},
		{gosnmp.Integer, 1, "as: bool", "false", "Integer 0"},
		{gosnmp.Integer, 0, "as: bool", "true", "Integer 1"},
		{gosnmp.Integer, 2, "as: bool", "false", ""},
		{gosnmp.Integer, 3, "as: bool", "true", ""},
		{gosnmp.NoSuchObject, nil, "set_as: timeticks", "7", "TimeTicks 7"},
		{gosnmp.NoSuchObject, nil, "", "7", ""},
	} {
		a := startAgent(t)
		a.put("1.3.1", c.kind, c.now)
		var v message.Value
		_ = v.UnmarshalJSON([]byte(c.json))
		err := a.open(t, "", "a: {oid: 1.3.1, writable: true, "+c.point+"}").Write(t.Context(), "a", v)
		got := strings.TrimSuffix(strings.TrimPrefix(strings.Join(a.written(), ""), ".1.3.1 "), " by public")
		if got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: wrote %q: %v", c, got, err)
		}
	}
}

func TestCountersTellAWrapFromARestart(t *testing.T) {
	const top = math.MaxUint32
	type step struct {
		seconds int
		uptime  uint32
		count   uint
		want    message.Value
	}
	rose := message.IntValue
	for name, steps := range map[string][]step{
		"a wrap":                 {{0, 500, top - 9, message.Value{}}, {10, 1500, 20, rose(30)}},
		"a restart":              {{0, 90000, top - 9, message.Value{}}, {10, 300, 20, restarted}, {20, 1300, 25, rose(5)}},
		"one in an outage":       {{0, 1000, 50, message.Value{}}, {600, 30000, 900, restarted}},
		"one after 300 days":     {{0, 2600e6, top - 9, message.Value{}}, {10, 300, 20, restarted}},
		"the uptime's wrap":      {{0, top - 499, 50, message.Value{}}, {10, 500, 60, rose(10)}},
		"cleared by hand":        {{0, 0, 4e9, message.Value{}}, {10, 1000, 4e9 + 50, rose(50)}, {20, 2000, 7, cleared}},
		"wraps that were missed": {{0, 0, 0, message.Value{}}, {10, 1000, 1e9, rose(1e9)}, {110, 11000, 2e9, mayWrap}},
	} {
		f := &field{pointSettings: pointSettings{Counter: "increase"}}
		var last sample
		for _, s := range steps {
			at := time.Unix(int64(s.seconds), 0)
			var got message.Value
			got, last = f.follow(last, gosnmp.SnmpPDU{Name: ".1.3", Type: gosnmp.Counter32, Value: s.count},
				gosnmp.SnmpPDU{Value: s.uptime}, &session{asked: at, answered: at})
			if got != s.want {
				t.Errorf("%s, at %d s: got %v, want %v", name, s.seconds, got, s.want)
			}
		}
	}
}

// The agent refreshes its counter seldom, so over the moment since a poll it stands still or leaps.
func TestARateThatIsReadJustAfterAPollSpansAWholePoll(t *testing.T) {
	a := startAgent(t)
	d := a.open(t, "", "rate: {oid: 1.3.1, counter: rate}, rise: {oid: 1.3.1, counter: increase}")
	set := func(uptime uint32, count uint64) {
		a.put(sysUpTime[1:], gosnmp.TimeTicks, uptime)
		a.put("1.3.1", gosnmp.Counter64, count)
	}
	poll := func(want string) {
		t.Helper()
		m, err := d.Device.(*device).read(t.Context(), true)
		if err != nil {
			t.Fatal(err)
		}
		if got := drivertest.Text(m); got != want {
			t.Errorf("polled %s, want %s", got, want)
		}
	}
	set(100, 1000)
	expect(t, d, "rate=! rise=!")
	poll("")
	set(101, 1000)
	expect(t, d, "rate=! rise=0")
	set(149, 1490)
	poll("rate=1000 rise=490")
	set(150, 1490)
	expect(t, d, "rate=980 rise=0")
	set(199, 1990)
	poll("rate=1000 rise=500")
}

func TestA64BitCounterIsNeverTakenToHaveWrapped(t *testing.T) {
	last := sample{count: math.MaxUint32 - 9, pace: 3}
	if increase, problem := (sample{count: 20}).increaseOver(last, gosnmp.Counter64, 10); problem != cleared {
		t.Errorf("a fall gave an increase of %d", increase)
	}
	if increase, _ := (sample{count: math.MaxUint32 + 21}).increaseOver(last, gosnmp.Counter64, 10); increase != 30 {
		t.Errorf("a step past 32 bits gave an increase of %d", increase)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	const point = "\npoints: {a: {oid: 1.3.1}}"
	const device = "snmp: {url: 'udp://h'}\n"
	drivertest.Refuses(t, Driver, map[string]string{
		device: "needs `points`",
		device + "points: {a: {oid: sysUpTime.0}}":                                     "an OID in numbers",
		device + "points: {a: {oid: 1.3, row: eth}}":                                   "needs `row_by`",
		"snmp: {url: 'tcp://h'}" + point:                                               "must be udp://",
		"snmp: {url: 'udp://h', username: u, auth_password: longenough}" + point:       "go together",
		"snmp: {url: 'udp://h', username: u, auth: sha, auth_password: short}" + point: "at least 8",
	})
}
