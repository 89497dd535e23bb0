//go:build interop

package interop

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tidegate/test/lab"
)

func TestSink(t *testing.T) {
	t.Parallel()
	db := lab.NewPostgres(t)
	for name, test := range map[string]func(*testing.T, *sinkSite){
		"KeepsValuesWholeAndGetsPastOddRecords": sinkOddRecords,
		"SaysWhenRetentionHasOvertakenIt":       sinkOvertaken,
		"FollowsAMoveToAnotherNATS":             sinkMoved,
		"NoticesAStreamThatWasSetBack":          sinkSetBack,
		"AnswersTheExampleQueries":              sinkExamples,
		"NamesWhatIsWrongWithADatabase":         sinkBadDatabase,
	} {
		t.Run(name, func(t *testing.T) { test(t, newSinkSite(t, db.Create(strings.ToLower(name)))) })
	}
}

// sinkSite is a hub, and a database for its records.
type sinkSite struct {
	*lab.Hub
	t      *testing.T
	stream *lab.Stream
	url    string
}

func newSinkSite(t *testing.T, url string) *sinkSite {
	h := lab.NewHub(t, lab.NewAuthority(t), "").Start()
	return &sinkSite{Hub: h, t: t, stream: h.Stream(), url: url}
}

// once runs `sink --once`, which must succeed or fail as given, and print each of the texts.
func (s *sinkSite) once(succeeds bool, texts ...string) {
	s.t.Helper()
	sink := lab.Start(s.t, s.Command("sink", "--once", "--postgres", s.url))
	if err := sink.Wait(); (err == nil) != succeeds {
		s.t.Fatalf("the sink ended with %v", err)
	}
	for _, text := range texts {
		if !strings.Contains(sink.Output(), text) {
			s.t.Fatalf("the sink did not say %q", text)
		}
	}
}

func (s *sinkSite) expect(query, want string) {
	s.t.Helper()
	if got := lab.Query(s.t, s.url, query); got != want {
		s.t.Errorf("%s\ngot\n%.2000s\nwant\n%s", query, got, want)
	}
}

// expectCounted checks that the database has the readings 1 to last of lab.Counted, each once.
func (s *sinkSite) expectCounted(last int) {
	s.t.Helper()
	s.expect("SELECT count(*), count(DISTINCT value), max(value) FROM tidegate.readings WHERE point = 'point_0'",
		fmt.Sprintf("%d|%[1]d|%[1]d.25", last))
}

