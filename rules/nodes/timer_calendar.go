package nodes

import (
	"errors"
	"fmt"
	"time"

	"tidegate/internal/calendar"
	"tidegate/internal/conf"
	"tidegate/internal/state"
	"tidegate/rules"
)

// clockCheck is the most milliseconds that a node waits for a local time without a look at the clock, which may step.
const clockCheck = 5000

// calendarTimer is a timer at local times.
type calendarTimer struct {
	*timerNode
	times []calendar.Times
}

func parseTimes(list conf.Node, parse func(string) (calendar.Times, error)) (all []calendar.Times) {
	for _, item := range list.Items() {
		var text string
		if !item.Decode(&text) {
			continue
		}
		times, err := parse(text)
		if err != nil {
			item.Errorf("%v", err)
		}
		all = append(all, times)
	}
	return all
}

// timerRecord is what a calendarTimer keeps.
type timerRecord struct {
	// done is the Unix time up to which all has been sent or given up. It is 0 until the clock has been set.
	done int64
	// underWay says that the message for that time has not left the rules.
	underWay bool
}

var errTimerCutShort = errors.New("a crash cut short the message of the last time; it is not sent again, since it may have acted")

// Fields implements state.Record.
func (r *timerRecord) Fields(c *state.Codec) {
	c.Int64(&r.done)
	c.Bool(&r.underWay)
	// The end of a message is not worth a write to the card, so after a power cut the mark says nothing.
	r.underWay = r.underWay && !c.Behind()
}

func (n *calendarTimer) Start(node *rules.Node) {
	if running := rules.PerNode[bool](node); !*running {
		*running = true
		n.wake(node, 0)
	}
}

func (n *calendarTimer) wake(node *rules.Node, wait int64) {
	node.At(node.Now().Mono+min(wait, clockCheck), func(early bool) {
		switch {
		case early:
		case node.Now().Unsynced:
			n.wake(node, clockCheck)
		default:
			n.check(node)
		}
	})
}

// check sends one message if any time has come, unless it is too late for that.
func (n *calendarTimer) check(node *rules.Node) {
	now := node.Now().Unix
	r := rules.Kept[timerRecord](node, node.Device(""))
	if r.underWay {
		r.underWay = false
		node.CountFailure("", errTimerCutShort)
	}
	if r.done == 0 || r.done-now > calendar.Correction.Milliseconds() {
		r.done = now
	}
	due := n.next(node, r.done)
	if due > now {
		n.wake(node, due-now)
		return
	}
	r.done = now
	nextIn := n.next(node, now) - now
	n.wake(node, nextIn)
	earliest := now - n.CatchUp.Milliseconds()
	if n.next(node, max(due, earliest)-1) <= now {
		r.underWay = true
		node.SaveNow()
		// This second change is stored with the message, and so only once that has left the rules.
		rules.Kept[timerRecord](node, node.Device("")).underWay = false
		n.tickAll(node, nextIn)
		return
	}
	node.MakeDurable()
	missed := time.UnixMilli(due).In(node.Site().Zone).Format("2006-01-02 15:04")
	node.CountFailure("", fmt.Errorf("the time %s was missed by more than `catch_up`", missed))
}

func (n *calendarTimer) next(node *rules.Node, after int64) int64 {
	first := int64(forever)
	for _, times := range n.times {
		first = min(first, times.Next(after, node.Site().Zone))
	}
	return first
}
