//go:build interop

package interop

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tidegate/edge/command"
	"tidegate/internal/message"
	"tidegate/test/lab"
)

// modbusCase is one type in one order.
type modbusCase struct {
	kind, order string
	address     int
	value       any
}

func (c modbusCase) name() string { return c.kind + "_" + c.order }

func (c modbusCase) want(t *testing.T) (v message.Value) {
	data, _ := json.Marshal(c.value)
	lab.Must(t, v.UnmarshalJSON(data))
	return v
}

// registers lays the value out without the product's codec.
func (c modbusCase) registers() (words []string) {
	data, err := binary.Append(nil, binary.BigEndian, c.value)
	if text, ok := c.value.(string); ok {
		data = []byte(text)
	} else if err != nil || c.kind == "float16" {
		data = []byte{0xCD, 0x60}
	}
	for pair := range slices.Chunk(data, 2) {
		if c.order == "BADC" || c.order == "DCBA" {
			slices.Reverse(pair)
		}
		words = append(words, strconv.Itoa(int(binary.BigEndian.Uint16(pair))))
	}
	if c.order == "CDAB" || c.order == "DCBA" {
		slices.Reverse(words)
	}
	return words
}

func modbusCases() []modbusCase {
	cases := []modbusCase{{"string", "ABCD", 0, "Tidegate"}}
	for _, order := range []string{"ABCD", "CDAB", "BADC", "DCBA"} {
		for _, c := range []modbusCase{
			{kind: "uint16", value: uint16(0xF102)},
			{kind: "int16", value: int16(-259)},
			{kind: "uint32", value: uint32(0xF1020304)},
			{kind: "int32", value: int32(-16909060)},
			{kind: "uint64", value: uint64(0xF102030405060709)},
			{kind: "int64", value: int64(-0x0102030405060709)},
			{kind: "float16", value: float32(-21.5)},
			{kind: "float32", value: float32(230.17)},
			{kind: "float64", value: -1234.567890123},
		} {
			cases = append(cases, modbusCase{c.kind, order, 4 * len(cases), c.value})
		}
	}
	return cases
}

// startModbusGateway polls every case from the input registers, and can write it to the holding registers.
func startModbusGateway(t *testing.T, url string) (*lab.Gateway, *lab.Process) {
	var points strings.Builder
	for _, c := range modbusCases() {
		format := "type: " + c.kind + ", order: " + c.order
		if c.kind == "string" {
			format += ", length: 8"
		}
		fmt.Fprintf(&points,
			"      %s: {input: %d, %s}\n      set_%[1]s: {holding: %[2]d, %[3]s, writable: true, send: never}\n",
			c.name(), c.address, format)
	}
	broker := lab.NewMosquitto(t).Start()
	subscriber := lab.Start(t, broker.Client("mosquitto_sub", "-t", "tidegate/lab/telemetry"))
	return lab.NewGateway(t, `
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
devices:
  peer:
    modbus: {url: %q, baud: 19200, timeout: 3s}
    poll: 500ms
    points:
      equal: {coil: 0}
      one: {coil: 1, writable: true}
      many: {coil: 2, bit_list: [0, 1, 2, 3, 4, 5, 6, 7, 8], writable: true}
      seen: {discrete: 1, bit_list: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}
      last: {holding: 999}
      beyond: {holding: 1000, writable: true}
%s`, broker.Address, url, &points).Start(), subscriber
}

// awaitModbusValues waits until mosquitto_sub prints a reading that is ready, and checks every case in it.
func awaitModbusValues(t *testing.T, subscriber *lab.Process, ready func(lab.Record) bool) {
	t.Helper()
	var found lab.Record
	lab.Eventually(t, "a reading", func() bool {
		for line := range strings.Lines(subscriber.Output()) {
			var records []lab.Record
			_ = json.Unmarshal([]byte(line), &records) // the last line may not be whole
			if i := slices.IndexFunc(records, ready); i >= 0 {
				found = records[i]
				return true
			}
		}
		return false
	})
	for _, c := range modbusCases() {
		if got := found.Values[c.name()]; !got.Equal(c.want(t)) {
			t.Errorf("%s is %v, want %v", c.name(), got, c.value)
		}
	}
	if !strings.Contains(found.Errors["beyond"], "exception 2") || !found.Values["last"].Good() {
		t.Errorf("around the last address: %v, and errors %v", found.Values["last"], found.Errors)
	}
}

