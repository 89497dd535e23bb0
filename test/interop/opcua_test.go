//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/drivertest"
	"tidegate/drivers/opcua"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// uaBench runs the driver, without the daemon, against one server.
type uaBench struct {
	*lab.OPCUA
	host *drivers.Host
}

func newUABench(t *testing.T, options lab.OPCUAOptions) *uaBench {
	b := &uaBench{OPCUA: lab.NewOPCUA(t, options).Start(), host: drivertest.Host(t)}
	b.host.Home = t.TempDir()
	return b
}

// open takes points in which @ stands for the press's namespace.
func (b *uaBench) open(t *testing.T, settings, points string) *drivertest.Device {
	entry := fmt.Sprintf("{poll: 50ms, opcua: {url: %q, timeout: 20s, %s}, points: {%s}}", b.URL, settings, points)
	return drivertest.Open(t, drivertest.Parse(t, opcua.Driver, strings.ReplaceAll(entry, "@", "nsu=urn:press;s=")), b.host)
}

func wantNow(t *testing.T, d *drivertest.Device, want string) {
	t.Helper()
	if got := d.Now(); got != want {
		t.Errorf("read %s\nwant %s", got, want)
	}
}

// awaitSent waits for a message with the text, after the given number of messages.
func awaitSent(d *drivertest.Device, after int, text string) {
	d.Await(text, func() bool {
		return slices.ContainsFunc(d.Sent()[after:], func(sent string) bool { return strings.Contains(sent, text) })
	})
}

func manyValues(n int) (points string) {
	for i := range n {
		points += fmt.Sprintf(`v%d: {node: "@v%d"}, `, i, i)
	}
	return points
}

// The server advertises a host name that does not resolve, and takes 100 nodes in a request.
func TestOPCUADriver(t *testing.T) {
	t.Parallel()
	b := newUABench(t, lab.OPCUAOptions{Values: 1200, MaxNodes: 100, TokenMillis: 3000})
	t.Run("reads each type", b.readsEachType)
	t.Run("takes status codes as qualities", b.takesQualities)
	t.Run("obeys limits and halves a refused batch", b.obeysLimits)
	t.Run("shares one session and closes it", b.sharesASession)
	t.Run("connects with each policy and login", b.connectsSecurely)
	t.Run("reads through renewals of the keys", b.survivesRenewals)
	t.Run("reports every change in order", b.reportsChanges)
	t.Run("dates changes", b.datesChanges)
	t.Run("fails a vanished node alone and finds it again", b.findsANodeAgain)
	t.Run("notices namespaces that change in a session", b.noticesNewNamespaces)
	t.Run("writes in the node's own type", b.writes)
	t.Run("calls methods once, with arguments of their own types", b.callsMethods)
}

func (b *uaBench) readsEachType(t *testing.T) {
	d := b.open(t, "security: none", `speed: {node: "@Speed"}, count: {path: Press/Count, scale: 0.1}, ratio: {node: "@Ratio"},
		big: {node: "@Big"}, on: {node: "@On", enum: {0: idle, 1: busy}}, name: {path: [Press, Name]},
		zones: {node: "@Zones", scale: 10}, zone: {node: "@Zones", index: 2}, past: {node: "@Zones", index: 3},
		high: {node: "@Speed", valid: {max: 10}}, oven: {path: Oven/Speed}, whole: {node: i=2256},
		typo: {node: "@Sped"}, lost: {path: Press/Sped}, foreign: {node: "nsu=urn:mill;s=Speed"}`)
	wantNow(t, d, `speed=12.5 count=21.5 ratio=0.1 big=18446744073709551615 on="busy" name="Presse Süd" `+
		`zones=[10,20,30] zone=3 past=! high=! oven=-999 whole=! typo=! lost=! foreign=!`)
}