func sinkOddRecords(t *testing.T, s *sinkSite) {
	long := make([]byte, 20_000) // too long for an index, even compressed
	for i := range long {
		long[i] = 'a' + byte(rand.N(26))
	}
	record := func(seq int, rest string) string {
		return fmt.Sprintf(`{"epoch":"ffffffff","seq":%d,%s}`, seq, rest)
	}
	s.stream.Store("Werk 7.süd", "telemetry",
		record(1, `"device":"a\u0000","ts":1772323200123,"values":{"big":18446744073709551615,"exact":-92233720368.54775808,`+
			`"huge":123456789012345678901234567890,"tiny":1e-07,"on":true,"list":[1,"\u0000"],`+
			`"text":"a\u0000b\t\\N\n\\.\n'; DROP"},"errors":{"bad":"no\u0000reply"}`),
		record(2, `"device":"b","ts":9223372036854775807,"values":{"n":2}`),
		record(3, `"device":"b","ts":-62135596800000,"ts_unsynced":true,"values":{"n":3}`),
		record(4, `"device":"b","ts":4,"values":{"n":1e999999}`),
		record(5, `"device":"`+string(long)+`","ts":5,"values":{"`+string(long)+`":5}`))
	s.stream.Store("Werk 7.süd", "events",
		record(6, `"type":"note","ts":6,"values":{"text":"a\u0000 \\u0000"}`),
		record(7, `"type":"note","ts":7,"values":{"half":["\ud800"]}`))
	s.stream.Store("Werk 7.süd", "events")
	s.stream.Store("Werk 7.süd", "telemetry", "not \x00\xff JSON")
	s.stream.Store("Werk 7.süd", "telemetry", record(8, `"device":"b","ts":253402300799999,"values":{"n":8}`))
	s.once(true, "copied 5 records, left out 0 repeats and set 4 aside", "tidegate.set_aside")

	s.expect("SELECT DISTINCT gateway, time FROM tidegate.readings WHERE device = 'a␀'", "Werk 7.süd|2026-03-01 00:00:00.123+00")
	s.expect("SELECT point, value, text, error FROM tidegate.readings WHERE device = 'a␀' ORDER BY point", `bad|||no␀reply
big|18446744073709551615||
exact|-92233720368.54775808||
huge|123456789012345678901234567890||
list||[1,"\u0000"]|
on|1|true|
text||a␀b	\N
\.
'; DROP|
tiny|0.0000001||`)
	s.expect("SELECT value, time, ts_unsynced, length(point) FROM tidegate.readings WHERE device <> 'a␀' ORDER BY value",
		"3|0001-01-01 00:00:00+00|t|1\n5|1970-01-01 00:00:00.005+00|f|20000\n8|9999-12-31 23:59:59.999+00|f|1")
	s.expect("SELECT type, data ->> 'text' FROM tidegate.events", `note|a␀ \u0000`)
	s.expect("SELECT record FROM tidegate.set_aside",
		`{"device":"b","ts":9223372036854775807,"epoch":"ffffffff","seq":2,"values":{"n":2}}
{"device":"b","ts":4,"epoch":"ffffffff","seq":4,"values":{"n":1e999999}}
{"type":"note","ts":7,"epoch":"ffffffff","seq":7,"values":{"half":["\ud800"]}}
[not ␀`+"\uFFFD"+` JSON]`)
	s.once(true, "copied 0 records, left out 0 repeats and set 0 aside")
}

func sinkOvertaken(t *testing.T, s *sinkSite) {
	store := func(first, last int) {
		for seq := first; seq <= last; seq++ {
			s.stream.Store("g", "telemetry", lab.Counted(seq, seq, 1)...)
		}
	}
	deleteBefore := func(sequence uint64) { lab.Must(t, s.stream.Purge(t.Context(), jetstream.WithPurgeSequence(sequence))) }
	store(1, 3)
	s.once(true)
	// What it has copied may go.
	store(4, 4)
	deleteBefore(4)
	s.once(true, "copied 1 records")
	store(5, 8)
	deleteBefore(8)
	s.once(false, "level=ERROR", "records are missing", "messages=3", "copied 1 records")
	store(9, 10)
	deleteBefore(11)
	s.once(false, "records are missing", "messages=2")
	store(11, 11)
	s.once(true, "copied 1 records")
	s.expect("SELECT reason, messages, stored_after < stored_before FROM tidegate.gaps ORDER BY noticed",
		"deleted|3|t\ndeleted|2|")
	s.expect("SELECT string_agg(floor(value)::text, ' ' ORDER BY time) FROM tidegate.readings", "1 2 3 4 8 11")
}

func sinkMoved(t *testing.T, old *sinkSite) {
	old.stream.Store("g", "telemetry", lab.Counted(1, 10, 1)...)
	old.stream.Store("g", "telemetry", lab.Counted(11, 20, 1)...)
	old.once(true, "copied 20 records")
	old.stream.Store("g", "telemetry", lab.Counted(21, 30, 1)...)

	// The gateway sends the new hub what it had no acknowledgement for, and another has the same numbers.
	moved := newSinkSite(t, old.url)
	moved.stream.Store("g", "telemetry", lab.Counted(28, 40, 1)...)
	moved.stream.Store("h", "events", `{"type":"note","ts":1,"epoch":"0000abcd","seq":5,"values":{}}`)
	moved.once(false, "not the stream that the sink was reading", "copied 14 records")
	old.once(true, "copied 7 records, left out 3 repeats")
	moved.stream.Store("g", "telemetry", lab.Counted(41, 45, 1)...)
	moved.once(true, "copied 5 records, left out 0 repeats")
	moved.expectCounted(45)
	moved.expect("SELECT gateway, first_seq, last_seq FROM tidegate.copied ORDER BY gateway", "g|1|45\nh|5|5")
	moved.expect("SELECT reason FROM tidegate.gaps", "other_stream")
}

