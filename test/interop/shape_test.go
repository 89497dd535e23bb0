//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
	"tidegate/test/lab"
)

// countingSite has a device whose `n` numbers its polls, and a rule that computes `half` from that.
const countingSite = `
devices: {meter: {modbus: {url: %q, timeout: 1m}, poll: 20ms, points: {n: {holding: 0}}}}
rules: {main: [{compute: {half: n / 2}}]}
`

// shapedValue is what each of the shapes below makes of one value.
type shapedValue struct {
	Name, At string
	Seq      uint64
	Value    message.Value
}

func TestEveryShapedValueArrivesAcrossAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	const value = `{name: %s, value: "{{ %s }}", at: "{{ $time }}", seq: "{{ $seq }}"}`
	eachValue := fmt.Sprintf(value, `"{{ $point }}"`, "$value")
	for name, shape := range map[string]string{
		"each reading": fmt.Sprintf("body: {data: ["+value+", "+value+"]}", "n", "n", "half", "half"),
		"each value":   "each: value, body: {data: [" + eachValue + "]}",
		"in batches":   "each: value, body: " + eachValue + `, batch: {site: "{{ $gateway }}", data: "{{ $batch }}"}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			device, url := lab.Modbus(t)
			polls := lab.CountPolls(device, 0)
			broker := lab.NewMosquitto(t).Start()
			sub := lab.Start(t, exec.Command("mosquitto_sub", "-h", "127.0.0.1", "-p",
				broker.Port, "-q", "1", "-c", "-i", "cloud", "-t", "acme/meter/data"))
			lab.Eventually(t, "the subscription", func() bool {
				return exec.Command("mosquitto_pub", "-h", "127.0.0.1", "-p", broker.Port, "-t",
					"acme/meter/data", "-m", "{}").Run() == nil && sub.Output() != ""
			})
			records := func() []lab.Record { return shapedRecords(t, sub.Output()) }
			g := lab.NewGateway(t, countingSite+`uplinks: {cloud: {mqtt: {url: "mqtt://%s", shape: {topic: "acme/{{ $device }}/data", %s}}}}`,
				url, broker.Address, shape).Start()
			lab.Eventually(t, "the first readings", func() bool { return len(records()) > 10 })
			lab.Must(t, broker.Stop())
			polls.AwaitMore(t, 50)
			lab.Must(t, g.Stop())
			g.Start()
			polls.AwaitMore(t, 20)
			broker.Start()
			polls.AwaitAll(t, "meter", "n", records)
			checkHalves(t, records())
		})
	}
}

// shapedRecords puts the readings together again, in the order that they became whole.
func shapedRecords(t *testing.T, output string) (records []lab.Record) {
	begun := map[uint64]map[string]message.Value{}
	for line := range strings.Lines(output) {
		var payload struct{ Data []shapedValue }
		if json.Unmarshal([]byte(line), &payload) != nil {
			continue
		}
		for _, v := range payload.Data {
			if at, err := time.Parse(time.RFC3339, v.At); err != nil || time.Since(at).Abs() > time.Hour {
				t.Fatalf("the time of %+v", v)
			}
			if begun[v.Seq] == nil {
				begun[v.Seq] = map[string]message.Value{}
			}
			begun[v.Seq][v.Name] = v.Value
			if len(begun[v.Seq]) == 2 {
				records = append(records, lab.Record{Device: "meter", Seq: v.Seq, Values: begun[v.Seq]})
				delete(begun, v.Seq)
			}
		}
	}
	return records
}

func checkHalves(t *testing.T, records []lab.Record) {
	t.Helper()
	for _, r := range records {
		if r.Values["half"].Float() != r.Values["n"].Float()/2 {
			t.Fatalf("%v", r.Values)
		}
	}
}
