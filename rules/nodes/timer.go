package nodes

import (
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/message"
	"tidegate/rules"
)

// timerType is the type of a timer's messages.
const timerType = "timer"

type timerSettings struct {
	Every  time.Duration `yaml:"every,required" range:"10ms," doc:"The period."`
	Count  int           `yaml:"count" range:"0," doc:"Stops after this many periods; never if 0."`
	Device string        `yaml:"device" doc:"The device of its messages, which need not be declared."`
}

type timerNode struct {
	timerSettings
	hasFor bool
}

func buildTimer(b *rules.Builder, at conf.Node) rules.Step {
	n := &timerNode{hasFor: b.HasFor()}
	b.Source = true
	if at.IsMapping() {
		at.Decode(&n.timerSettings)
	} else {
		n.Every = b.Period(at)
	}
	if n.Device != "" && n.hasFor {
		at.Errorf("give `device` or `for`, not both")
	}
	b.SourceDevice = &n.Device
	b.Describe("%v", n.Every)
	return n
}

func (*timerNode) Run(*rules.Node, *rules.Message) rules.Outcome { return rules.Passed }

func (n *timerNode) Start(node *rules.Node) {
	if running := rules.PerNode[bool](node); !*running {
		*running = true
		n.schedule(node, node.Now().Mono, 1)
	}
}

// schedule sets the timer for the period after one that ended at last. count numbers the periods from 1.
func (n *timerNode) schedule(node *rules.Node, last int64, count int) {
	// Periods that were missed are skipped, not made up for.
	every := n.Every.Milliseconds()
	missed := (node.Now().Mono - last) / every
	due := last + (missed+1)*every
	node.At(due, func(early bool) {
		if early {
			return
		}
		if count != n.Count {
			n.schedule(node, due, count+1)
		}
		if !n.hasFor {
			n.tick(node, n.Device)
		}
		for _, d := range node.Selected() {
			n.tick(node, d.Name())
		}
	})
}

func (n *timerNode) tick(node *rules.Node, device string) {
	node.Begin(&message.Message{Schema: message.NewSchema(timerType), Device: device}, n.Every.Milliseconds())
}
