package fleet

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/nats-io/nats.go/jetstream"

	"tidegate/test/lab"
)

// exported returns what `export` prints on standard output and on standard error.
func exported(h *lab.Hub, args ...string) (out, notes string, err error) {
	var stderr bytes.Buffer
	cmd := h.Command(append([]string{"export"}, args...)...)
	cmd.Env = append(cmd.Env, "TZ=UTC")
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	return string(stdout), stderr.String(), err
}

func expectExport(t *testing.T, h *lab.Hub, args, want string) {
	t.Helper()
	if got, notes, err := exported(h, strings.Fields(args)...); err != nil || got != want {
		t.Errorf("export %s: %v %s\ngot\n%s\nwant\n%s", args, err, notes, got, want)
	}
}

func TestExportPrintsWhatTheGatewaysHistoryDoes(t *testing.T) {
	t.Parallel()
	ca := lab.NewAuthority(t)
	h := lab.NewHub(t, ca, "").Start()
	device, url := lab.Modbus(t)
	lab.CountPolls(device, 0)
	g := lab.NewGateway(t, `
devices: {"=meter": {modbus: {url: %q}, poll: 20ms, points: {n: {holding: 0, scale: 0.01}, zero: {holding: 1}}}}
history: {}
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: 0s}}}
`, url, h.Address, h.CLI("token", "issue", "lab"), ca.File).Start()
	lab.Eventually(t, "records", func() bool { return h.Metric("records_total") > 20 })
	lab.Must(t, g.Stop())

	got, _, err := exported(h, "lab", "--since", "1h", "--format", "csv")
	lab.Must(t, err)
	kept, err := g.Command("history", "=meter", "--since", "1h", "--format", "csv").Output()
	lab.Must(t, err)
	// The history may also have readings that were still to be sent.
	unnamed := strings.ReplaceAll(strings.Replace(got, "gateway,", "", 1), "\nlab,", "\n")
	if strings.Count(got, "\nlab,") < 20 || !strings.HasPrefix(string(kept), unnamed) {
		t.Errorf("the hub has\n%s\nthe gateway has\n%s", got, kept)
	}
}

func TestExportPicksByTheRecordsOwnTimeAndKeepsValuesWhole(t *testing.T) {
	t.Parallel()
	h := lab.NewHub(t, lab.NewAuthority(t), "").Start()
	for _, name := range []string{"north", "south"} {
		h.CLI("token", "issue", name)
		h.CLI("label", name, "region="+name)
	}
	const march = 1772323200000
	stream := h.Stream()
	stream.Store("north", "telemetry",
		fmt.Sprintf(`{"device":"boiler","ts":%d,"values":{"temp":1}}`, march-1),
		fmt.Sprintf(`{"device":"boiler","ts":%d,"values":{"temp":71.5,"count":18446744073709551615,`+
			`"kwh":-92233720368.54775808,"note":"=1+1","code":"007","on":true},"errors":{"flow":"no reply"}}`, march),
		fmt.Sprintf(`{"device":"pump","ts":%d,"ts_unsynced":true,"values":{"temp":3}}`, march+1),
		fmt.Sprintf(`{"device":"boiler","ts":%d,"values":{"temp":4}}`, march+86_400_000))
	stream.Store("north", "events", fmt.Sprintf(`{"type":"offline","device":"pump","ts":%d,"values":{"reason":"a,b"}}`, march))
	stream.Store("south", "telemetry", fmt.Sprintf(`{"device":"tank","ts":%d,"values":{"temp":"\u001b[2J\u009b"}}`, march))
	stream.Store("removed", "telemetry", `{"device":"early","ts":-5,"values":{"n":1}}`,
		`{"device":"late","ts":9223372036854775807,"values":{"n":2}}`)

	const day = " --since 2026-03-01 --until 2026-03-02"
	const header = "\uFEFFgateway,time,device,point,value,error,ts_unsynced\n"
	expectExport(t, h, "north --format csv"+day, header+`north,2026-03-01T00:00:00.000Z,boiler,temp,71.5,,false
north,2026-03-01T00:00:00.000Z,boiler,count,18446744073709551615,,false
north,2026-03-01T00:00:00.000Z,boiler,kwh,-92233720368.54775808,,false
north,2026-03-01T00:00:00.000Z,boiler,note,'=1+1,,false
north,2026-03-01T00:00:00.000Z,boiler,code,'007,,false
north,2026-03-01T00:00:00.000Z,boiler,on,true,,false
north,2026-03-01T00:00:00.000Z,boiler,flow,,no reply,false
north,2026-03-01T00:00:00.001Z,pump,temp,3,,true
`)
	expectExport(t, h, "--select region=north --device boiler --point temp"+day,
		`{"gateway":"north","device":"boiler","ts":1772323200000,"values":{"temp":71.5}}`+"\n")
	expectExport(t, h, "north --device boiler,tank --point temp,on"+day,
		`{"gateway":"north","device":"boiler","ts":1772323200000,"values":{"temp":71.5,"on":true}}`+"\n")
	expectExport(t, h, "--select region!=north"+day,
		`{"gateway":"south","device":"tank","ts":1772323200000,"values":{"temp":"\u001b[2J\u009b"}}`+"\n")
	expectExport(t, h, "north --events --format csv"+day, "\uFEFFgateway,time,device,type,values,ts_unsynced\n"+
		`north,2026-03-01T00:00:00.000Z,pump,offline,"{""reason"":""a,b""}",false`+"\n")
	// All of them were stored just now, but only one has a time after an hour ago.
	late := `{"gateway":"removed","device":"late","ts":9223372036854775807,"values":{"n":2}}` + "\n"
	expectExport(t, h, "--select all", late)
	expectExport(t, h, "removed --since 0", `{"gateway":"removed","device":"early","ts":-5,"values":{"n":1}}`+"\n"+late)

	for args, want := range map[string]string{
		"":                             "name a gateway",
		"nrth":                         `"nrth" is not in the list`,
		"north --select all":           "not both",
		"north --format xls":           "jsonl or csv",
		"north --since 1700000000":     "is not a time",
		"north --since 1h --until 2h":  "must be earlier",
		"north --events --point level": "point",
	} {
		if out, notes, err := exported(h, strings.Fields(args)...); err == nil || out != "" || !strings.Contains(notes, want) {
			t.Errorf("export %s: %v, %q, %q", args, err, out, notes)
		}
	}
}

