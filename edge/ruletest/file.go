// Package ruletest runs a config's rules on written or recorded readings, with
// a simulated clock and no hardware, and compares what they do with what is expected.
package ruletest

import (
	"cmp"
	"slices"
	"time"

	"tidegate/edge/config"
	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// maxSpan bounds the simulated time of one step.
const maxSpan = 31 * 24 * time.Hour

// Test is one run of the rules from a clean state.
type Test struct {
	Name  string
	start time.Time
	steps []step
}

type testSettings struct {
	Name  string    `yaml:"name,required" doc:"What the test shows."`
	Start string    `yaml:"start" doc:"When the clock starts, as in 2025-01-01T00:00:00Z."`
	Steps conf.Node `yaml:"steps,required" doc:"What happens, in order."`
}

type stepSettings struct {
	operatorSettings
	At        *time.Duration    `yaml:"at" range:",744h" doc:"When the step happens, from the start."`
	After     time.Duration     `yaml:"after" range:",744h" doc:"When it happens, from the step before."`
	Device    *string           `yaml:"device" doc:"The device; the last one named if left out."`
	Type      string            `yaml:"type" doc:"The type of the message; telemetry if left out."`
	Values    conf.Node         `yaml:"values" doc:"The values of a reading."`
	Errors    map[string]string `yaml:"errors" doc:"Points that could not be read, and why."`
	Write     conf.Node         `yaml:"write" doc:"Points to write, as a person or the cloud would."`
	Times     int               `yaml:"times" range:"1,1000000" doc:"Repeats the step, with after before each."`
	Recording conf.File         `yaml:"recording" doc:"A file of records to play."`
	RPC       *rpcSettings      `yaml:"rpc" doc:"A request for the rules to answer."`
	Ack       string            `yaml:"ack" doc:"Acknowledges the device's alarm of this type."`
	Restart   bool              `yaml:"restart" doc:"Stops the gateway cleanly and starts it again."`
	Crash     bool              `yaml:"crash" doc:"Kills the gateway without warning and starts it again."`
	Reboot    bool              `yaml:"reboot" doc:"Cuts the power and starts the board again."`
	Writes    string            `yaml:"writes" enum:"ok,refused,unreachable,unknown" doc:"What becomes of writes from now on."`
	HTTP      *httpSettings     `yaml:"http" doc:"The answer to HTTP requests from now on."`
	Expect    conf.Node         `yaml:"expect" doc:"What the rules must do in this step."`
}

type rpcSettings struct {
	Method string    `yaml:"method,required" doc:"The method."`
	Params conf.Node `yaml:"params" doc:"Its parameters."`
}

type httpSettings struct {
	Status int    `yaml:"status" range:"200,599" doc:"The status; 200 if left out."`
	Body   string `yaml:"body" doc:"The body."`
}

type step struct {
	stepSettings
	line     int
	device   string
	message  *message.Message
	written  []message.Field
	recorded []*message.Message
	request  *rules.Request
	expected map[string][]facts // by category
}

// Load reads a file of tests. Mistakes in it are returned as conf.Problems.
func Load(path string, c *config.Config) ([]Test, error) {
	data, err := conf.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, c)
}

// Parse is Load for text that would be stored at path.
func Parse(path string, data []byte, c *config.Config) (tests []Test, _ error) {
	doc := conf.Parse(path, data)
	if doc.Err() != nil {
		return nil, doc.Err()
	}
	var file struct {
		Tests conf.Node `yaml:"tests,required" doc:"The tests."`
	}
	if doc.Root().Decode(&file) && len(file.Tests.Items()) == 0 {
		file.Tests.Errorf("there are no tests")
	}
	for _, item := range file.Tests.Items() {
		tests = append(tests, parseTest(item, c))
	}
	return tests, doc.Err()
}

func parseTest(at conf.Node, c *config.Config) Test {
	var s testSettings
	if at.Decode(&s) && len(s.Steps.Items()) == 0 {
		s.Steps.Errorf("there are no steps")
	}
	t := Test{Name: s.Name}
	device := ""
	if len(c.Devices) == 1 {
		device = c.Devices[0].Name
	}
	var elapsed time.Duration
	for _, item := range s.Steps.Items() {
		st := parseStep(item, device, c)
		if st.At != nil && (*st.At < elapsed || st.After != 0 || st.Times > 1) {
			item.Errorf("`at` cannot be before %v, when the step before ends, nor go with `after` or `times`", elapsed)
		} else if st.At != nil {
			st.After = *st.At - elapsed
		}
		elapsed += st.After * time.Duration(st.Times)
		if len(st.recorded) > 0 {
			elapsed += st.recorded[len(st.recorded)-1].Stamp.Time().Sub(st.recorded[0].Stamp.Time())
		}
		t.steps = append(t.steps, st)
		device = st.device
	}
	t.start = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	if len(t.steps) > 0 && len(t.steps[0].recorded) > 0 {
		t.start = t.steps[0].recorded[0].Stamp.Time()
	}
	if s.Start != "" {
		if err := t.start.UnmarshalText([]byte(s.Start)); err != nil {
			at.Get("start").Errorf("`start` must be a time such as 2025-01-01T00:00:00Z")
		}
	}
	return t
}

