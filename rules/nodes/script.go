package nodes

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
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
)

// scriptNode is a script in a node.
type scriptNode struct {
	run          rules.ScriptFunc
	stateful     bool
	generates    bool
	usesMetadata bool
}

func newScript(b *rules.Builder, at conf.Node, body conf.Code, params string, timeout time.Duration) *scriptNode {
	function := &script.Function{Body: string(body), Params: params, Timeout: timeout}
	return &scriptNode{
		run:          b.Script(at, function),
		stateful:     strings.Contains(function.Body, "state"),
		usesMetadata: function.MayUseMetadata(),
	}
}

const scriptParams = "msg, metadata, msgType"

func buildScript(b *rules.Builder, at conf.Node) rules.Step {
	s := scriptSettings{Timeout: scriptTimeout}
	if at.IsMapping() {
		at.Decode(&s)
	} else {
		at.Decode(&s.Transform)
	}
	bodies := []conf.Code{s.Transform, s.Filter, s.Switch, s.Log, s.Generate}
	bodies = slices.DeleteFunc(bodies, func(c conf.Code) bool { return c == "" })
	if len(bodies) != 1 {
		at.Errorf("a script needs exactly one of: transform, filter, switch, log, generate")
		return nil
	}
	params := scriptParams
	if s.Generate != "" {
		params = "prevMsg, prevMetadata, prevMsgType"
	}
	n := newScript(b, at, bodies[0], params, s.Timeout)
	switch {
	case s.Filter != "":
		declareFilter(b)
		b.Describe("filter")
		return rules.StepFunc(n.filter)
	case s.Switch != "":
		declareNamedSwitch(b)
		b.Describe("switch")
		return rules.StepFunc(n.route)
	case s.Log != "":
		b.Role = rules.Acts
		b.Describe("log")
		return rules.StepFunc(func(node *rules.Node, msg *rules.Message) rules.Outcome {
			v, err := n.value(node, msg)
			return writeLog(node, msg, v.String(), err)
		})
	case s.Generate != "":
		b.MakesAnyValue = true
		n.generates = true
		b.Describe("generate")
		return rules.StepFunc(n.generate)
	default:
		b.MakesAnyValue = true
		return rules.StepFunc(func(node *rules.Node, msg *rules.Message) rules.Outcome {
			results, err := n.messages(node, msg, forScript(msg))
			return applyResults(node, msg, results, err)
		})
	}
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

// scriptMemory is the bytes that a node's script keeps.
type scriptMemory struct {
	kept  map[*rules.DeviceState]int
	total int
}

var errKept = fmt.Errorf("what the script keeps for all its devices would be over %d MiB", maxKept>>20)

// keep notes that the script is to keep so many bytes for a device, if there is room.
func (h *scriptMemory) keep(d *rules.DeviceState, bytes int) error {
	if h.total-h.kept[d]+bytes > maxKept {
		for other, held := range h.kept {
			if other.Gone() {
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
		h.kept = map[*rules.DeviceState]int{}
	}
	h.total = total
	h.kept[d] = bytes
	return nil
}

// call runs the script, unless it is resting. The node pauses meanwhile.
func (s *scriptNode) call(node *rules.Node, msg *rules.Message, c script.Call) (script.Result, error) {
	state := rules.PerDevice[scriptState](node, msg.DeviceState())
	if node.Now().Mono < state.restUntil {
		return script.Result{}, fmt.Errorf("the script rests for %v, since %d times in a row %w",
			scriptRest, maxOverruns, state.overran)
	}
	if !s.usesMetadata {
		c.Message.Metadata = nil
	} else if c.Message.Metadata == nil {
		c.Message.Metadata = map[string]string{}
	}
	c.Stateful = s.stateful
	c.State = state.kept
	c.Pace = state.pace
	result, ran, failure := s.run(msg, c)
	if !ran {
		return script.Result{}, failure
	}
	state.record(result, failure, node.Now().Mono)
	// The message does not fail, since another script may be the cause.
	if result.Cleared != nil {
		node.CountFailure(msg.Device, result.Cleared)
	}
	if failure != nil {
		return script.Result{}, failure
	}
	keeps := len(result.State.Text())
	if s.generates {
		keeps += result.Messages[len(result.Messages)-1].Size()
	}
	if keeps > 0 {
		if err := rules.PerNode[scriptMemory](node).keep(msg.DeviceState(), keeps); err != nil {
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

func (s *scriptNode) value(node *rules.Node, msg *rules.Message) (message.Value, error) {
	return s.valueOf(node, msg, forScript(msg))
}

func (s *scriptNode) valueOf(node *rules.Node, msg *rules.Message, m script.Message) (message.Value, error) {
	result, err := s.call(node, msg, script.Call{Message: m})
	return result.Value, err
}

func (s *scriptNode) messages(node *rules.Node, msg *rules.Message, m script.Message) ([]script.Message, error) {
	result, err := s.call(node, msg, script.Call{Message: m, Transforms: true})
	return result.Messages, err
}

func (s *scriptNode) filter(node *rules.Node, msg *rules.Message) rules.Outcome {
	v, err := s.value(node, msg)
	if err == nil && v.Kind() != message.Bool {
		err = fmt.Errorf("the script returned %.40s, not true or false", v.AppendJSON(nil))
	}
	return filterOutcome(v.Bool(), err)
}

func (s *scriptNode) route(node *rules.Node, msg *rules.Message) rules.Outcome {
	v, err := s.value(node, msg)
	names := []string{v.Text()}
	if err == nil && v.Kind() != message.Text && (v.Kind() != message.JSON || json.Unmarshal([]byte(v.Text()), &names) != nil) {
		err = fmt.Errorf("the script returned %.40s, not a relation or a list of them", v.AppendJSON(nil))
	}
	if err != nil {
		return rules.Restricted(err)
	}
	var relations []string
	for _, name := range names {
		name = strings.ToLower(name)
		if node.Links(name) && !slices.Contains(relations, name) {
			relations = append(relations, name)
		}
	}
	if len(relations) == 0 {
		return rules.Unmatched
	}
	last := len(relations) - 1
	copies, err := msg.Copies(last)
	if err != nil {
		return rules.Restricted(err)
	}
	for i, c := range copies {
		c.Continue(rules.Leave(relations[i]))
	}
	return rules.Leave(relations[last])
}

func (s *scriptNode) generate(node *rules.Node, msg *rules.Message) rules.Outcome {
	previous := &rules.PerDevice[scriptState](node, msg.DeviceState()).previous
	results, err := s.messages(node, msg, *previous)
	if err != nil {
		return rules.Restricted(err)
	}
	*previous = results[len(results)-1]
	return applyResults(node, msg, results, nil)
}