func (b *uaBench) takesQualities(t *testing.T) {
	d := b.open(t, "security: none", `v: {node: "@v0"}`)
	for status, want := range map[string]message.Value{
		"GoodClamped":              message.IntValue(5),
		"UncertainLastUsableValue": message.BadValue("UncertainLastUsableValue"),
		"BadSensorFailure":         message.BadValue("BadSensorFailure"),
	} {
		b.Do(fmt.Sprintf(`set("v0", 5, %q)`, status))
		m, err := d.Read(t.Context())
		lab.Must(t, err)
		if got := m.Values[0]; got.Good() != want.Good() || got.String() != want.String() {
			t.Errorf("%s gave %v", status, got)
		}
	}
	b.Do(`set("v0", 5)`)
}

func (b *uaBench) obeysLimits(t *testing.T) {
	d := b.open(t, "security: none", manyValues(1200))
	want := b.Do(`Array.from({length: 1200}, (_, i) => "v" + i + "=" + nodes["v" + i].readValue().value.value).join(" ")`)
	wantNow(t, d, want)
	b.Do(`server.engine.serverCapabilities.operationLimits.maxNodesPerRead = 30`)
	defer b.Do(`server.engine.serverCapabilities.operationLimits.maxNodesPerRead = 100`)
	wantNow(t, d, want)
	subscribed := b.open(t, "security: none, subscribe: true", manyValues(1200)).Start()
	subscribed.Await("every value", func() bool { return strings.Count(strings.Join(subscribed.Sent(), " "), "=") >= 1200 })
	if sent := strings.Join(subscribed.Sent(), " "); strings.Contains(sent, "!") {
		t.Errorf("the subscription has bad values: %.300s", sent)
	}
}

func (b *uaBench) sharesASession(t *testing.T) {
	first := b.open(t, "security: none", `v: {node: "@Speed"}`)
	second := b.open(t, "security: none", `v: {node: "@Count"}`)
	wantNow(t, first, "v=12.5")
	wantNow(t, second, "v=215")
	const timeouts = `Object.values(server.engine._sessions).map((s) => s.sessionTimeout)`
	if got := b.Do(timeouts); got != "30000" {
		t.Errorf("the sessions' timeouts are %q, want one of 30 s", got)
	}
	first.Close()
	second.Close()
	if got := b.Do(timeouts); got != "" {
		t.Errorf("sessions are left behind: %s", got)
	}
}

func (b *uaBench) connectsSecurely(t *testing.T) {
	pin := fmt.Sprintf("fingerprint: %q, ", b.Fingerprint())
	const login = "username: operator, password: sesame, "
	for settings, want := range map[string]string{
		pin:                                   "v=12.5",
		pin + "policy: Basic256Sha256":        "v=12.5",
		pin + "policy: Aes128_Sha256_RsaOaep": "v=12.5",
		pin + "security: sign":                "v=12.5",
		pin + login:                           "v=12.5",
		pin + login + "security: none":        "v=12.5",
		pin + "username: operator, password: wrong": "BadUserAccessDenied",
		pin + "policy: Basic256":                    "does not offer",
		"":                                          "not trusted yet",
		login + "security: none":                    "not trusted yet",
		"fingerprint: " + strings.Repeat("ab", 32): "not the one that `fingerprint` names",
	} {
		d := b.open(t, settings, `v: {node: "@Speed"}`)
		if got := d.Now(); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", settings, got, want)
		}
		d.Close()
	}
}

func (b *uaBench) survivesRenewals(t *testing.T) {
	d := b.open(t, fmt.Sprintf("fingerprint: %q", b.Fingerprint()), `v: {node: "@Speed"}`)
	wantNow(t, d, "v=12.5")
	ctx, cancel := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for range 2 {
		readers.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				wantNow(t, d, "v=12.5")
				time.Sleep(5 * time.Millisecond)
			}
		})
	}
	defer readers.Wait()
	defer cancel()
	const token = `Object.values(server.engine._sessions)[0].channel.securityTokenCount >= 3`
	lab.Eventually(t, "two renewals", func() bool { return b.Do(token) == "true" })
}

