//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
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
			sub := lastingSubscriber(t, broker, "acme/meter/data")
			records := func() []lab.Record { return shapedRecords(t, sub.Output()) }
			g := lab.NewGateway(t, countingSite+`
uplinks: {cloud: {mqtt: {url: "mqtt://%s", shape: {topic: "acme/{{ $device }}/data", %s}}}}`,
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

// shapedSensor is a gateway that shapes what a test publishes on `in`, and a subscriber to acme/#.
type shapedSensor struct {
	*lab.Gateway
	t       *testing.T
	broker  *lab.Mosquitto
	address string // of the sensor's own broker
	conn    *mqttconn.Conn
	sub     *lab.Process
}

func (s *shapedSensor) configure(rules, uplink string) {
	s.Configure(`
devices: {sensor: {mqtt: {url: "mqtt://%s", topic: in}}}
rules: {main: [%s]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s", %s}}}`, s.address, rules, s.broker.Address, uplink)
}

func startShapedSensor(t *testing.T, broker *lab.Mosquitto, rules, uplink string) *shapedSensor {
	inbound := lab.NewMosquitto(t).Start().Address
	s := &shapedSensor{t: t, broker: broker, Gateway: lab.NewGateway(t, ""), address: inbound}
	s.conn = lab.NewCloud(t, inbound).Conn
	s.sub = lab.Start(t, broker.Client("mosquitto_sub", "-v", "-q", "1", "-t", "acme/#"))
	s.configure(rules, uplink)
	s.Start()
	greetings := 0
	lab.Eventually(t, "the subscriptions", func() bool {
		greetings++
		s.send(fmt.Sprintf(`{"line": "hello", "n": %d}`, -greetings))
		return strings.Contains(s.sub.Output(), "acme/hello")
	})
	return s
}

func (s *shapedSensor) send(payload string) {
	lab.Must(s.t, s.conn.PublishWait(s.t.Context(), mqttconn.Publication{Topic: "in", Payload: []byte(payload)}))
}

func (s *shapedSensor) await(line string) {
	s.t.Helper()
	lab.Eventually(s.t, line, func() bool { return strings.Contains(s.sub.Output(), line+"\n") })
}

func TestWhatCannotBeShapedIsReportedAndComesWithAMendedShape(t *testing.T) {
	t.Parallel()
	const uplink = `topics: {request: acme/commands}, shape: {topic: "acme/{{ line }}", body: {n: "{{ %s }}", t: "{{ temp }}"},
  events: {types: set_aside, topic: acme/reports, body: "{{ reason }}"}}`
	const rules = "{deadband: {points: {temp: 1}}}"
	s := startShapedSensor(t, lab.NewMosquitto(t).Start(), rules, fmt.Sprintf(uplink, "n * 2"))
	s.send(`{"line": "a", "n": "text"}`)
	s.send(`{"line": "commands", "n": 1}`)
	s.send(`{"line": "a/+/#\u0000\uffff", "n": 2, "temp": 20}`)
	s.send(`{"line": "a", "n": 3, "temp": 20.1}`)
	s.await(`acme/a%2F%2B%2F%23%00%EF%BF%BF {"n":4,"t":20}`)
	s.await(`acme/a {"n":6}`)
	s.await("acme/reports \"it cannot be shaped: `n * 2` fails, as in: invalid operation: string * int\"")

	s.configure(rules, fmt.Sprintf(uplink, "n"))
	lab.Must(t, s.Call("reload", nil, nil))
	output, err := s.CLI("buffer", "replay")
	if err != nil {
		t.Fatal(output)
	}
	s.await(`acme/a {"n":"text"}`)
	if strings.Contains(s.sub.Output(), "acme/commands") {
		t.Error("a device has published on the topic for commands")
	}
}

func TestAShapedMessageThatTheBrokerHangsUpOnCostsOnlyItself(t *testing.T) {
	t.Parallel()
	// In MQTT 3.1.1 the broker cannot state its limit.
	broker := lab.NewMosquitto(t, "max_packet_size 2000").Start()
	s := startShapedSensor(t, broker, "",
		`version: 3.1.1, max_in_flight: 1,
  shape: {each: value, topic: "acme/{{ line }}/{{ $point }}", body: "{{ $value }}", events: off}`)
	s.send(`{"line": "a", "n": "` + strings.Repeat("x", 3000) + `"}`)
	s.send(`{"line": "b", "n": 1}`)
	s.await("acme/b/n 1")
	if strings.Contains(s.sub.Output(), "online") {
		t.Error("a probe has come on a shaped topic")
	}
}
