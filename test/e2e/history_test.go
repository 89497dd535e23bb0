package e2e

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/test/lab"
)

const historySite = `
devices: {meter: {modbus: {url: %q}, poll: 10ms, points: {n: {holding: 0}, limit: {holding: 1, writable: true}}}}
rules: {main: [{alarm: {type: high, when: n > 5}}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}, allow: [%s]}}
history: {max_size: %s, max_age: 30d}
`

func storedRecords(t *testing.T, g *lab.Gateway, args ...string) (records []lab.Record) {
	t.Helper()
	output, err := g.CLI(append([]string{"history"}, args...)...)
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	for line := range strings.Lines(output) {
		var r lab.Record
		lab.Must(t, json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	return records
}

func TestHistoryKeepsDeliveredReadingsThroughAReloadAndAKill(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, historySite, url, broker, "", "8MiB").Start()
	polls.AwaitMore(t, 10)
	g.Configure(historySite, url, broker, "", "16MiB")
	lab.Must(t, g.Call("reload", nil, nil))
	lab.Must(t, g.Call("write", map[string]any{"device": "meter", "point": "limit", "value": 7}, nil))
	delivered := polls.Load() + 10
	cloud.Await("later readings", func(r lab.Record) bool { return r.Values["n"].Int() > delivered })
	g.Kill()

	check := func() {
		t.Helper()
		stored := storedRecords(t, g, "meter", "--since", "1h")
		for i, r := range stored[:min(int(delivered), len(stored))] {
			if r.Values["n"].Int() != int64(i+1) {
				t.Fatalf("reading %d is %+v", i+1, r)
			}
		}
		if len(stored) < int(delivered) {
			t.Fatalf("%d readings are stored, of %d delivered", len(stored), delivered)
		}
	}
	check()
	g.Start()
	check()
	lab.Must(t, g.Stop())
	check()

	for want, args := range map[string]string{
		"Z,meter,n,7,,":        "meter --since 1h --format csv",
		`"min":1,`:             "meter --point n --samples 2",
		`"point":"limit"`:      "--events",
		",meter,alarm,":        "meter --events --format csv --state-dir " + g.StateDir,
		"holds nothing":        "metre",
		`"values":{"n":3}`:     "meter --point n,other",
		"holds no history":     "meter --state-dir " + g.Dir,
		"is not a time":        "meter --since yesterday",
		"must be earlier than": "meter --since 1h --until 2h",
		"start it first":       "--since 1h --resend cloud",
	} {
		if output, _ := g.CLI(strings.Fields("history " + args)...); !strings.Contains(output, want) {
			t.Errorf("%s printed %.500s", args, output)
		}
	}
}

func TestHistoryIsSentAgainWithPermissionAndNewIdentitiesButNoAlarms(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, historySite, url, broker, "", "8MiB").Start()
	end := cloud.Await("twenty readings", func(r lab.Record) bool { return r.Values["n"].Int() == 21 }).TS
	params := map[string]any{"since": 0, "until": end}
	if refusal := cloud.Call("history.resend", params).Error; refusal == nil || refusal.Code != command.Forbidden {
		t.Fatalf("without permission: %v", refusal)
	}
	var answer struct {
		Records []lab.Record
		Next    int64
	}
	lab.Must(t, cloud.Call("history", map[string]any{"device": "meter", "points": []string{"n"}, "limit": 3}).Decode(&answer))
	got := answer.Records
	if len(got) < 3 || len(got[0].Values) != 1 || answer.Next != got[len(got)-1].TS+1 {
		t.Errorf("%+v", answer)
	}
	stored := storedRecords(t, g, "meter", "--until", strconv.FormatInt(end, 10))

	g.Configure(historySite, url, broker, "history", "8MiB")
	lab.Must(t, g.Stop())
	stopped := time.Now().UnixMilli()
	g.Start()
	cloud.Await("the new start", func(r lab.Record) bool { return r.TS > stopped })
	lab.Must(t, cloud.Call("history.resend", params).Decode(nil))
	done := cloud.Await("the end", func(r lab.Record) bool { return r.Type == "history_resent" })
	cloud.Await("the audit", func(r lab.Record) bool {
		return r.Values["method"].Text() == "history.resend" && r.Values["result"].Text() == "ok"
	})

	again := map[uint64]lab.Record{}
	for _, r := range cloud.Records() {
		if r.Epoch == done.Epoch && r.TS < end {
			again[r.Seq] = r
		}
		if r.Type == "alarm" && r.Seq > done.Seq-uint64(len(stored))-1 {
			t.Errorf("an alarm came again: %+v", r)
		}
	}
	if len(again) != len(stored) || done.Values["count"].Int() != int64(len(stored)) {
		t.Errorf("%d of %d readings came again, and then %+v", len(again), len(stored), done)
	}
	if after := storedRecords(t, g, "meter", "--until", strconv.FormatInt(end, 10)); len(after) != len(stored) {
		t.Errorf("the history grew from %d readings to %d", len(stored), len(after))
	}
}