func (b *uaBench) reportsChanges(t *testing.T) {
	b.Do(`set("v1", 0)`)
	d := b.open(t, "security: none, subscribe: true, refresh: 3s", `v: {node: "@v1"}, speed: {node: "@Speed"}`).Start()
	awaitSent(d, 0, "speed=12.5")
	for _, step := range [][2]string{{`1`, "v=1"}, {`2`, "v=2"}, {`3, "BadSensorFailure"`, "v=!"}, {`4`, "v=4"}} {
		before := len(d.Sent())
		b.Do(`set("v1", ` + step[0] + `)`)
		awaitSent(d, before, step[1])
	}
	awaitSent(d, 0, "v=4 speed=12.5") // the refresh
	if status := d.Feed.Status(); status.Rejects != 0 || status.Failures != 0 {
		t.Errorf("the device's status is %+v", status)
	}
}

func (b *uaBench) datesChanges(t *testing.T) {
	own := b.open(t, "security: none, subscribe: true", `v: {node: "@v2"}`).Start()
	source := b.open(t, "security: none, subscribe: true, source_time: true", `v: {node: "@v2"}`).Start()
	awaitSent(own, 0, "v=")
	awaitSent(source, 0, "v=")
	stampOf := func(d *drivertest.Device, text string) int64 {
		awaitSent(d, 0, text)
		return d.Messages()[slices.Index(d.Sent(), text)].Stamp.Unix
	}
	began := time.Now().UnixMilli()
	b.Do(fmt.Sprintf(`set("v2", -1, "Good", new Date(%d))`, began-60_000))
	if stampOf(own, "v=-1") < began || stampOf(source, "v=-1") != began-60_000 {
		t.Error("the source's time is to be used only with source_time")
	}
	b.Do(`set("v2", -2, "Good", new Date(2011, 1, 1))`)
	if stampOf(source, "v=-2") < began || source.Feed.Status().Rejects != 1 {
		t.Error("a time that is not plausible was used, or not counted")
	}
}

func (b *uaBench) findsANodeAgain(t *testing.T) {
	b.Do(`add("Tool", "Int32", 1)`)
	const points = `speed: {node: "@Speed"}, id: {node: "@Tool"}, path: {path: Press/Tool}`
	devices := []*drivertest.Device{
		b.open(t, "security: none", points).Start(),
		b.open(t, "security: none, subscribe: true", points).Start(),
	}
	awaitAll := func(texts ...string) {
		for _, d := range devices {
			for _, text := range texts {
				awaitSent(d, 0, text)
			}
		}
	}
	awaitAll("id=1", "path=1")
	b.Do(`remove("Tool")`)
	awaitAll("id=!", "path=!")
	b.Do(`add("Other", "Int32", 2, {id: "s=Tool"}); add("Tool", "Int32", 3, {id: "i=77000"})`)
	awaitAll("id=2", "path=3")
	b.Do(`remove("Tool"); add("Third", "Int32", 2, {id: "i=77000"}); add("Tool", "Int32", 4, {id: "i=77001"})`)
	awaitAll("path=4")
	for _, d := range devices {
		if status := d.Feed.Status(); status.Failures != 0 || strings.Contains(strings.Join(d.Sent(), " "), "speed=!") {
			t.Errorf("more than the one node failed: %+v", status)
		}
		if strings.Contains(strings.Join(d.Sent(), " "), "path=2") {
			t.Error("the path gave the value of the node that took over its id")
		}
	}
}

func (b *uaBench) noticesNewNamespaces(t *testing.T) {
	d := b.open(t, "security: none", `v: {node: "@Speed"}`)
	wantNow(t, d, "v=12.5")
	b.Do(`server.engine.addressSpace.registerNamespace("urn:mill").index`)
	wantNow(t, d, "error: the server's namespaces have changed")
	wantNow(t, d, "v=12.5")
}

