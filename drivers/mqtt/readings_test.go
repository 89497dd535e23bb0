package mqtt

import (
	"slices"
	"testing"

	"tidegate/drivers/drivertest"
)

// readingCases lists what is published, as publish takes it, and what the device then sends, as drivertest prints it.
var readingCases = map[string]struct {
	settings, points string
	messages, want   []string
	rejects          int64
}{
	"any JSON": {
		settings: "topic: a",
		messages: []string{`a {"t":21.50,"air":{"ok":true},"big":9007199254740993,"n":null}`, `b {"t":1}`},
		want:     []string{"air.ok=true big=9007199254740993 n=! t=21.5"},
	},
	"ids that are longer than any integer": {
		settings: "topic: a, device: id",
		messages: []string{`a {"id":89490200001234567890,"sim":89490200001234567891,"round":100000000000000000000}`},
		want: []string{
			"d/89490200001234567890 online",
			`d/89490200001234567890 round=100000000000000000000 sim="89490200001234567891"`,
		},
	},
	"numbers as text": {
		settings: "topic: a",
		points:   `fw: {as: text, no_value: -1}, n: {as: number}`,
		messages: []string{`a {"fw":1.10,"n":89490200001234567891}`, `a {"fw":1e3,"n":nan}`, `a {"fw":-1.0}`},
		want:     []string{`fw="1.10" n=89490200001234570000`, `fw="1e3" n=!`, `fw=!`},
	},
	"plain payloads": {
		settings: `topic: "a/{point}"`,
		messages: []string{"a/t +021.5\n", "a/mode eco", "a/on true", "a/t nan", "a/air {\"rh\":4}"},
		want:     []string{`t=21.5`, `mode="eco"`, `on=true`, `t=!`, `air.rh=4`},
	},
	"damaged JSON": {
		settings: "topic: a",
		messages: []string{`a {"t":2`, `a {"t":1}{"t":2}`, `a `, `a {"t":3}`},
		want:     []string{"t=3"},
		rejects:  2,
	},
	"by name and path": {
		settings: "topic: a",
		points:   `t: {}, v: {json: "p[0]", scale: 0.1}`,
		messages: []string{`a {"t":1,"p":[2301]}`, `a {"other":1}`, `a {"t":2,"p":["x"]}`, `a 5`},
		want:     []string{"t=1 v=230.1", "t=2 v=!"},
		rejects:  1,
	},
	"joined values": {
		settings: "topic: a",
		points:   `both: {join: "{a}:{b[0]}"}, kind: {join: P2}`,
		messages: []string{`a {"a":"x","b":[2.5]}`, `a {"a":"x"}`, `a {"a":null,"b":[1]}`, `a {"a`},
		want:     []string{`both="x:2.5" kind="P2"`, `kind="P2"`, `both=! kind="P2"`},
		rejects:  1,
	},
	"a point alone": {
		settings: "topic: a",
		points:   "t: {}",
		messages: []string{`a 5`, `a {"t":6}`, `a {"t":`},
		want:     []string{"t=5", "t=6"},
		rejects:  1,
	},
	"own topics": {
		points:   "on: {topic: a, as: bool}, t: {topic: b, unit: C, as: number}, id: {topic: c, as: text}",
		messages: []string{"a OFF", "b 21 C", "b warm", "c 007"},
		want:     []string{`on=false`, `t=21`, `t=!`, `id="007"`},
		rejects:  1,
	},
	"a unit means a number": {
		points:   "t: {topic: a, unit: C}, v: {topic: b, json: v, unit: V}",
		messages: []string{`a 21.5`, `a unavailable`, `a {"t":2}`, `b {"v":"230"}`, `b {"v":"n/a"}`},
		want:     []string{"t=21.5", "t=!", "t=2", "v=230", "v=!"},
		rejects:  2,
	},
	"a point's level": {
		settings: `topic: "a/{point}"`,
		points:   "t: {from: temperature}, rh: {}",
		messages: []string{"a/temperature 1", "a/rh 2", "a/other 3"},
		want:     []string{"t=1", "rh=2"},
	},
	"text and binary": {
		points:   "b: {topic: a, field: 2}, n: {topic: b, type: int16}",
		messages: []string{"a 1,2", "b \xff\xfe", "b \x01"},
		want:     []string{"b=2", "n=-2"},
		rejects:  1,
	},
	"retained": {
		settings: "topic: a",
		messages: []string{"!a 1", "a 2"},
		want:     []string{"a=2"},
	},
	"retained is taken": {
		settings: "topic: a, retained: true",
		messages: []string{"!a 1"},
		want:     []string{"a=1"},
	},
	"attributes": {
		settings: "topic: a",
		points:   "t: {}, fw: {send: attribute}",
		messages: []string{`a {"t":1,"fw":"x"}`, `a {"t":2,"fw":"x"}`, `a {"fw":"y"}`},
		want:     []string{`attributes fw="x"`, `t=1`, `t=2`, `attributes fw="y"`},
	},
	"devices by topic": {
		settings: `topic: "s/{device}", max_devices: 2`,
		messages: []string{`s/a {"t":1}`, `s/b 2`, `s/c 3`, `s/ 4`, `s/a 5`},
		want:     []string{"d/a online", "d/a t=1", "d/b online", "d/b value=2", "d/a value=5"},
		rejects:  2,
	},
	"devices by field": {
		settings: "topic: a, root: data, device: id",
		messages: []string{`a {"data":[{"id":7,"t":1},{"t":2},{"id":"\u001b","t":3}]}`, `a {}`},
		want:     []string{"d/7 online", "d/7 t=1"},
		rejects:  3,
	},
	"bare NaN": {
		settings: "topic: a",
		messages: []string{
			`a {"b":79,"t":nan}`,
			`a {"b":78,"t":-Infinity,"s":"a \" nan"}`,
			`a [{"t":-nan(ind),"u":ovf}]`,
			`a {"t":nano}`,
			`a +INF`,
		},
		want:    []string{`b=79 t=!`, `b=78 s="a \" nan" t=!`, `t=! u=!`, `a=!`},
		rejects: 1,
	},
	"other ways to print no value": {
		settings: "topic: a",
		messages: []string{`a {"b":1,"t":None}`, `a {"a":,"b":2,"s":"None:,","t": }`, `a {"b":3,"t":NULL}`},
		want:     []string{`b=1 t=!`, `a=! b=2 s="None:," t=!`, `b=3 t=!`},
	},
	"NaN in a declared point": {
		settings: "topic: a",
		points:   "b: {}, t: {unit: C}",
		messages: []string{`a {"b":1,"t":NaN}`, `a {"t":"inf"}`},
		want:     []string{"b=1 t=!", "t=!"},
	},
	"keys that cannot be used": {
		settings: "topic: a",
		messages: []string{`a {"":1,"t":2}`, `a {"\u0007":1,"t":3}`, `a {"a":{"b":1},"a.b":2,"t":4}`, `a {"":{"t":5}}`},
		want:     []string{"t=2", "t=3", "a.b=! t=4"},
		rejects:  4,
	},
	"a cleared point": {
		points:   "t: {topic: a, json: value}, h: {topic: b}",
		messages: []string{`a {"value":1}`, `b 2`, `!a `},
		want:     []string{"t=1", "h=2", "t=!"},
	},
	"a cleared object": {
		settings: `topic: "s/{device}"`,
		messages: []string{`s/a {"t":1,"h":2}`, `s/b `, `s/a `},
		want:     []string{"d/a online", "d/a h=2 t=1", "d/a h=! t=!"},
	},
	"a cleared will": {
		settings: "topic: a, availability: {topic: b}",
		messages: []string{"a 1", "b ", "a "},
		want:     []string{"a=1", "offline"},
	},
	"lists": {
		settings: "topic: a",
		messages: []string{`a [{"t":1},{"t":2}]`, `a [1,2]`},
		want:     []string{"t=1", "t=2", "a=[1,2]"},
	},
	"an item": {
		settings: "topic: a",
		points:   `t: {json: "[1].t"}`,
		messages: []string{`a [{"t":1},{"t":2}]`},
		want:     []string{"t=2"},
	},
	"a last will": {
		settings: `topic: "a/{point}", availability: {topic: a/lwt}`,
		messages: []string{"!a/lwt Online", "a/t 1", "a/lwt Offline", "a/t 2"},
		want:     []string{"t=1", "offline", "online", "t=2"},
	},
	"its own traffic": {
		settings: `topic: "+/{point}"`,
		messages: []string{"tidegate/x 1", "$SYS/x 2", "a/x 3"},
		want:     []string{"x=3"},
	},
}

func TestMessagesBecomeReadings(t *testing.T) {
	for name, c := range readingCases {
		u := open(t, drivertest.Host(t), c.settings, c.points)
		for _, text := range c.messages {
			u.publish(text)
		}
		want := append([]string{"online"}, c.want...)
		if got := u.Sent(); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		if status := u.Feed.Status(); status.Rejects != c.rejects {
			t.Errorf("%s: got %d rejects (%s), want %d", name, status.Rejects, status.LastError, c.rejects)
		}
	}
}