// writeModbusValues uses functions 6 and 16, and then 5 and 15. It returns a test for a reading that comes after them.
func writeModbusValues(t *testing.T, g *lab.Gateway) func(lab.Record) bool {
	t.Helper()
	for _, c := range modbusCases() {
		lab.Must(t, g.Call("write", command.WriteParams{Device: "peer", Point: "set_" + c.name(), Value: c.want(t)}, nil))
	}
	if output, _ := g.CLI("write", "peer", "beyond", "1"); !strings.Contains(output, "refused") {
		t.Errorf("a write beyond the last address: %s", output)
	}
	for point, value := range map[string]string{"one": "true", "many": "[0,1,1,0,0,0,0,0,1]"} {
		if output, err := g.CLI("write", "peer", point, value); err != nil {
			t.Fatalf("write %s: %s", point, output)
		}
	}
	return func(r lab.Record) bool {
		return r.Values["seen"].Text() == "[true,false,true,true,false,false,false,false,false,true]"
	}
}

func TestReadsAndWritesAgreeWithPymodbus(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"tcp", "udp", "rtu+tcp", "ascii+tcp", "rtu", "ascii"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			address := lab.FreeAddress(t)
			_, theirs, _ := net.SplitHostPort(address)
			if scheme == "rtu" || scheme == "ascii" {
				address, theirs = lab.NullModem(t)
			}
			var cases [][]any
			for _, c := range modbusCases() {
				cases = append(cases, []any{c.kind, c.order, c.address, c.value})
			}
			input, _ := json.Marshal(cases)
			peer := exec.Command("/usr/bin/python3", "testdata/pymodbus_peer.py", scheme, theirs)
			peer.Stdin = bytes.NewReader(input)
			lab.Start(t, peer)

			g, subscriber := startModbusGateway(t, scheme+"://"+address)
			awaitModbusValues(t, subscriber, func(r lab.Record) bool { return r.Values["equal"].Equal(message.BoolValue(false)) })
			written := writeModbusValues(t, g)
			awaitModbusValues(t, subscriber, func(r lab.Record) bool { return written(r) && r.Values["equal"].Bool() })
		})
	}
}

// mbpoll, which is libmodbus's client, writes what we read and reads what we write.
func TestReadsAndWritesAgreeWithLibmodbus(t *testing.T) {
	t.Parallel()
	var words []string
	for _, c := range modbusCases() {
		words = append(words, append(c.registers(), "0", "0", "0")[:4]...)
	}
	for _, scheme := range []string{"tcp", "rtu"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			var url string
			var link []string
			if scheme == "tcp" {
				url = lab.Libmodbus(t)
				link = []string{"-p", lab.Port(url), "127.0.0.1"}
			} else {
				ours, theirs := lab.NullModem(t)
				lab.LibmodbusRTU(t, theirs)
				url = "rtu://" + ours
				link = []string{"-m", "rtu", "-b", "19200", "-P", "none", ours}
			}
			// mbpoll writes the values, or with none reads half of the cases.
			half := len(words) / 2
			mbpoll := func(start int, values ...string) (read []string) {
				args := []string{"-0", "-1", "-o", "10", "-r", strconv.Itoa(start)}
				if values == nil {
					args = append(args, "-c", strconv.Itoa(half))
				}
				output, err := exec.Command("mbpoll", slices.Concat(args, link, values)...).CombinedOutput()
				if err != nil {
					t.Fatalf("mbpoll: %v\n%s", err, output)
				}
				for line := range strings.Lines(string(output)) {
					if strings.HasPrefix(line, "[") {
						read = append(read, strings.Fields(line)[1])
					}
				}
				return read
			}

			mbpoll(0, words[:half]...)
			mbpoll(half, words[half:]...)
			g, subscriber := startModbusGateway(t, url)
			awaitModbusValues(t, subscriber, func(lab.Record) bool { return true })
			lab.Must(t, g.Stop())

			zeros := slices.Repeat([]string{"0"}, half)
			mbpoll(0, zeros...)
			mbpoll(half, zeros...)
			written := writeModbusValues(t, g.Start())
			lab.Eventually(t, "the coils to be read back", func() bool {
				var r lab.Record
				return g.Call("read", command.ReadParams{Device: "peer"}, &r) == nil && written(r)
			})
			lab.Must(t, g.Stop())
			if got := append(mbpoll(0), mbpoll(half)...); !slices.Equal(got, words) {
				t.Errorf("libmodbus holds\n%v, want\n%v", got, words)
			}
		})
	}
}
