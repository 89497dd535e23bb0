package nodes

import (
	"errors"
	"strings"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/exact"
	"tidegate/internal/message"
	"tidegate/rules"
)

type onChangeSettings struct {
	Points    conf.Node     `yaml:"points" doc:"The values to watch; all if left out. A deadband also takes a band for each."`
	Heartbeat time.Duration `yaml:"heartbeat" doc:"Lets a value through after this long unchanged; 0s is never."`
	Whole     bool          `yaml:"whole" doc:"Passes the whole message if any watched value has moved, and otherwise drops it."`
}

type deadbandSettings struct {
	onChangeSettings
	By *band `yaml:"by" doc:"The least change that is let through: an amount, or a share such as 2%."`
}

// band is the least change that counts. The zero band lets any change through.
type band struct {
	amount message.Value
	share  bool // amount is a fraction of the last value
}

func (b *band) UnmarshalText(text []byte) (err error) {
	number, share := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	b.amount, err = message.ParseNumber(strings.TrimSpace(number))
	if err != nil || exact.Sign(b.amount) < 0 {
		return errors.New("expected an amount such as 0.5, or a share such as 2%")
	}
	b.share = share
	if share {
		b.amount = exact.Div(b.amount, message.IntValue(100))
	}
	return nil
}

// crossed reports whether v is far enough from last.
func (b band) crossed(last, v message.Value) bool {
	switch {
	case v == last:
		return false
	case !v.IsNumber() || !last.IsNumber():
		return !v.Equal(last)
	}
	least := b.amount
	if b.share {
		least = exact.Mul(least, exact.Abs(last))
	}
	return exact.Apart(v, last, least)
}

type deadband struct {
	all       *band // for every value, if points is nil
	points    map[string]*band
	heartbeat time.Duration
	whole     bool
}

const defaultHeartbeat = 10 * time.Minute

func buildOnChange(b *rules.Builder, at conf.Node) rules.Step {
	s := deadbandSettings{onChangeSettings{Heartbeat: defaultHeartbeat}, &band{}}
	at.Decode(&s.onChangeSettings)
	return newDeadband(b, at, s)
}

func buildDeadband(b *rules.Builder, at conf.Node) rules.Step {
	s := deadbandSettings{onChangeSettings: onChangeSettings{Heartbeat: defaultHeartbeat}}
	if at.Decode(&s) && s.By == nil && !s.Points.IsMapping() {
		at.Errorf("a deadband needs `by`, or a band for each of its `points`")
	}
	return newDeadband(b, at, s)
}

func newDeadband(b *rules.Builder, at conf.Node, s deadbandSettings) rules.Step {
	b.Relations = []string{rules.Success, "unchanged"}
	b.Thins = true
	n := &deadband{all: s.By, heartbeat: s.Heartbeat, whole: s.Whole}
	if !at.IsMapping() || !s.Points.Present() {
		return n
	}
	n.points = map[string]*band{}
	if !s.Points.IsMapping() {
		for _, name := range readPoints(b, s.Points) {
			n.points[name] = s.By
		}
		return n
	}
	for _, e := range s.Points.Entries() {
		n.points[e.Name] = &band{}
		e.Value.Decode(n.points[e.Name])
		b.Needs(e.Key, e.Name)
	}
	return n
}

// markBand is that of a mark, which stays in any message that passes. Without it, the marked value would look sound.
var markBand = &band{}

// amountBand is that of an amount which the config does not list. Two equal amounts are not the same news, unless they are 0.
var amountBand = &band{}

// bands returns nil for the slots that are not watched.
func (n *deadband) bands(node *rules.Node, schema *message.Schema) []*band {
	marks := marksOf(node, schema.Names, func(string) bool { return true })
	bands := make([]*band, len(schema.Names))
	for slot, name := range schema.Names {
		bands[slot] = n.all
		if n.points != nil {
			bands[slot] = n.points[name]
		} else if node.Site().Amounts[name] {
			bands[slot] = amountBand
		}
		if marks[name] && bands[slot] != nil {
			bands[slot] = markBand
		}
	}
	return bands
}

func (n *deadband) Start(node *rules.Node) {
	rules.PerNode[watchList](node).setLimit(node.Site())
}

func (n *deadband) Run(node *rules.Node, msg *rules.Message) rules.Outcome {
	s := thinningState[watched](node, msg)
	out := n.thin(node, msg, s)
	if s.bytes != s.counted {
		rules.PerNode[watchList](node).count(s)
	}
	return out
}

func (n *deadband) thin(node *rules.Node, msg *rules.Message, s *watched) rules.Outcome {
	bands := rules.PerSchema(msg, func() []*band { return n.bands(node, msg.Schema) })
	last := s.of(msg)
	now := msg.ReceivedAt
	scratch := rules.PerNode[watchList](node)
	quiet := scratch.quiet[:0]
	var moved, unwatched int
	for slot, v := range msg.Values {
		switch {
		case isAbsent(v):
		case bands[slot] == nil:
			unwatched++
		case bands[slot].crossed(last[slot].value, v),
			bands[slot] == amountBand && v.IsNumber() && (msg.Summary || exact.Sign(v) != 0),
			n.heartbeat > 0 && rules.Elapsed(last[slot].at, now, n.heartbeat):
			s.put(slot, v, now)
			moved++
		default:
			quiet = append(quiet, slot)
		}
	}
	scratch.quiet = quiet
	if moved == 0 && len(quiet) > 0 && (n.whole || unwatched == 0) {
		return rules.Drop("unchanged")
	}
	for _, slot := range quiet {
		if n.whole {
			s.put(slot, msg.Values[slot], now)
		} else if bands[slot] != markBand {
			msg.Put(slot, message.Value{})
		}
	}
	return rules.Passed
}
