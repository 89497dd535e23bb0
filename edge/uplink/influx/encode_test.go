package influx

import (
	"net/url"
	"strings"
	"testing"

	"tidegate/edge/uplink"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/state"
)

func encoder(s Settings, store *state.Store) *Encoder {
	return NewEncoder(s, uplink.Env{Gateway: "plant", Name: "db", Store: store})
}

func value(name string, v message.Value) message.Field { return message.Field{Name: name, Value: v} }

func made(messageType, device string, fields ...message.Field) *message.Message {
	m := message.NewEvent(messageType, device, message.Normal, fields...)
	m.Stamp = clock.Stamp{Unix: 5}
	m.Seq = 41
	return m
}

func expect(t *testing.T, e *Encoder, m *message.Message, want string) {
	t.Helper()
	line, _, err := e.Encode(t.Context(), []*message.Message{m}, 1000)
	if err != nil || strings.TrimSuffix(string(line), "\n") != want {
		t.Errorf("%v\ngot  %swant %s", err, line, want)
	}
}

func TestMessagesBecomeLines(t *testing.T) {
	e := encoder(Settings{}, nil)
	expect(t, e, made(message.Telemetry, "boiler 1",
		message.IntField("n", 3), value("t", message.DecimalValue(215, 1)), value("on", message.BoolValue(true)),
		message.TextField("s", `a "b" \`), value("thinned", message.Value{}), value("dead", message.BadValue("timeout"))),
		`boiler\ 1,device=boiler\ 1,gateway=plant n=3,t=21.5,on=true,s="a \"b\" \\",errors="{\"dead\":\"timeout\"}" 5000041`)
	expect(t, e, made(message.Telemetry, "m", message.IntField("wh", 1<<53+1)),
		`m,device=m,gateway=plant wh=9007199254740993,wh_text="9007199254740993" 5000041`)
	expect(t, e, made(message.Telemetry, "m"), "")
	expect(t, e, made("online", "m"), `event_online,device=m,gateway=plant occurred=true 5000041`)

	unsynced := made(message.Telemetry, "m", message.IntField("site", 1))
	unsynced.Stamp.Unsynced = true
	expect(t, encoder(Settings{Measurement: "all", Tags: map[string]string{"site": "a,b"}}, nil), unsynced,
		`all,device=m,gateway=plant,site=a\,b site_number=1,ts_unsynced=true 5000041`)
}

func TestNoNameCanBreakALineOrTakeAnotherPlace(t *testing.T) {
	one := message.IntValue(1)
	expect(t, encoder(Settings{}, nil),
		made(message.Telemetry, `#a=b\`,
			value("x, =\n\"\\", one), value("time", one), value("_field", one), value("x_field", one)),
		`x#a=b%5C,device=#a\=b%5C,gateway=plant x\,\ \=%0A%22%5C=1,time_number=1,x_field=1,x_field_number=1 5000041`)
}

func TestAFieldKeepsItsTypeAcrossAPowerCut(t *testing.T) {
	store := state.NewStore()
	reading := func(fields ...message.Field) *message.Message { return made(message.Telemetry, "d", fields...) }
	line := func(fields string) string { return "d,device=d,gateway=plant " + fields + " 5000041" }
	e := encoder(Settings{}, store)
	expect(t, e, reading(message.IntField("v", 1), message.TextField("mode", "auto")), line(`v=1,mode="auto"`))
	expect(t, e, reading(message.TextField("v", "n/a")), line(`v_text="n/a"`))

	e = encoder(Settings{}, store.AfterPowerCut())
	expect(t, e, reading(message.IntField("mode", 7), message.TextField("v_text", "own"), message.TextField("v", "off")),
		line(`mode_number=7,v_text_text="own",v_text="off"`))
	expect(t, e, reading(value("v", message.Float64Value(1.5))), line(`v=1.5`))
}

func TestATimeThatCannotBeHeldCostsOnlyItsMessage(t *testing.T) {
	good := made(message.Telemetry, "d", message.IntField("v", 1))
	late := made(message.Telemetry, "d", message.IntField("v", 2))
	late.Stamp.Unix = 1 << 50
	e := encoder(Settings{}, nil)
	if _, sent, err := e.Encode(t.Context(), []*message.Message{good, late, good}, 1000); err != nil || sent.Messages != 1 {
		t.Error(sent, err)
	}
	if _, sent, err := e.Encode(t.Context(), []*message.Message{late, good}, 1000); err == nil || sent.Messages != 1 {
		t.Error(sent, err)
	}
}

func TestThePrecisionOfACopiedURLIsReplaced(t *testing.T) {
	for given, want := range map[string]string{
		"/write?db=a&precision=s":                   "/write?db=a&precision=ns",
		"/api/v2/write?precision=ms&org=o&bucket=b": "/api/v2/write?org=o&bucket=b&precision=ns",
		"/api/v3/write_lp?db=a":                     "/api/v3/write_lp?db=a&precision=nanosecond",
	} {
		parsed, _ := url.Parse(given)
		if got := WriteURL(*parsed); got.String() != want {
			t.Error(got.String())
		}
	}
}