func sinkSetBack(t *testing.T, s *sinkSite) {
	s.stream.Store("g", "telemetry", lab.Counted(1, 10, 1)...)
	lab.Must(t, s.Stop())
	backup := filepath.Join(t.TempDir(), "backup")
	lab.Must(t, os.CopyFS(backup, os.DirFS(s.Dir)))
	s.Start().Stream().Store("g", "telemetry", lab.Counted(11, 20, 1)...)
	s.once(true, "copied 20 records")
	lab.Must(t, s.Stop())

	// It is the same stream, but its second message is another.
	s.Dir = backup
	s.Start().Stream().Store("g", "telemetry", lab.Counted(21, 30, 1)...)
	s.once(false, "not the stream that the sink was reading", "copied 10 records, left out 10 repeats")
	s.expectCounted(30)
}

func sinkExamples(t *testing.T, s *sinkSite) {
	reading := func(device, at, rest string) string {
		ts, err := time.Parse(time.DateTime, at)
		lab.Must(t, err)
		return fmt.Sprintf(`{"device":%q,"ts":%d,%s}`, device, ts.UnixMilli(), rest)
	}
	s.stream.Store("plant-7", "telemetry",
		reading("meter", "2026-02-28 22:59:00", `"values":{"kwh":1}`),
		reading("meter", "2026-02-28 23:00:00", `"values":{"kwh":1000.1}`),
		reading("meter", "2026-03-31 21:59:00", `"values":{"kwh":1250.3}`),
		reading("meter", "2026-03-31 22:00:00", `"values":{"kwh":1251}`),
		reading("boiler", "2026-03-01 10:00:00", `"values":{"temp":70}`),
		reading("boiler", "2026-03-01 10:30:00", `"values":{"temp":71.5}`),
		reading("boiler", "2026-03-01 11:00:00", `"values":{"temp":90}`),
		reading("boiler", "2026-03-01 11:10:00", `"values":{},"errors":{"temp":"no reply"}`))
	s.stream.Store("plant-7", "events",
		reading("boiler", "2026-03-01 11:00:00", `"type":"alarm","values":{"alarm":"overheat","state":"created"}`))
	s.once(true)
	text, err := os.ReadFile(filepath.Join(lab.Root(), "packaging", "examples", "fleet-queries.sql"))
	lab.Must(t, err)
	queries := strings.Split(strings.TrimSuffix(string(text), ";\n"), ";\n")
	answers := []string{
		"boiler|temp|2026-03-01 11:00:00+00|90|\nmeter|kwh|2026-03-31 22:00:00+00|1251|",
		"2026-03-01 10:00:00+00|70|70.75|71.5\n2026-03-01 11:00:00+00|90|90.00|90",
		"plant-7|meter|250.2",
		"plant-7|boiler|temp|no reply|1",
		"plant-7|2026-03-01 11:00:00+00|boiler|overheat|created",
		"t|0|0",
	}
	if len(queries) != len(answers) {
		t.Fatalf("there are %d queries and %d answers", len(queries), len(answers))
	}
	for i, query := range queries {
		s.expect(query, answers[i])
	}
	page, err := os.ReadFile(filepath.Join(lab.Root(), "docs", "fleet-data.md"))
	lab.Must(t, err)
	for _, block := range strings.Split(string(page), "```sql\n")[1:] {
		if query, _, _ := strings.Cut(block, "```"); !strings.Contains(string(text), query) {
			t.Errorf("this query of the manual is not among the examples:\n%s", query)
		}
	}
}

