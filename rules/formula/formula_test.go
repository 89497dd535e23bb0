package formula

import (
	"encoding/json"
	"strings"
	"testing"

	"tidegate/internal/message"
)

func sample() Scope {
	var params message.Value
	_ = params.UnmarshalJSON([]byte(`{"level":0.1,"id":18446744073709551615,"list":[1,2,5000000000]}`))
	m := message.NewEvent(message.Telemetry, "boiler", message.Normal, []message.Field{
		{Name: "temp", Value: message.Float32Value(21.5)}, {Name: "tenth", Value: message.Float32Value(0.1)},
		{Name: "huge", Value: message.UintValue(1<<64 - 1)}, message.IntField("big", 1<<53+1), message.IntField("count", 7),
		{Name: "flow rate", Value: message.DecimalValue(125, 1)},
		message.IntField("température", 3),
		message.TextField("mode", "auto"),
		{Name: "on", Value: message.BoolValue(true)},
		{Name: "broken", Value: message.BadValue("timeout")},
		{Name: "params", Value: params},
	}...)
	m.Stamp.Unix = 1700000000123
	m.Stamp.Unsynced = false
	return Scope{Message: m, Profile: "heater", Metadata: func() map[string]string { return map[string]string{"zone": "7"} }}
}

func evaluate(source string) string {
	f, err := Compile(source)
	if err != nil {
		return "invalid: " + err.Error()
	}
	v, err := new(Machine).Eval(f, sample())
	if err != nil {
		return "failed: " + err.Error()
	}
	return string(v.AppendJSON(nil))
}

var examples = map[string]string{
	"temp * 1.8 + 32":                     "70.7",
	"tenth + 0.2 == 0.3":                  "true",
	"tenth * 3":                           "0.3",
	"1 / 3":                               "0.3333333333333333",
	"count / 2":                           "3.5",
	"-count % 4":                          "-3",
	"2 ** 63":                             "9223372036854775808",
	"huge - 1":                            "18446744073709551614",
	"huge == 18446744073709551615":        "true",
	"huge == 18446744073709551614":        "false",
	"big + 2":                             "9007199254740995",
	"big * 0.001":                         "9007199254740.993",
	"on ? big : 0":                        "9007199254740993",
	"let x = big; x + 2":                  "9007199254740995",
	"100000 * 100000":                     "10000000000",
	"température + 5000000000":            "5000000003",
	"$ts % 1000":                          "123",
	`$env["flow rate"] * 2`:               "25",
	`$env["co" + "unt"]`:                  "7",
	"1 < count + 1 < 9":                   "true",
	"count in [1, 7.0]":                   "true",
	"count not in 1..6":                   "true",
	"big in [9007199254740992]":           "false",
	`mode + "!" == "auto!" && on`:         "true",
	`upper(mode) startsWith "AU"`:         "true",
	"params.level + 0.2":                  "0.3",
	"params.id":                           "18446744073709551615",
	"sum(params.list)":                    "5000000003",
	"sum(params.list, # * 0.1)":           "500000000.3",
	"params.list[1]":                      "2",
	"{a: big, b: [temp]}":                 `{"a":9007199254740993,"b":[21.5]}`,
	"round(1.005, 2)":                     "1.01",
	"round(-2.5)":                         "-3",
	"floor(-temp)":                        "-22",
	"round(2 / 3, 3)":                     "0.667",
	"max(count, temp, 3)":                 "21.5",
	"mean([0.1, 0.2])":                    "0.15",
	"clamp(temp, 0, 20)":                  "20",
	"bit(huge, 63) && !bit(count, 3)":     "true",
	"bitand(huge, 0xFFFFFFFF00000000)":    "18446744069414584320",
	"bitushr(-1, 60)":                     "15",
	`int($meta.zone) + int(on)`:           "8",
	`$meta.none ?? ($device + $profile)`:  `"boilerheater"`,
	"broken ?? none ?? 5":                 "5",
	"good(temp) && !good(broken)":         "true",
	"(none ?? big) + 2":                   "9007199254740995",
	"[count ?? 0][0] in 1..9":             "true",
	"on || broken":                        "true",
	"on ? 1 : none":                       "1",
	"on && broken":                        "failed: `broken` is bad: timeout",
	"none == nil":                         "true",
	"now().UTC().Hour()":                  "22",
	"now().UTC().Weekday() == 2":          "true",
	"broken > 1":                          "failed: `broken` is bad: timeout",
	"none + 1":                            "failed: the message has no `none`",
	"count / 0":                           "failed: division by zero",
	"on == 1":                             "failed: true is not a number",
	`on != "on"`:                          `failed: true cannot be compared with "on"; write true or false, without quotes`,
	"sqrt(-1)":                            "failed: not a finite number",
	"rund(temp)":                          "invalid: unknown function `rund`, did you mean `round`?",
	"$devce":                              "invalid: unknown variable `$devce`, did you mean `$device`?",
	"abs()":                               "invalid: `abs` cannot take 0 arguments",
	"temp >":                              "invalid: unexpected token EOF",
	strings.Repeat("1+", MaxLength) + "1": "invalid: the expression is longer than the limit of 10000 bytes",
}

func TestExpressions(t *testing.T) {
	for source, want := range examples {
		if got := evaluate(source); got != want {
			t.Errorf("%.60s\n got %s\nwant %s", source, got, want)
		}
	}
}

func FuzzExpressionsNeverPanic(f *testing.F) {
	for source := range examples {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		// expr turns a panic into an error, so that is where one shows.
		got := evaluate(source)
		refused := strings.HasPrefix(got, "invalid: ") || strings.HasPrefix(got, "failed: ")
		crashed := strings.Contains(got, "nil pointer dereference") && !strings.Contains(source, "dereference")
		if crashed || !refused && !json.Valid([]byte(got)) {
			t.Errorf("%q gave %s", source, got)
		}
	})
}
