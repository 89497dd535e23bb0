package rules

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/rules/script"
)

type scriptSettings struct {
	Transform conf.Code     `yaml:"transform" doc:"Returns {msg, metadata, msgType}, or a list of them."`
	Filter    conf.Code     `yaml:"filter" doc:"Returns true or false."`
	Switch    conf.Code     `yaml:"switch" doc:"Returns a relation, or a list of them."`
	Log       conf.Code     `yaml:"log" doc:"Returns text for the log."`
	Generate  conf.Code     `yaml:"generate" doc:"Returns a message, from prevMsg, prevMetadata and prevMsgType."`
	Timeout   time.Duration `yaml:"timeout" range:"1ms,1s" doc:"The time limit for each message."`
}

const (
	scriptTimeout = 250 * time.Millisecond
	// A script that passes a limit this often in a row for a device rests for that device, so that it leaves time for others.
	maxOverruns = 3
	scriptRest  = 10 * time.Second

	// maxKept bounds the bytes that a node's script keeps, for all its devices together.
	maxKept = 8 << 20

	wholeBody = script.WholeBody
)

// scriptNode is a script in a node.
type scriptNode struct {
	function            *script.Function
	stateful, generates bool
	usesMetadata        bool
}

func (d *draft) script(at conf.Node, body conf.Code, params string, timeout time.Duration) *scriptNode {
	d.scripted = true
	f := &script.Function{Body: string(body), Params: params, Timeout: timeout}
	var err error
	// The config is refused already, and each such script takes seconds.
	if !d.c.scriptOverran {
		err = d.c.scripts.Check(f)
		d.c.scriptOverran = script.Overran(err)
	}
	switch {
	case errors.Is(err, script.ErrNoProcess):
		// A shortage of memory or processes must not keep the whole gateway from starting.
		at.Warnf("this script has not been checked: %v", err)
	case err != nil:
		at.Errorf("%v", err)
	case !strings.Contains(f.Body, "`") && configVariable().MatchString(f.Body):
		at.Warnf("`%s` is not expanded in a script", configVariable().FindString(f.Body))
	}
	return &scriptNode{function: f, stateful: strings.Contains(f.Body, "state"), usesMetadata: f.MayUseMetadata()}
}