func sinkBadDatabase(t *testing.T, s *sinkSite) {
	lab.Query(t, s.url, "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
	lab.Query(t, s.url, "CREATE USER guest")
	server := s.url[:strings.LastIndexByte(s.url, '/')]
	for url, want := range map[string]string{
		"":                     "give the database with --postgres",
		server + "/missing":    `database "missing" does not exist`,
		server + "/latin":      "its encoding is LATIN1",
		s.url + "?user=guest":  "permission denied",
		s.url + "?user=nobody": `role "nobody" does not exist`,
		"postgres://lab:se/cr%et@127.0.0.1:x/plant": "percent-encoded",
	} {
		sink := lab.Start(t, s.Command("sink", "--postgres", url))
		if err := sink.Wait(); err == nil || !strings.Contains(sink.Output(), want) || strings.Contains(sink.Output(), "cr%et") {
			t.Errorf("%s: %v: %s", url, err, sink.Output())
		}
	}
}

func TestTwoSinksCopyEachRecordOnceWhateverIsKilled(t *testing.T) {
	t.Parallel()
	db := lab.NewPostgres(t)
	ca := lab.NewAuthority(t)
	s := &sinkSite{Hub: lab.NewHub(t, ca, "").Start(), t: t, url: db.Create("plant")}
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, poll: 20ms, points: {n: {holding: 0}}}}
uplinks: {hub: {grpc: {url: "grpcs://%s", token: %q, tls: {ca_file: %q}, linger: 50ms}}}
`, url, s.Address, s.CLI("token", "issue", "lab"), ca.File).Start()
	startSink := func() *lab.Process { return lab.Start(t, s.Command("sink", "--postgres", s.url)) }
	holds := func(query string) func() bool {
		return func() bool {
			answer, _ := lab.TryQuery(t.Context(), s.url, query)
			return answer == "t"
		}
	}
	sinks := []*lab.Process{startSink()}
	sinks[0].AwaitOutput(t, "sink is copying")
	sinks = append(sinks, startSink())
	sinks[1].AwaitOutput(t, "standing by")

	stored := 0
	for _, kill := range []func(){
		sinks[0].Kill,
		func() {
			sinks[0] = startSink()
			db.Crash()
			db.Start()
		},
		func() {
			s.Kill()
			s.Start()
		},
		func() {
			for i := range sinks {
				sinks[i].Kill()
				sinks[i] = startSink()
			}
		},
	} {
		// The trigger holds the sink up once it has written some values, so that each kill falls within a transaction.
		lab.Query(t, s.url, `CREATE OR REPLACE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
			AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NULL; END';
			CREATE OR REPLACE TRIGGER pause AFTER INSERT ON tidegate.samples EXECUTE FUNCTION pause()`)
		stream := s.Stream()
		for range 10 {
			stream.Store("backlog", "telemetry", lab.Counted(stored+1, stored+200, 20)...)
			stored += 200
		}
		lab.Eventually(t, "a transaction", holds("SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"))
		kill()
		lab.Eventually(t, "the backlog", holds(fmt.Sprintf("SELECT max(value) > %d FROM tidegate.readings", stored)))
	}

	last := polls.Load()
	const polled = "FROM tidegate.readings WHERE gateway = 'lab' AND value IS NOT NULL"
	lab.Eventually(t, "the latest poll", holds(fmt.Sprintf("SELECT max(value) >= %d %s", last, polled)))
	s.expect("SELECT count(*) = max(value), count(DISTINCT value) = max(value), min(value) "+polled, "t|t|1")
	s.expectCounted(stored)
	s.expect("SELECT count(*) FROM tidegate.readings WHERE gateway = 'backlog'", fmt.Sprint(20*stored))
	s.expect("SELECT count(*) FROM tidegate.gaps", "0")
	for _, sink := range sinks {
		lab.Must(t, sink.Stop())
	}
}
