package nodes

import (
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"tidegate/internal/conf"
	"tidegate/rules"
)

func buildLog(b *rules.Builder, at conf.Node) rules.Step {
	if at.IsMapping() || !at.Present() {
		at.Decode(&none{})
		return rules.StepFunc(func(node *rules.Node, msg *rules.Message) rules.Outcome {
			return writeLog(node, msg, string(msg.AppendJSON(nil)), nil)
		})
	}
	var text string
	at.Decode(&text)
	t := b.Template(at, text)
	b.Describe("%s", text)
	return rules.StepFunc(func(node *rules.Node, msg *rules.Message) rules.Outcome {
		text, err := msg.Expand(t, nil)
		return writeLog(node, msg, text, err)
	})
}

// logLimit keeps a node from wearing out the card.
type logLimit struct {
	*rate.Limiter
	skipped int
}

func writeLog(node *rules.Node, msg *rules.Message, text string, err error) rules.Outcome {
	if err != nil {
		return rules.Failed(err)
	}
	details := []any{"node", node.ID(), "device", msg.Device, "text", fmt.Sprintf("%.2000s", text)}
	limit := rules.PerNode[logLimit](node)
	if limit.Limiter == nil {
		limit.Limiter = rate.NewLimiter(10, 10)
	}
	if !limit.AllowN(time.UnixMilli(node.Now().Mono), 1) {
		limit.skipped++
		return rules.Passed
	}
	if limit.skipped > 0 {
		details = append(details, "skipped", limit.skipped)
		limit.skipped = 0
	}
	node.Log().Info("rule", details...)
	return rules.Passed
}
