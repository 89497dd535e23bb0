package nodes

import (
	"cmp"
	"errors"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
	"tidegate/rules/formula"
)

type writeSettings struct {
	Device  string        `yaml:"device" doc:"The device to write to; the message's if left out."`
	Point   string        `yaml:"point,required" doc:"A writable point; a template."`
	Value   message.Value `yaml:"value" doc:"The value to write."`
	Expr    conf.Node     `yaml:"expr" doc:"An expression for the value."`
	Renew   time.Duration `yaml:"renew" range:"1ms," doc:"Writes the value again this often, for as long as the rules still ask for it."`
	Wait    time.Duration `yaml:"wait" range:"1s,24h" doc:"Keeps trying for this long if a permissive refuses the write."`
	Always  bool          `yaml:"always" doc:"Writes for every message."`
	Timeout time.Duration `yaml:"timeout" range:"1ms,1m" doc:"Nothing is sent later than this after the reading."`
	rules.Retry
}

type writeNode struct {
	order rules.Order // the parts that are the same for every message
	point formula.Template
	expr  *formula.Formula
	write rules.WriteFunc
}

func buildWrite(b *rules.Builder, at conf.Node) rules.Step {
	s := writeSettings{Timeout: rules.FreshFor, Retry: rules.Retry{Backoff: 100 * time.Millisecond}}
	if !at.Decode(&s) {
		return nil
	}
	n := &writeNode{point: b.Template(at.Get("point"), s.Point)}
	shown := s.Value.String()
	if s.Value.Good() == s.Expr.Present() {
		at.Errorf("a write needs either a `value` or an `expr`")
	} else if s.Expr.Present() {
		n.expr = b.Expression(s.Expr)
		shown = n.expr.Source
	}
	if s.Wait != 0 && s.Renew != 0 {
		at.Errorf("give `wait` or `renew`, not both; `renew` also tries a refused write again")
	}
	point, fixed := n.point.Fixed()
	n.order = rules.Order{
		Device:   s.Device,
		Point:    point,
		Value:    s.Value,
		Timeout:  s.Timeout,
		Renew:    s.Renew,
		Wait:     s.Wait,
		Always:   s.Always,
		AnyPoint: !fixed,
		Retry:    s.Retry,
	}
	n.write = b.Write(at, n.order)
	b.Describe("%s %s = %s", s.Device, s.Point, shown)
	return n
}

func (n *writeNode) Run(_ *rules.Node, msg *rules.Message) rules.Outcome {
	order, err := n.orderFor(msg)
	return n.write(msg, order, err)
}

// orderFor fills in as much of the order as it can.
func (n *writeNode) orderFor(msg *rules.Message) (order rules.Order, err error) {
	order = n.order
	order.Device = cmp.Or(order.Device, msg.Device)
	order.Point, err = msg.Expand(n.point, nil)
	if err != nil || n.expr == nil {
		return order, err
	}
	order.Value, err = msg.Eval(n.expr)
	if err == nil && !order.Value.Good() {
		err = errors.New("the expression has no value")
	}
	return order, err
}
