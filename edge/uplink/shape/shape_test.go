package shape

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/uplink"
	"tidegate/internal/conf"
	"tidegate/internal/inert"
	"tidegate/internal/message"
)

var topics = Protocol{
	AddressKey:      "topic",
	Readings:        "telemetry",
	Events:          "events",
	EventsByDefault: true,
	Check:           func(conf.Node, string) {},
	Escape:          func(value string) (string, error) { return inert.Percent(value, "/+#$%"), nil },
}

var boiler = &catalog.Entry{Name: "boiler", Profile: "heat", Points: []drivers.Point{{Name: "temp", Unit: "°C"}, {Name: "on"}}}

func parsed(text string) (*Shape, error) {
	doc := conf.Parse("test.yaml", []byte(text))
	var settings Settings
	doc.Root().Decode(&settings)
	s := Parse(doc.Root(), &settings, topics, &uplink.Site{Gateway: "plant", Zone: time.FixedZone("", 3600)})
	return s, doc.Err()
}

func packerOf(t testing.TB, text string) *Packer {
	t.Helper()
	s, err := parsed(text)
	if err != nil {
		t.Fatal(err)
	}
	return s.newPacker(func(string) *catalog.Entry { return boiler })
}

func reading(device string, fields ...message.Field) *message.Message {
	return stamped(message.NewEvent(message.Telemetry, device, message.Normal, fields...))
}

func field(name string, v message.Value) message.Field { return message.Field{Name: name, Value: v} }

var (
	temp    = field("temp", message.DecimalValue(215, 1))
	badTemp = field("temp", message.BadValue("timeout"))
	noTemp  = field("temp", message.Value{})
	on      = field("on", message.BoolValue(true))
)

// packAll returns a line for each part, and for each message that is refused.
func packAll(p *Packer, maxBytes int, batch ...*message.Message) string {
	var lines []string
	for len(batch) > 0 {
		parts, sent, err := p.Pack(batch, maxBytes)
		if refusal, ok := errors.AsType[*uplink.Refusal](err); ok && refusal.Permanent {
			lines = append(lines, "set aside: "+refusal.Reason)
		}
		for _, part := range parts {
			lines = append(lines, part.Address+" "+string(part.Body))
		}
		batch = batch[sent.Messages:]
	}
	return strings.Join(lines, "\n")
}

type example struct {
	name, shape string
	fields      []message.Field
	want        string
}

func (e example) run(t *testing.T) {
	t.Run(e.name, func(t *testing.T) {
		if got := packAll(packerOf(t, e.shape), 1000, reading("boiler", e.fields...)); got != e.want {
			t.Errorf("got  %s\nwant %s", got, e.want)
		}
	})
}

func TestAReadingTakesItsShape(t *testing.T) {
	both := []message.Field{temp, on}
	for _, e := range []example{
		{"renamed", `{topic: "acme/{{ $device }}/data", body: {id: "{{ $device }}", celsius: "{{ temp }}"}}`, both,
			`acme/boiler/data {"id":"boiler","celsius":21.5}`},
		{"nested, with constants",
			`body: {v: 2, s: "2", no: false, nil: null, d: {f: "{{ temp * 1.8 + 32 }}", l: [1, "{{ on }}"]}}`,
			both,
			`telemetry {"v":2,"s":"2","no":false,"nil":null,"d":{"f":70.7,"l":[1,true]}}`},
		{"times and identity",
			`body: ["{{ $time }}", "{{ $ts }}", "{{ int($ts / 1000) }}", "{{ $epoch }}-{{ $seq }}", "{{ $unsynced }}"]`,
			both,
			`telemetry ["2023-11-14T22:13:20.000Z",1700000000000,1700000000,"9f3c2a71-41",false]`},
		{"local times",
			`body: ["{{ $local_time }}", "{{ now().Hour() }}"]`,
			both, `telemetry ["2023-11-14T23:13:20.000+01:00",23]`},
		{"all values", `body: {at: "{{ $gateway }}/{{ $profile }}", d: "{{ $values }}", e: "{{ $errors }}"}`, both,
			`telemetry {"at":"plant/heat","d":{"temp":21.5,"on":true}}`},
		{"all values beside keys", `body: {"...": "{{ $values }}", id: 1}`, both, `telemetry {"id":1,"temp":21.5,"on":true}`},
		{"each value",
			`{each: value, topic: "{{ $device }}/{{ $point }}", body: {"{{ $point }}": "{{ $value }}", u: "{{ $unit }}"}}`,
			both,
			"boiler/temp {\"temp\":21.5,\"u\":\"°C\"}\nboiler/on {\"on\":true}"},
		{"text", `body: "{{ $time }};{{ temp }};{{ on }}"`, both, `telemetry 2023-11-14T22:13:20.000Z;21.5;true`},
		{"bare text", `{body: "{{ $device }}", as: text}`, both, `telemetry boiler`},
		{"exact integers",
			`body: "{{ n }}"`,
			[]message.Field{field("n", message.UintValue(1<<64-1))}, `telemetry 18446744073709551615`},
	} {
		e.run(t)
	}
}

