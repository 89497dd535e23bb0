package modbus

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func problems(text string) string {
	doc, _ := declare(text)
	if err := doc.Err(); err != nil {
		return err.Error()
	}
	return doc.Warnings().Error()
}

func wantProblem(t *testing.T, text, want string) {
	t.Helper()
	if got := problems(text); !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("%s\ngot %q, want %q", text, got, want)
	}
}

func TestMistakesInPointsAreNamed(t *testing.T) {
	for point, want := range map[string]string{
		"":                                           "exactly one of",
		"holding: 1, register: 40002":                "exactly one of",
		"register: 1":                                "not a register number",
		"register: 40000":                            "not a register number",
		"register: 20001":                            "not a register number",
		"register: 465537":                           "not a register number",
		"holding: 65535, type: uint32":               "past the last address",
		"holding: 0, type: uint8":                    "`byte: high` or `byte: low`",
		"holding: 0, byte: low":                      "8-bit types",
		"holding: 0, type: int24":                    "bits: 24",
		"holding: 0, type: string":                   "needs a `length`",
		"holding: 0, type: string, length: 250":      "`max_registers`",
		"coil: 0, type: float32":                     "is a bool",
		"coil: 0, scale: 2":                          "are for numbers",
		"coil: 0, bit_list: []":                      "each once",
		"input: 0, writable: true":                   "only holding registers and coils",
		"holding: 0, renew: 5s":                      "need `writable: true`",
		"holding: 0, writable: true, renew: 100ms":   "cannot be shorter",
		"holding: 0, exponent_from: nothing":         "unknown point",
		"holding: 0, scale_from: p":                  "cannot give a scale",
		"holding: 0, exponent_from: other":           "warning: `other` is unsigned",
		"holding: 0, bit: 1, rising: true":           "are for numbers",
		"holding: 0, reset_after: 1h":                "needs `rising: true`",
		"holding: 0, send: never, poll: 1s":          "remove `poll`",
		"holding: 0, requires: nothing":              "unknown point",
		"holding: 0, requires: other":                "cannot be required",
		"holding: 0, register_bytes: 3":              "must be 2 or 4",
		"holding: 0, register_bytes: 4, type: int16": "does not fill a register",
		"register: 465536":                           "",
	} {
		wantProblem(t, "d: {modbus: {url: 'tcp://h', max_registers: 100}, points: {other: {holding: 9}, p: {"+point+"}}}", want)
	}
}

func TestMistakesInLinksAreNamed(t *testing.T) {
	for settings, want := range map[string]string{
		"url: 'h:502'":                            "expected tcp://",
		"url: 'modbus://h'":                       "expected tcp://",
		"url: 'tcp+tcp://h'":                      "expected tcp://",
		"url: 'rtu://dev/ttyUSB0'":                "three slashes",
		"url: 'rtu:///dev/ttyUSB0?baud=9600'":     "keys of their own",
		"url: 'tcp://h:99999'":                    "port from 1 to 65535",
		"url: 'tcp://h/3'":                        "unit id has a key",
		"url: 'rtu:///dev/x', unit: 0":            "broadcast",
		"url: 'rtu:///dev/x', data_bits: 7":       "8 data bits",
		"url: 'tcp://h', rs485: {rts: high}":      "local serial port",
		"url: 'tcp://h', echo: true":              "RTU and ASCII",
		"url: 'TCP://[::1]', unit: 0":             "",
		"url: 'ascii:///dev/x', data_bits: 7":     "",
		"url: 'rtu:///dev/x', rs485: {rts: high}": "",
	} {
		wantProblem(t, "d: {modbus: {"+settings+"}, points: {p: {holding: 0}}}", want)
	}
}

func TestDevicesOnOneBusMustAgree(t *testing.T) {
	port := filepath.Join(t.TempDir(), "ttyUSB0")
	alias := filepath.Join(t.TempDir(), "by-id")
	if os.WriteFile(port, nil, 0o600) != nil || os.Symlink(port, alias) != nil {
		t.Fatal("cannot make the port")
	}
	for _, c := range []struct{ first, second, want string }{
		{"url: 'tcp://h'", "url: 'rtu+tcp://H:502'", "one bus has one framing"},
		{"url: 'rtu:///dev/x'", "url: 'rtu:///dev/x', baud: 19200", "warning: this device uses 19200 8N1"},
		{"url: 'rtu:///dev/x'", "url: 'rtu:///dev/x', rs485: {rts: low}", "other `rs485`"},
		{"url: 'rtu://" + port + "'", "url: 'rtu://" + alias + "'", "give both the same name"},
		{"url: 'rtu:///dev/x'", "url: 'rtu:///dev/x', baud: 9600, parity: none", ""},
	} {
		wantProblem(t, fmt.Sprintf("a: {modbus: {%s}, points: {p: {holding: 0}}}\nb: {modbus: {%s}, points: {p: {holding: 1}}}",
			c.first, c.second), c.want)
	}
	const twins = "a: {modbus: {url: 'tcp://h'}, points: {p: {holding: 0}}}\n" +
		"b: {modbus: {url: 'tcp://h'%s}, points: {p: {holding: 0}}}"
	wantProblem(t, fmt.Sprintf(twins, ""), "warning: `a` has the same addresses of unit 1")
	wantProblem(t, fmt.Sprintf(twins, ", unit: 2"), "")
}

func TestCheckWarnsWhenTheBusCannotKeepUp(t *testing.T) {
	for _, c := range []struct{ settings, poll, want string }{
		{"url: 'rtu:///dev/x'", "200ms", "need 233% of what 9600 8N1 can carry"},
		{"url: 'tcp://h', baud: 9600", "200ms", "need 233% of what 9600 8N1 can carry"},
		{"url: 'rtu:///dev/x'", "500ms", ""},
		{"url: 'rtu:///dev/x', baud: 115200", "200ms", ""},
		{"url: 'tcp://h'", "1ms", ""},
	} {
		var text string
		for unit := range 10 {
			text += fmt.Sprintf("d%d: {modbus: {%s, unit: %[1]d1}, poll: %[3]s, points: {%s}}\n",
				unit, c.settings, c.poll, tenRegisters)
		}
		wantProblem(t, text, c.want)
	}
}

func TestRegisterNumbersRoundTrip(t *testing.T) {
	for table := Coil; table <= Input; table++ {
		for _, address := range []int{0, 9998, 9999, 65535} {
			if gotTable, got, err := ParseNumber(table.Number(address)); err != nil || gotTable != table || got != address {
				t.Errorf("%v %d is %s, which is %v %d: %v", table, address, table.Number(address), gotTable, got, err)
			}
		}
	}
}
