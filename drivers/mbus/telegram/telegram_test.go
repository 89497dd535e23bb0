package telegram

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// header is that of meter 12345678, a heat meter at address 5.
const header = "08 05 72 78563412 2D2C 01 04 2A 00 0000 "

func fromHex(t testing.TB, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// show has ! for no value.
func show(records ...Record) string {
	var words []string
	for _, r := range records {
		if r.Value.Good() {
			words = append(words, r.Name+"="+string(r.Value.AppendJSON(nil)))
		} else {
			words = append(words, r.Name+"=!")
		}
	}
	return strings.Join(words, " ")
}

var recordCases = []struct{ data, want string }{
	{"04 06 39300000", "energy_wh=12345000"},
	{"0C 13 78563412", "volume_m3=12345.678"},
	{"02 5A D7FF", "flow_temperature_c=-4.1"},
	{"03 2B FFFFFF", "power_w=-1"},
	{"07 03 FFFFFFFFFFFFFF7F", "energy_wh=9223372036854775807"},
	{"05 3E 0000C03F", "volume_flow_m3h=1.5"},
	{"05 3E 0000C07F", "volume_flow_m3h=!"},
	{"0A 62 25F1", "temperature_difference_k=-12.5"},
	{"0A 5A BDEB", "flow_temperature_c=!"},
	{"0A 5A FFFF", "flow_temperature_c=!"},
	{"3C 2B 01000000", "power_w=!"},
	{"02 AB 18 0100", "power_w=!"},
	{"02 AB A0 18 0100", "raw_aba018=!"},
	{"02 AB 00 0100", "power_w=1"},
	{"00 13", "volume_m3=!"},
	{"31 22 01 01 22 02", "on_time_s_in_error=! on_time_s=7200"},
	{"01 22 02", "on_time_s=7200"},
	{"D1 D1 21 2B 07", "power_w_max_storage35_tariff9_subunit1=7"},
	{"21 5B 07", "flow_temperature_c_min=7"},
	{"01 86 3C 02", "energy_wh_backward=2000"},
	{"01 93 7D 02", "volume_m3=2"},
	{"01 FB 01 02", "energy_wh=2000000"},
	{"02 FD C8 FF 02 FD08", "voltage_v_maker02=230.1"},
	{"01 FD C9 75 0F", "voltage_v=1.5"},
	{"01 FD 17 80", "error_flags=128"},
	{"02 FD 16 3412", "access_code=!"},
	{"01 93 22 05", "raw_9322=5"},
	{"01 FF 13 05", "raw_ff13=5"},
	{"01 BB 59 02", "volume_flow_first_above_limit_s=120"},
	{"12 DA 6F 1D32", `flow_temperature_last_end_max="2024-02-29"`},
	{"02 FC 03 485225 74 A011", "custom_percent_RH=45.12"},
	{"02 6C 1D32", `date="2024-02-29"`},
	{"02 6C 0000", "date=!"},
	{"02 6C FFFF", "date=!"},
	{"04 6D 1E0D1D32", `time="2024-02-29T13:30:00"`},
	{"04 6D 9E0D1D32", "time=!"},
	{"04 6D 1E181D32", "time=!"},
	{"06 6D 051E0D1D3200", `time="2024-02-29T13:30:05"`},
	{"0D FD 11 03 E46241", `customer="Abä"`},
	{"0D 13 D2 3412 01 2B 01", "volume_m3=-1.234 power_w=1"},
	{"2F 01 2B 01 2F 0F 01AB", `power_w=1 maker_data="01AB"`},
}

func TestRecordsAreNamedAndScaled(t *testing.T) {
	for _, c := range recordCases {
		got, err := Decode(Long(fromHex(t, header+c.data)))
		if err != nil || show(got.Records...) != c.want {
			t.Errorf("%s: got %s and error %v, want %s", c.data, show(got.Records...), err, c.want)
		}
	}
}

func TestFixedTelegramsHaveTwoCounters(t *testing.T) {
	for body, want := range map[string]string{
		"08 05 73 78563412 01 00 05 69 42000000 00150000": "energy_wh=42000 volume_m3=1.5",
		"08 05 73 78563412 01 00 E9 7E 42000000 40000000": "volume_m3=0.042 volume_m3_storage1=0.04",
		"08 05 73 78563412 01 01 05 69 42000000 00150000": "energy_wh=! volume_m3=!",
	} {
		got, err := Decode(Long(fromHex(t, body)))
		if err != nil || show(got.Records...) != want {
			t.Errorf("%s: got %s and error %v, want %s", body, show(got.Records...), err, want)
		}
	}
}

func TestTelegramsThatCannotBeReadGiveNoRecords(t *testing.T) {
	for body, want := range map[string]string{
		header + "01 2B 01 04 06 3930":                   "ends in the middle",
		header + "01 2B 01 0D 13 FE":                     "length is not known",
		header + "81" + strings.Repeat("80", 12):         "more than ten",
		"08 05 72 78563412 2D2C 01 04 2A 00 1005 012B01": "encrypts",
		"08 05 70 09": "application error 09",
		"08 05 76 00": "CI 76",
	} {
		got, err := Decode(Long(fromHex(t, body)))
		if err == nil || !strings.Contains(err.Error(), want) || got.Records != nil {
			t.Errorf("%s: got %s and error %v, want %q", body, show(got.Records...), err, want)
		}
	}
}

func TestNoChangeOfOneByteGoesUnnoticed(t *testing.T) {
	frame := Long(fromHex(t, header+"04 06 39300000"))
	for i := range frame {
		for range 255 {
			frame[i]++
			if _, err := Decode(frame); err == nil {
				t.Fatalf("% X was taken", frame)
			}
		}
		frame[i]++
	}
}

func TestRequestsAreThoseOfTheStandard(t *testing.T) {
	identity, _ := ParseIdentity("123456782D2C0104")
	got := fmt.Sprintf("%X %X %X %X", Reset(5), Request(5, 0), Request(5, 1), Select(identity))
	if want := "1040054516 107B058016 105B056016 680B0B6853FD52785634122D2C01041416"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range recordCases {
		f.Add(fromHex(f, header+c.data))
	}
	f.Add(fromHex(f, "08 05 73 78563412 01 00 05 69 42000000 00150000"))
	f.Fuzz(func(t *testing.T, body []byte) {
		if kind, size := Next(body); size > len(body) || (size == 0) != (kind == Incomplete) {
			t.Fatalf("kind %d takes %d of %d bytes", kind, size, len(body))
		}
		got, _ := Decode(Long(body))
		for _, r := range got.Records {
			if !conf.ValidName(r.Name) || r.Value.Kind() == message.Absent {
				t.Fatalf("the record %q is %v", r.Name, r.Value)
			}
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for _, records := range []int{4, 40} {
		frame := Long(fromHex(b, header+strings.Repeat("0C 13 78563412", records)))
		b.Run(fmt.Sprint(records), func(b *testing.B) {
			for b.Loop() {
				if _, err := Decode(frame); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