func parseStep(at conf.Node, device string, c *config.Config) step {
	s := step{stepSettings: stepSettings{Times: 1}, line: at.Line(), device: device}
	if !at.Decode(&s.stepSettings) {
		return s
	}
	if s.After > maxSpan/time.Duration(s.Times) {
		at.Errorf("a step can last at most %v", maxSpan)
	}
	if s.Restart && s.Crash {
		at.Errorf("give `restart` or `crash`, not both")
	}
	if s.Reboot && (s.Restart || s.Crash) {
		at.Errorf("`reboot` cannot go with `restart` or `crash`")
	}
	if s.Device != nil {
		s.device = *s.Device
	}
	checkDevice(at, s.device, c)
	declared, known := c.Rules.Device(s.device)
	if declared.Held != nil && (s.Values.Present() || s.Errors != nil) && cmp.Or(s.Type, message.Telemetry) == message.Telemetry {
		at.Errorf("`%s` holds variables, which send their own readings; set them with `write`", s.device)
	}
	for _, e := range s.Write.Entries() {
		if s.device == "" {
			at.Errorf("`device` is missing")
		} else if known && !slices.Contains(declared.Writable, e.Name) {
			e.Key.Unknown("writable point", e.Name, declared.Writable)
		}
		s.written = append(s.written, message.Field{Name: e.Name, Value: literal(e.Value)})
	}
	if s.Values.Present() || s.Errors != nil || s.Type != "" {
		s.Type = cmp.Or(s.Type, message.Telemetry)
		if s.device == "" && s.Device == nil {
			at.Errorf("`device` is missing")
		}
		s.message = s.parseMessage(at, declared, known && !declared.More && s.Type == message.Telemetry)
	}
	if s.RPC != nil {
		s.request = &rules.Request{Method: s.RPC.Method, Device: s.device, Params: literal(s.RPC.Params)}
	}
	if s.Recording != nil {
		var err error
		s.recorded, err = readRecording(s.Recording)
		if err != nil {
			at.Get("recording").Errorf("in the recording: %v", err)
		}
		for _, m := range s.recorded {
			if !checkDevice(at.Get("recording"), m.Device, c) {
				break
			}
		}
	}
	s.expected = parseExpected(s.Expect)
	return s
}

// checkDevice refuses a device that the config lacks, whose messages would pass its rules by.
func checkDevice(at conf.Node, name string, c *config.Config) (ok bool) {
	if _, known := c.Rules.Device(name); known || name == "" || len(c.Devices) == 0 {
		return true
	}
	at.Unknown("device", name, c.DeviceNames())
	return false
}

func (s *step) parseMessage(at conf.Node, device rules.Device, closed bool) *message.Message {
	var fields []message.Field
	add := func(e conf.Entry, v message.Value) {
		if closed && !slices.Contains(device.Points, e.Name) {
			e.Key.Unknown("point", e.Name, device.Points)
		}
		fields = append(fields, message.Field{Name: e.Name, Value: v})
	}
	for _, e := range s.Values.Entries() {
		if _, both := s.Errors[e.Name]; both {
			e.Key.Errorf("`%s` is in both `values` and `errors`", e.Name)
		}
		add(e, literal(e.Value))
	}
	for _, e := range at.Get("errors").Entries() {
		add(e, message.BadValue(s.Errors[e.Name]))
	}
	return message.NewEvent(s.Type, s.device, message.Normal, fields...)
}

// literal reads any YAML as a value.
func literal(at conf.Node) (v message.Value) {
	switch {
	case at.IsMapping():
		members := map[string]message.Value{}
		for _, e := range at.Entries() {
			members[e.Name] = literal(e.Value)
		}
		return message.Marshal(members)
	case at.IsList():
		items := []message.Value{}
		for _, item := range at.Items() {
			items = append(items, literal(item))
		}
		return message.Marshal(items)
	default:
		at.Decode(&v)
		return v
	}
}
