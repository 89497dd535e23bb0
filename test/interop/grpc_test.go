//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"tidegate/test/lab"
)

// The same gateway publishes to an MQTT broker, whose JSON the receiver's records must equal.
func TestAPythonReceiverBuiltFromTheProtoGetsEveryReading(t *testing.T) {
	t.Parallel()
	modules := t.TempDir()
	protoc := exec.Command("/usr/bin/python3", "-m", "grpc_tools.protoc", "-I", filepath.Join(lab.Root(), "proto"),
		"--python_out", modules, "--grpc_python_out", modules, "tidegate/v1/uplink.proto")
	if output, err := protoc.CombinedOutput(); err != nil {
		t.Fatalf("this needs python3-grpcio, python3-grpc-tools and python3-protobuf: %v: %s", err, output)
	}
	ca := lab.NewAuthority(t)
	address := lab.FreeAddress(t)
	cert, key := ca.Issue("receiver")
	python := exec.Command("/usr/bin/python3", "testdata/grpc_receiver.py", address, "sesame", cert, key)
	python.Env = append(os.Environ(), "PYTHONPATH="+modules)
	receiver := lab.Start(t, python)
	lab.AwaitPort(t, address)

	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	count := device.OnRead
	device.OnRead = func() {
		count()
		n := uint16(polls.Load())
		ratio := math.Float32bits(float32(n)/8 - 3)
		if n%5 == 0 {
			ratio = math.Float32bits(float32(math.NaN()))
		}
		device.Set(1, 20-n, uint16(ratio>>16), uint16(ratio), 0xFFFF*(n%2), 0xFFFF,
			0xFFFF, n, 0x3FB9, 0x9999, 0x9999, 0x999A, 0xC3BC, 0x2200+'a'+n%26)
	}
	broker := lab.Broker(t)
	link := lab.Relay(t, address)
	cloud := lab.NewCloud(t, broker)
	lab.NewGateway(t, `
devices:
  kessel-süd:
    modbus: {url: %q}
    poll: 10ms
    points:
      n:      {holding: 0}
      odd:    {holding: 0, bit: 0}
      flags:  {holding: 0, bit_list: [0, 1]}
      temp:   {holding: 1, type: int16, scale: 0.1}
      ratio:  {holding: 2, type: float32}
      energy: {holding: 4, type: uint64}
      tenth:  {holding: 8, type: float64}
      label:  {holding: 12, type: string, length: 4}
  dead: {priority: high, modbus: {url: "tcp://%s"}, points: {n: {holding: 0}}}
uplinks:
  python:  {grpc: {url: "grpcs://%s", token: sesame, tls: {ca_file: %q}, linger: 100ms}}
  reference: {mqtt: {url: "mqtt://%s"}}
`, url, lab.FreeAddress(t), link.Address(), ca.File, broker).Start()

	received := func() (records []lab.Record) {
		for line := range strings.Lines(receiver.Output()) {
			var r lab.Record
			if json.Unmarshal([]byte(line), &r) == nil && r.Seq != 0 {
				records = append(records, r)
			}
		}
		return records
	}
	lab.Eventually(t, "the reply to the ping", func() bool {
		return strings.Contains(receiver.Output(), `{"id":"p","result":{"name":"lab"`)
	})
	polls.AwaitMore(t, 60)
	link.Cut(true)
	polls.AwaitMore(t, 20)
	link.Cut(false)
	polls.AwaitAll(t, "kessel-süd", "n", received)
	lab.Eventually(t, "an event", func() bool {
		return slices.ContainsFunc(received(), func(r lab.Record) bool { return r.Type == "offline" && r.Device == "dead" })
	})

	records := received()
	third := records[slices.IndexFunc(records, func(r lab.Record) bool { return r.Values["n"].Int() == 3 })]
	const want = `map[energy:18446744073709486083 flags:[true,true] label:ü"d n:3 odd:true ratio:-2.625 temp:1.7 tenth:0.1]`
	if got := fmt.Sprint(third.Values); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	for _, got := range records {
		want := cloud.Await("the same record over MQTT", func(r lab.Record) bool { return r.Seq == got.Seq })
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("got  %v\nwant %v", got, want)
		}
	}
	if !slices.ContainsFunc(records, func(r lab.Record) bool {
		return reflect.DeepEqual(r.Errors, map[string]string{"ratio": "not a finite number"})
	}) {
		t.Error("no record has the failed value")
	}
}
