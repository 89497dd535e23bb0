package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// action is a step with no settings to speak of.
type action func(*worker, *flight) outcome

func (a action) run(w *worker, f *flight) outcome { return a(w, f) }

func always(out outcome) step { return action(func(*worker, *flight) outcome { return out }) }

func parsePass(_ *draft, at conf.Node) step {
	at.Decode(&none{})
	return always(passed)
}

func parseDrop(d *draft, at conf.Node) step {
	at.Decode(&none{})
	d.relations = nil
	d.onward = nil
	return always(outcome{otherwise: drop})
}

func parseSend(_ *draft, at conf.Node) step {
	at.Decode(&none{})
	return action(func(w *worker, f *flight) outcome {
		w.send(f)
		return passed
	})
}

func parseLane(d *draft, at conf.Node) step {
	var name string
	at.Decode(&name)
	i := slices.IndexFunc(message.Lanes[:], func(l message.Lane) bool { return strings.EqualFold(l.String(), name) })
	if i < 0 {
		at.Unknown("lane", name, []string{"high", "normal"})
	}
	d.describe("%s", name)
	return action(func(_ *worker, f *flight) outcome {
		f.Lane = message.Lanes[i]
		return passed
	})
}

func parseUplinks(d *draft, at conf.Node) step {
	d.required(at, "a list of uplinks")
	var names []string
	for _, item := range at.Items() {
		var name string
		if item.Decode(&name) && !slices.Contains(d.c.site.Uplinks, name) {
			item.Unknown("uplink", name, d.c.site.Uplinks)
		}
		names = append(names, name)
	}
	d.describe("%s", strings.Join(names, ", "))
	return action(func(_ *worker, f *flight) outcome {
		f.Uplinks = names
		return passed
	})
}

func parseFork(d *draft, at conf.Node) step {
	d.inner = at
	return action(func(w *worker, f *flight) outcome {
		w.branch(f, inner)
		return passed
	})
}

func parseCall(d *draft, at conf.Node) step {
	at.Decode(new(string))
	d.inner = at
	d.anyNames = true
	return always(outcome{relation: inner, otherwise: called})
}

func parseReturn(d *draft, at conf.Node) step {
	relation := success
	at.Decode(&relation)
	d.relations = nil
	d.onward = nil
	d.describe("%s", relation)
	return always(outcome{relation: strings.ToLower(relation), otherwise: returned})
}

func parseLog(d *draft, at conf.Node) step {
	if at.IsMapping() || !at.Present() {
		at.Decode(&none{})
		return action(func(w *worker, f *flight) outcome { return w.log(f, string(f.AppendJSON(nil)), nil) })
	}
	var text string
	at.Decode(&text)
	t := d.template(at, text)
	d.describe("%s", text)
	return action(func(w *worker, f *flight) outcome {
		text, err := w.machine.Expand(t, w.scope(f), nil)
		return w.log(f, text, err)
	})
}

// logLimit keeps a node from wearing out the card.
type logLimit struct {
	*rate.Limiter
	skipped int
}

func (w *worker) log(f *flight, text string, err error) outcome {
	if err != nil {
		return failed(err)
	}
	details := []any{"node", f.node.id, "device", f.Device, "text", fmt.Sprintf("%.2000s", text)}
	limit := ownOf[logLimit](f.node)
	if limit.Limiter == nil {
		limit.Limiter = rate.NewLimiter(10, 10)
	}
	if !limit.AllowN(time.UnixMilli(w.now.Mono), 1) {
		limit.skipped++
		return passed
	}
	if limit.skipped > 0 {
		details = append(details, "skipped", limit.skipped)
		limit.skipped = 0
	}
	w.host.Log.Info("rule", details...)
	return passed
}

// ownOf returns what a node keeps for all its devices.
func ownOf[T any](in *instance) *T {
	if in.own == nil {
		in.own = new(T)
	}
	return in.own.(*T)
}