func TestWhatIsThinnedIsLeftOutAndWhatIsBadIsNull(t *testing.T) {
	const body = `body: {c: "{{ temp }}", f: "{{ temp * 2 }}", t: "{{ temp }} C",
  o: {v: "{{ temp }}", u: C}, l: ["{{ temp }}", "{{ on }}"]}`
	for _, e := range []example{
		{"thinned", body, []message.Field{noTemp, on}, `telemetry {"l":[null,true]}`},
		{"bad",
			body,
			[]message.Field{badTemp, on}, `telemetry {"c":null,"f":null,"t":null,"o":{"v":null,"u":"C"},"l":[null,true]}`},
		{"none of its points", `body: {id: 1, c: "{{ temp ?? 0 }}"}`, []message.Field{on}, ``},
		{"null on request",
			`body: {c: "{{ temp ?? nil }}", o: "{{ on }}"}`,
			[]message.Field{on}, `telemetry {"c":null,"o":true}`},
		{"reasons",
			`body: {"...": "{{ $values }}", e: "{{ $errors }}"}`,
			[]message.Field{badTemp}, `telemetry {"e":{"temp":"timeout"}}`},
		{"each value",
			`{each: value, body: {v: "{{ $value * 2 }}", e: "{{ $error }}"}}`,
			[]message.Field{badTemp, field("on", message.Value{})},
			`telemetry {"v":null,"e":"timeout"}`},
		{"text", `body: "{{ temp }};{{ on }}"`, []message.Field{badTemp, on}, `telemetry ;true`},
	} {
		e.run(t)
	}
}

func TestWhatADeviceSendsStaysData(t *testing.T) {
	text := []message.Field{message.TextField("s", "$a/+#\n\x00\xff\uffff\",;{{ on }}é")}
	for _, e := range []example{
		{"topic", `{topic: "t/{{ s }}/x", body: 1}`, text, `t/%24a%2F%2B%23%0A%00%FF%EF%BF%BF",;{{ on }}é/x 1`},
		{"text", `body: "1;{{ s }}"`, text, `telemetry 1;$a/+#%0A%00%FF%EF%BF%BF%22,%3B{{ on }}é`},
		{"a key that is taken", `body: {id: 1, "{{ s }}": 2}`, []message.Field{message.TextField("s", "id")},
			"set aside: it cannot be shaped: the key that is made from `s` is one that the body already has"},
		{"a name that is taken", `body: {id: 1, "...": "{{ $values }}"}`, []message.Field{message.TextField("id", "2")},
			"set aside: it cannot be shaped: the message has a value named `id`, and the body has that key beside `...`"},
	} {
		e.run(t)
	}
}

func TestAMessageThatCannotBeShapedCostsOnlyItself(t *testing.T) {
	p := packerOf(t, `{topic: "t/{{ line }}", body: "{{ n * 2 }}", batch: true}`)
	line := message.TextField("line", "a")
	got := packAll(p, 1000,
		reading("d", line, message.IntField("n", 1)),
		reading("d", line, message.TextField("n", "x")),
		reading("d", line, message.TextField("n", "y")),
		reading("d", message.IntField("n", 2)),
		reading("d", line, message.IntField("n", 3)))
	const want = "t/a [2]\n" +
		"set aside: it cannot be shaped: `n * 2` fails, as in: invalid operation: string * int\n" +
		"set aside: it cannot be shaped: `n * 2` fails, as in: invalid operation: string * int\n" +
		"set aside: it cannot be shaped: the topic needs `line`, which has no value\n" +
		"t/a [6]"
	if got != want {
		t.Error(got)
	}
}

func TestBatchesAreGroupedByTopicAndKeepToTheirSize(t *testing.T) {
	var batch []*message.Message
	for n := range int64(6) {
		batch = append(batch, reading(fmt.Sprint("d", n%2), message.IntField("n", n)))
	}
	p := packerOf(t, `{topic: "{{ $device }}", body: "{{ n }}", batch: {id: "{{ $device }}", data: "{{ $batch }}", v: 1}}`)
	const grouped = `d0 {"id":"d0","data":[0,2,4],"v":1}` + "\n" + `d1 {"id":"d1","data":[1,3,5],"v":1}`
	if got := packAll(p, 1000, batch...); got != grouped {
		t.Error(got)
	}
	if got := packAll(packerOf(t, `{topic: t, body: "{{ n }}", batch: true}`), 8, batch...); got != "t [0,1,2]\nt [3,4,5]" {
		t.Error(got)
	}
	if got := packAll(packerOf(t, `{topic: t, body: "n={{ n }}", batch: true}`), 99, batch[:2]...); got != "t n=0\nn=1" {
		t.Error(got)
	}
}

