package nodes

import (
	"time"

	"tidegate/internal/calendar"
	"tidegate/internal/conf"
	"tidegate/rules"
)

// timerType is the type of a timer's messages.
const timerType = "timer"

type timerSettings struct {
	Every   time.Duration `yaml:"every" range:"10ms," doc:"The period."`
	At      conf.Node     `yaml:"at" doc:"Local times, such as 06:30 or mon-fri 18:00."`
	Cron    conf.Node     `yaml:"cron" doc:"Local times, as the five fields of a crontab."`
	CatchUp time.Duration `yaml:"catch_up" range:"10s,744h" doc:"How late the message for a local time may still be sent; 1m if left out."`
	Count   int           `yaml:"count" range:"0," doc:"Stops after this many periods; never if 0."`
	Device  string        `yaml:"device" doc:"The device of its messages, which need not be declared."`
}

type timerNode struct{ timerSettings }

func buildTimer(b *rules.Builder, at conf.Node) rules.Step {
	n := &timerNode{}
	n.CatchUp = time.Minute
	b.Source = true
	if at.IsMapping() {
		if at.Decode(&n.timerSettings) {
			n.checkForm(at)
		}
	} else {
		n.Every = readPeriod(b, at)
	}
	b.SourceDevice = &n.Device
	times := append(parseTimes(n.At, calendar.ParseAt), parseTimes(n.Cron, calendar.ParseCron)...)
	// These would hold the whole config in memory.
	n.At = conf.Node{}
	n.Cron = conf.Node{}
	if len(times) > 0 {
		b.Describe("by the calendar")
		return &calendarTimer{timerNode: n, times: times}
	}
	b.Describe("%v", n.Every)
	return n
}

func (n *timerNode) checkForm(at conf.Node) {
	byCalendar := len(n.At.Items())+len(n.Cron.Items()) > 0
	switch {
	case byCalendar == (n.Every != 0):
		at.Errorf("give either `every`, or local times with `at` or `cron`")
	case byCalendar && n.Count != 0:
		at.Get("count").Errorf("`count` goes only with `every`")
	case !byCalendar && at.Get("catch_up").Present():
		at.Get("catch_up").Errorf("`catch_up` goes only with `at` or `cron`")
	}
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
		n.tickAll(node, every)
	})
}

// tickAll sends the timer's messages. nextIn is the milliseconds until the next ones, for which a write with `renew` is kept up.
func (n *timerNode) tickAll(node *rules.Node, nextIn int64) {
	devices := node.Devices()
	if len(devices) == 0 { // it has no `for`
		devices = append(devices, node.Device(n.Device))
	}
	for _, d := range devices {
		msg := emptyMessage(node, d, timerType)
		msg.Side = true
		msg.NextIn = nextIn
		msg.Continue(rules.Passed)
	}
}