func TestExportSaysHowFarItIsAndWhatItCouldNotPrint(t *testing.T) {
	t.Parallel()
	h := lab.NewHub(t, lab.NewAuthority(t), "").Start()
	stream := h.Stream()
	stream.Store("g", "telemetry", lab.Counted(1, 5, 1)...)
	stream.Store("g", "telemetry", lab.Counted(6, 1205, 1)...)

	screen, terminal, err := pty.Open()
	lab.Must(t, err)
	defer screen.Close()
	cmd := h.Command("export", "g", "--since", "0")
	cmd.Stderr = terminal
	lab.Must(t, cmd.Run())
	lab.Must(t, terminal.Close())
	if shown, _ := io.ReadAll(screen); !strings.Contains(string(shown), "\r100% searched, 1,205 records") {
		t.Errorf("the terminal shows %q", shown)
	}

	lab.Must(t, stream.Purge(t.Context(), jetstream.WithPurgeSequence(2)))
	stream.Store("g", "telemetry", "not JSON")
	stream.Store("g", "telemetry", lab.Counted(1206, 1206, 1)...)
	out, notes, err := exported(h, "g", "--since", "0")
	if err == nil || strings.Count(out, "\n") != 1201 ||
		!strings.Contains(notes, "1 messages could not be read") || !strings.Contains(notes, "has passed its retention") {
		t.Errorf("%v after %d lines: %s", err, strings.Count(out, "\n"), notes)
	}
}

func TestTailSincePrintsThePastAndThenFollows(t *testing.T) {
	t.Parallel()
	h := lab.NewHub(t, lab.NewAuthority(t), "").Start()
	stream := h.Stream()
	h.CLI("token", "issue", "g")
	store := func(gateway string, age time.Duration) string {
		record := fmt.Sprintf(`"device":"d","ts":%d,"values":{"n":1}}`, time.Now().Add(-age).UnixMilli())
		stream.Store(gateway, "telemetry", "{"+record)
		return `{"gateway":"` + gateway + `",` + record + "\n"
	}
	store("g", 3*time.Hour)
	store("other", 0)
	want := []string{store("g", time.Minute)}
	tail := lab.Start(t, h.Command("tail", "g", "--since", "1h"))
	tail.AwaitOutput(t, want[0])
	store("other", 0)
	want = append(want, store("g", 48*time.Hour))
	tail.AwaitOutput(t, want[1])
	lab.Must(t, tail.Stop())
	if got := slices.Collect(strings.Lines(tail.Output())); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestExportAndTailFollowAGatewayThroughItsNames(t *testing.T) {
	t.Parallel()
	h := lab.NewHub(t, lab.NewAuthority(t), "").Start()
	stream := h.Stream()
	seq := 0
	store := func(name, device string) string {
		seq++
		record := fmt.Sprintf(`"device":%q,"ts":%d,"values":{"n":1}}`, device, seq)
		stream.Store(name, "telemetry", "{"+record)
		return `{"gateway":"` + name + `",` + record + "\n"
	}
	for _, name := range []string{"a", "b"} {
		h.CLI("token", "issue", name)
		h.CLI("label", name, "first="+name)
	}
	boiler := store("a", "boiler")
	pump := store("b", "pump")
	h.CLI("rename", "a", "spare")
	asSpare := store("spare", "boiler")
	boiler += asSpare
	h.CLI("rename", "b", "a")
	pump += store("a", "pump")
	h.CLI("rename", "spare", "b")
	boiler += store("b", "boiler")

	expectExport(t, h, "b --since 0", boiler)
	expectExport(t, h, "a --since 0", pump)
	expectExport(t, h, "--select first=a|b --since 0", pump+boiler)
	expectExport(t, h, "spare --since 0", asSpare)
	_, notes, _ := exported(h, "b", "--since", "0")
	requireWords(t, notes, `"a" was renamed to "spare"`, `"spare" was renamed to "b"`)

	h.CLI("remove", "a")
	h.CLI("rename", "b", "spare")
	boiler += store("spare", "boiler")
	expectExport(t, h, "spare --since 0", boiler)
	tail := lab.Start(t, h.Command("tail", "spare", "--since", "0"))
	tail.AwaitOutput(t, boiler)
	tail.AwaitOutput(t, boiler+store("spare", "boiler"))
	lab.Start(t, h.Command("tail", "b")).AwaitOutput(t, `it has been renamed to "spare"`)
}
