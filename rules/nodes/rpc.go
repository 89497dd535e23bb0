package nodes

import (
	"errors"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/formula"
)

func buildRPC(b *rules.Builder, at conf.Node) rules.Step {
	require(b, at, "a method, or a list of them")
	b.Source = true
	at.Decode(&b.Methods)
	b.Makes(at, "method")
	b.Makes(at, "params")
	b.Describe("%s", strings.Join(b.Methods, ", "))
	return always(rules.Passed)
}

type replySettings struct {
	Result conf.Node `yaml:"result" doc:"An expression for the result; the message's values if left out."`
	Error  string    `yaml:"error" doc:"Answers with this error; a template."`
}

// replyNode answers with its refusal or its result if it has one, and otherwise with the message's values.
type replyNode struct {
	refusal *formula.Template
	result  *formula.Formula
}

func buildReply(b *rules.Builder, at conf.Node) rules.Step {
	var s replySettings
	if at.Decode(&s) && s.Error != "" && s.Result.Present() {
		at.Errorf("give `result` or `error`, not both")
	}
	n := &replyNode{}
	if s.Error != "" {
		n.refusal = new(b.Template(at.Get("error"), s.Error))
	} else if s.Result.Present() {
		n.result = b.Expression(s.Result)
	}
	return n
}

func (n *replyNode) Run(_ *rules.Node, msg *rules.Message) rules.Outcome {
	var result message.Value
	var refusal, err error
	switch {
	case n.refusal != nil:
		var reason string
		reason, err = msg.Expand(*n.refusal, nil)
		refusal = errors.New(reason)
	case n.result != nil:
		result, err = msg.Eval(n.result)
	default:
		err = result.UnmarshalJSON(valuesJSON(msg))
	}
	if err != nil {
		return rules.Failed(err)
	}
	return rules.Failed(msg.Reply(result, refusal))
}