func TestEventsAreRecordsOrShapedOrLeftOut(t *testing.T) {
	alarm := stamped(message.NewEvent("alarm", "boiler", message.High, message.TextField("alarm", "hot")))
	config := stamped(message.NewEvent("config", "", message.High))
	const identity = `"ts":1700000000000,"epoch":"9f3c2a71","seq":41`
	for events, want := range map[string]string{
		"records": `events [{"type":"alarm","device":"boiler",` + identity + `,"values":{"alarm":"hot"}},` +
			`{"type":"config",` + identity + `,"values":{}}]`,
		"off": "",
		`{topic: "{{ $device }}/{{ $type }}", body: {a: "{{ alarm }}"}}`: "boiler/alarm {\"a\":\"hot\"}\nplant/config {}",
		`{types: alarm, body: "{{ alarm }}"}`:                            `events "hot"`,
	} {
		if got := packAll(packerOf(t, "{body: 1, events: "+events+"}"), 1000, alarm, config); got != want {
			t.Errorf("%s: %s", events, got)
		}
	}
}

func TestMistakesInAShapeAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`topic: t`:                                 "needs a `body`",
		`{topic: "a/{device}", body: 1}`:           "single brace",
		`{path: /a, body: 1}`:                      "takes a `topic`",
		`body: "{{ $value }}"`:                     "unknown variable `$value`",
		`body: "{{ $tine }}"`:                      "did you mean `$time`",
		`body: "{{ temp"`:                          "has no `}}`",
		`body: '{"t": "{{ s }}"}'`:                 "as keys and values",
		`body: {"...": "{{ temp }}"}`:              "takes only",
		`{body: 1, batch: {a: 1}}`:                 "once and on its own",
		`{body: 1, batch: {a: "x{{ $batch }}"}}`:   "once and on its own",
		`{body: {a: 1}, as: text}`:                 "one template",
		`{body: 1, events: all}`:                   "off, records",
		`{body: 1, events: {body: 1, types: []}}`:  "lists none",
		`{body: 1, events: {body: 1, each: true}}`: "unknown key",
		`body: {c: {{ temp }}}`:                    "in quotes",
		`body: "{ {{ temp }}"`:                     "as keys and values",
	} {
		if _, err := parsed(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestASampleShowsWhatIsSentAndWhatIsNot(t *testing.T) {
	s, _ := parsed(`{topic: "a/{{ $device }}", body: {c: "{{ temp }}"}, events: off}`)
	meter := &catalog.Entry{Name: "meter", Points: []drivers.Point{{Name: "kwh"}}}
	want := []string{
		`a reading: a/boiler {"c":21}`,
		"left out, for having none of those points: meter",
		"alarms and other events are left out",
	}
	if got := s.Sample([]*catalog.Entry{meter, boiler}); !slices.Equal(got, want) {
		t.Errorf("%q", got)
	}
}

func FuzzTextFromADeviceComesBackAsItWas(f *testing.F) {
	f.Add("a/b", `","x":"`)
	f.Add("\x00", "{{ $gateway }}\\")
	p := packerOf(f, `{each: value, topic: "t/{{ $point }}/x", body: {v: {"{{ $point }}": "{{ $value }}"}},
  batch: ["{{ $point }}", "{{ $batch }}"]}`)
	f.Fuzz(func(t *testing.T, name, text string) {
		parts, _, err := p.Pack([]*message.Message{reading("d", message.TextField(name, text))}, 1000)
		if name == "" && err != nil {
			return
		}
		if err != nil || len(parts) != 1 || strings.Count(parts[0].Address, "/") != 2 ||
			strings.ContainsAny(parts[0].Address, "+#\x00") {
			t.Fatalf("%v, %+v", err, parts)
		}
		var point string
		var items []struct{ V map[string]string }
		if err := json.Unmarshal(parts[0].Body, &[]any{&point, &items}); err != nil {
			t.Fatal(err)
		}
		if len(items) != 1 || len(items[0].V) != 1 || items[0].V[string([]rune(name))] != string([]rune(text)) {
			t.Errorf("%s", parts[0].Body)
		}
	})
}