func (b *uaBench) writes(t *testing.T) {
	d := b.open(t, "security: none", strings.ReplaceAll(`count: {node: "@Count", scale: 0.1, W}, ratio: {node: "@Ratio", W},
		big: {node: "@Big", W}, on: {node: "@On", W}, name: {path: Press/Name, W}, dwell: {node: "@Dwell", W},
		zones: {node: "@Zones", W}, zone: {node: "@Zones", index: 1, W}, serial: {node: "@Serial", W},
		mode: {node: "@Count", enum: {1: a, 70000: b}, send: never, W},
		near: {node: "@Count", round: 0, max: 9.7, send: never, W}`, "W", "writable: true"))
	for _, c := range []struct {
		point, value string
		want         error
	}{
		{"count", "-30.5", nil},
		{"ratio", "0.3", nil},
		{"big", "9007199254740993", nil},
		{"on", "false", nil},
		{"name", `"B"`, nil},
		{"dwell", "5", nil},
		{"zones", "[4,5,6]", nil},
		{"zone", "9", nil},
		{"serial", "8", drivers.ErrRefused},
		{"count", "3276.8", drivers.ErrInvalidValue},
		{"count", "1.25", drivers.ErrInvalidValue},
		{"big", "-1", drivers.ErrInvalidValue},
		{"on", "2", drivers.ErrInvalidValue},
		{"name", "2", drivers.ErrInvalidValue},
		{"zones", "7", drivers.ErrInvalidValue},
		{"zones", "[1,2.5,3]", drivers.ErrInvalidValue},
		{"mode", `"b"`, drivers.ErrInvalidValue},
		{"near", "9.6", drivers.ErrInvalidValue},
	} {
		var v message.Value
		lab.Must(t, v.UnmarshalJSON([]byte(c.value)))
		if err := d.Write(t.Context(), c.point, v); !errors.Is(err, c.want) {
			t.Errorf("writing %s to %s gave %v, want %v", c.value, c.point, err, c.want)
		}
	}
	d.RefusesOverdue("count", message.IntValue(1))
	wantNow(t, d, `count=-30.5 ratio=0.3 big=9007199254740993 on=false name="B" dwell=5 zones=[4,9,6] zone=9 serial=7`)
	if got := b.Do("writes.length"); got != "9" {
		t.Errorf("the server got %s writes, want 9: %s", got, b.Do("writes"))
	}
}

func (b *uaBench) callsMethods(t *testing.T) {
	b.Do("writes.length = 0")
	d := b.open(t, "security: none", strings.ReplaceAll(`times: {ON, method: Multiply}, split: {ON, method: Split},
		home: {ON, method: Home}, lost: {ON, method: Speed}`, "ON", "path: Press, writable: true"))
	for _, c := range []struct{ point, value, want string }{
		{"times", "[3,4]", "12"},
		{"split", "33", "[2,1]"},
		{"home", "true", "done"},
		{"home", "[]", "done"},
		{"home", "false", "a list of 0 values"},
		{"times", "3", "a list of 2 values"},
		{"times", `{"a":1}`, "a list of 2 values"},
		{"times", "[40000,1]", `the argument "a0"`},
		{"times", "[1,null]", `the argument "a1"`},
		{"lost", "true", "has no method"},
	} {
		var v message.Value
		lab.Must(t, v.UnmarshalJSON([]byte(c.value)))
		answer, err := d.Device.(drivers.Asker).Ask(t.Context(), c.point, v)
		got := "done"
		if err != nil {
			got = err.Error()
		} else if answer.Good() {
			got = answer.String()
		}
		if got != c.want && (err == nil || !strings.Contains(got, c.want)) {
			t.Errorf("calling %s with %s gave %s, want %s", c.point, c.value, got, c.want)
		}
	}
	d.RefusesOverdue("home", message.BoolValue(true))
	if got := b.Do("writes"); got != "Multiply(3,4),Split(33),Home(),Home()" {
		t.Errorf("the server got the calls %s", got)
	}
}