// configVariable matches what is likely to be meant as a variable of the config.
var configVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\{[A-Z][A-Z0-9_]*\}`) })

const scriptParams = "msg, metadata, msgType"

func parseScript(d *draft, at conf.Node) step {
	s := scriptSettings{Timeout: scriptTimeout}
	if at.IsMapping() {
		at.Decode(&s)
	} else {
		at.Decode(&s.Transform)
	}
	bodies := slices.DeleteFunc([]conf.Code{s.Transform, s.Filter, s.Switch, s.Log, s.Generate}, func(c conf.Code) bool { return c == "" })
	if len(bodies) != 1 {
		at.Errorf("a script needs exactly one of: transform, filter, switch, log, generate")
		return nil
	}
	params := scriptParams
	if s.Generate != "" {
		params = "prevMsg, prevMetadata, prevMsgType"
	}
	n := d.script(at, bodies[0], params, s.Timeout)
	switch {
	case s.Filter != "":
		d.filters()
		d.describe("filter")
		return action(n.filter)
	case s.Switch != "":
		d.switchesByName()
		d.describe("switch")
		return action(n.route)
	case s.Log != "":
		d.role = acts
		d.describe("log")
		return action(func(w *worker, f *flight) outcome {
			v, err := n.value(w, f)
			return w.log(f, v.String(), err)
		})
	case s.Generate != "":
		d.opaque = true
		n.generates = true
		d.describe("generate")
		return action(n.generate)
	default:
		d.opaque = true
		return action(func(w *worker, f *flight) outcome {
			results, err := n.messages(w, f, f.forScript())
			return w.become(f, results, err)
		})
	}
}

// scriptTypes pairs our types of message with ThingsBoard's.
var scriptTypes = [][2]string{
	{message.Telemetry, "POST_TELEMETRY_REQUEST"}, {message.Attributes, "POST_ATTRIBUTES_REQUEST"},
	{SharedAttributes, "ATTRIBUTES_UPDATED"}, {SharedAttributes, "ATTRIBUTES_DELETED"},
	{message.Online, "CONNECT_EVENT"}, {message.Offline, "DISCONNECT_EVENT"},
	{rpcType, "RPC_CALL_FROM_SERVER_TO_DEVICE"}, {AlarmEvent, "ALARM"},
}

func translate(messageType string, from, to int) string {
	if i := slices.IndexFunc(scriptTypes, func(pair [2]string) bool { return pair[from] == messageType }); i >= 0 {
		return scriptTypes[i][to]
	}
	return messageType
}

func (f *flight) forScript() script.Message {
	f.owned = false // the script may keep msg
	m := script.Message{Row: script.Row{Schema: f.Schema, Values: f.Values}, Metadata: f.meta(), Type: translate(f.Schema.Type, 0, 1)}
	if f.Schema.Type == SharedAttributes && len(f.Values) > 0 && !slices.ContainsFunc(f.Values, message.Value.Good) {
		m.Type, m.Row, m.Fields = "ATTRIBUTES_DELETED", script.Row{}, []message.Field{{Name: "attributes", Value: message.Marshal(f.Schema.Names)}}
	}
	return m
}

// body is the good values of f as JSON.
func (f *flight) body() []byte {
	if len(f.Values) == 1 && f.Schema.Names[0] == wholeBody {
		return f.Values[0].AppendJSON(nil)
	}
	body, _ := f.AppendValues(nil)
	return body
}

type scriptState struct {
	kept     message.Value
	previous script.Message
	converts map[string]bool // the values that it has been seen to change; nil until it has worked

	pace      script.Pace
	overruns  int   // in a row
	overran   error // the last of them
	restUntil int64
}

// maxConverts bounds what is learnt from a device whose names keep changing.
const maxConverts = 10_000

func (s *scriptState) learn(before, after *message.Message) {
	if s.converts == nil {
		s.converts = map[string]bool{}
	}
	for slot, old := range before.Values {
		name := before.Schema.Names[slot]
		if slot < len(after.Values) && after.Values[slot] == old && after.Schema.Names[slot] == name {
			continue
		}
		if v := after.Get(name); v.Good() && !exact.Same(old, v) && len(s.converts) < maxConverts {
			s.converts[name] = true
		}
	}
}

// spoil marks bad the values that a failed script would have changed in place.
func (s *scriptState) spoil(f *flight, err error) outcome {
	if s.converts == nil {
		return f.unconverted(err)
	}
	for slot, name := range f.Schema.Names {
		if s.converts[name] && f.Values[slot].Good() {
			f.put(slot, message.BadValue(err.Error()))
		}
	}
	return failed(err)
}

// scriptMemory is the bytes that a node's script keeps.
type scriptMemory struct {
	kept  map[*device]int
	total int
}

var errKept = fmt.Errorf("what the script keeps for all its devices would be over %d MiB", maxKept>>20)

// keep notes that the script is to keep so many bytes for a device, if there is room.
func (h *scriptMemory) keep(d *device, bytes int) error {
	if h.total-h.kept[d]+bytes > maxKept {
		for other, held := range h.kept {
			if other.gone {
				h.total -= held
				delete(h.kept, other)
			}
		}
	}
	total := h.total - h.kept[d] + bytes
	if total > maxKept {
		return errKept
	}
	if h.kept == nil {
		h.kept = map[*device]int{}
	}
	h.total = total
	h.kept[d] = bytes
	return nil
}

// call runs the script, unless it is resting. The node pauses meanwhile.
func (s *scriptNode) call(w *worker, f *flight, c script.Call) (script.Result, error) {
	state := stateOf[scriptState](f.node, f.device)
	if w.now.Mono < state.restUntil {
		return script.Result{}, fmt.Errorf("the script rests for %v, since %d times in a row %w", scriptRest, maxOverruns, state.overran)
	}
	c.Function = s.function
	if !s.usesMetadata {
		c.Message.Metadata = nil
	} else if c.Message.Metadata == nil {
		c.Message.Metadata = map[string]string{}
	}
	c.Stateful = s.stateful
	c.State = state.kept
	c.Pace = state.pace
	c.Urgent = w.urgent(f)
	var result script.Result
	var failure error
	err := w.await(func(ctx context.Context) time.Duration {
		result, failure = w.scripts.Run(ctx, c)
		return result.Took
	})
	if err != nil {
		return script.Result{}, err
	}
	state.record(result, failure, w.now.Mono)
	// The message does not fail, since another script may be to blame.
	if result.Cleared != nil {
		w.count(f.node, f.Device, result.Cleared)
	}
	if failure != nil {
		return script.Result{}, failure
	}
	keeps := len(result.State.Text())
	if s.generates {
		keeps += result.Messages[len(result.Messages)-1].Size()
	}
	if keeps > 0 {
		if err := ownOf[scriptMemory](f.node).keep(f.device, keeps); err != nil {
			return script.Result{}, err
		}
	}
	state.kept = result.State
	return result, nil
}

// record notes how a call went.
func (s *scriptState) record(result script.Result, err error, now int64) {
	s.pace = result.Pace
	if !script.Overran(err) {
		s.overruns = 0
		return
	}
	s.overruns++
	s.overran = err
	if s.overruns >= maxOverruns {
		s.restUntil = now + scriptRest.Milliseconds()
	}
}

func (s *scriptNode) value(w *worker, f *flight) (message.Value, error) {
	return s.valueOf(w, f, f.forScript())
}

func (s *scriptNode) valueOf(w *worker, f *flight, m script.Message) (message.Value, error) {
	result, err := s.call(w, f, script.Call{Message: m})
	return result.Value, err
}

func (s *scriptNode) messages(w *worker, f *flight, m script.Message) ([]script.Message, error) {
	result, err := s.call(w, f, script.Call{Message: m, Transforms: true})
	return result.Messages, err
}

func (s *scriptNode) filter(w *worker, f *flight) outcome {
	v, err := s.value(w, f)
	if err == nil && v.Kind() != message.Bool {
		err = fmt.Errorf("the script returned %.40s, not true or false", v.AppendJSON(nil))
	}
	return verdict(v.Bool(), err)
}

func (s *scriptNode) route(w *worker, f *flight) outcome {
	v, err := s.value(w, f)
	names := []string{v.Text()}
	if err == nil && v.Kind() != message.Text && (v.Kind() != message.JSON || json.Unmarshal([]byte(v.Text()), &names) != nil) {
		err = fmt.Errorf("the script returned %.40s, not a relation or a list of them", v.AppendJSON(nil))
	}
	if err != nil {
		return halted(err)
	}
	var relations []string
	for _, name := range names {
		name = strings.ToLower(name)
		if f.node.links[name] != nil && !slices.Contains(relations, name) {
			relations = append(relations, name)
		}
	}
	if len(relations) == 0 {
		return unmatched
	}
	if !f.room(len(relations) - 1) {
		return halted(errCopies)
	}
	for _, relation := range relations[:len(relations)-1] {
		w.spawn(f.copy(), outcome{relation: relation})
	}
	return outcome{relation: relations[len(relations)-1]}
}

func (s *scriptNode) generate(w *worker, f *flight) outcome {
	previous := &stateOf[scriptState](f.node, f.device).previous
	results, err := s.messages(w, f, *previous)
	if err != nil {
		return halted(err)
	}
	*previous = results[len(results)-1]
	return w.become(f, results, nil)
}

// become turns f into a script's results.
func (w *worker) become(f *flight, results []script.Message, err error) outcome {
	for _, r := range results {
		err = cmp.Or(err, checkName("type", r.Type), checkFields(r.Fields))
	}
	state := stateOf[scriptState](f.node, f.device)
	if err != nil {
		return state.spoil(f, err)
	}
	last := len(results) - 1
	if !f.room(last) {
		return halted(errCopies)
	}
	for _, r := range results[:last] {
		c := f.copy()
		w.adopt(c, r)
		w.spawn(c, passed)
	}
	before := *f.Message
	w.adopt(f, results[last])
	state.learn(&before, f.Message)
	return passed
}

func checkFields(fields []message.Field) (err error) {
	for _, field := range fields {
		err = cmp.Or(err, checkName("value's name", field.Name))
	}
	return err
}

func (w *worker) adopt(f *flight, r script.Message) {
	messageType := cmp.Or(translate(r.Type, 1, 0), f.Schema.Type)
	if r.Metadata != nil {
		if ts, err := strconv.ParseInt(r.Metadata["ts"], 10, 64); err == nil && ts != f.Stamp.Unix {
			f.Stamp.Unix = ts
			f.Stamp.Unsynced = false
		}
		f.metadata = r.Metadata
	}
	f.directed = f.directed || messageType != f.Schema.Type
	if r.Fields == nil {
		f.Schema = message.NewSchema(messageType, f.Schema.Names...)
		return
	}
	// A number that the script left alone keeps its kind and all its digits.
	for i, field := range r.Fields {
		if old, v := f.Get(field.Name), field.Value; old.IsNumber() && v.IsNumber() && !exact.IsWhole(old) && old.Float() == v.Float() {
			r.Fields[i].Value = old
		}
	}
	if r.Row.Schema != nil {
		for _, field := range r.Fields {
			w.set(f, field.Name, field.Value)
		}
		if messageType == f.Schema.Type {
			return
		}
		// Bad values do not outlast a change of type.
		r.Fields = slices.DeleteFunc(script.Row{Schema: f.Schema, Values: f.Values}.Fields(), func(field message.Field) bool { return !field.Value.Good() && !slices.Contains(r.Fields, field) })
	}
	whole := len(r.Fields) == 1 && r.Fields[0].Name == wholeBody
	for slot, v := range f.Values {
		name := f.Schema.Names[slot]
		if v.Kind() == message.Bad && !whole && messageType == f.Schema.Type && !slices.ContainsFunc(r.Fields, func(field message.Field) bool { return field.Name == name }) {
			r.Fields = append(r.Fields, message.Field{Name: name, Value: v})
		}
	}
	f.fill(messageType, r.Fields)
}
