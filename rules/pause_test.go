package rules

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
)

// pausing compiles chains whose node `slow` pauses for as many milliseconds as `temp` says. It then sets `done`.
func pausing(t *testing.T, chains string) *Program {
	t.Helper()
	p := mustCompile(t, chains, plant)
	for _, n := range p.nodes {
		if n.id == "slow" {
			n.scripted = true
			n.step = StepFunc(pauseForTemp)
		}
	}
	return p
}

func pauseForTemp(node *Node, msg *Message) Outcome {
	period := time.Duration(msg.Get("temp").Int()) * time.Millisecond
	var failure error
	err := node.worker.await(func(ctx context.Context) time.Duration {
		select {
		case <-time.After(period):
		case <-ctx.Done():
			failure = context.Cause(ctx)
		}
		return period
	})
	if err == nil {
		err = failure
	}
	msg.Set("done", message.BoolValue(err == nil))
	return Failed(err)
}

// onFakeTime runs a test on a fake clock that is past the start of the process, as the real one is.
func onFakeTime(t *testing.T, test func(*testing.T)) {
	now := time.Now().Round(0)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(now))
		test(t)
	})
}

const slowNode = "{name: slow, pass: {}, for: a}"

func TestAPausedDeviceHoldsUpNeitherAnotherNorItsOwnHighLane(t *testing.T) {
	onFakeTime(t, func(t *testing.T) {
		r := &recorder{}
		e := New(pausing(t, `
main: [{switch: {slow: temp > 0, rest: "true"}, next: {slow: aside, rest: count}}]
aside: [{name: slow, pass: {}, next: {success: count}}]
count: [{delta: {point: n, signed: true}}, {lookup: {latest: {device: a, point: n}}}]`), r.host())
		urgent := reading("a", 0, 0)
		urgent.Lane = message.High
		process(e,
			reading("a", 1, 500), urgent, reading("a", 3, 0), reading("a", 6, 500), reading("a", 10, 0), reading("b", 99, 0))
		synctest.Wait()
		expect(t, r.values(message.Telemetry, "n"), "0 99")
		expect(t, r.values(message.Telemetry, "latest"), "0 10")
		e.Close()
		// Messages that skip the slow node still meet the later ones in order.
		expect(t, r.values(message.Telemetry, "n"), "0 99 1 3 6 10")
		expect(t, r.values(message.Telemetry, "n_delta"), "null null 1 2 3 4")
	})
}

func TestADeviceThatOutrunsItsSlowNodeLosesNoReadingAndStaysFresh(t *testing.T) {
	onFakeTime(t, func(t *testing.T) {
		r := &recorder{}
		e := New(pausing(t, "main: ["+slowNode+", {alarm: {type: late, when: n == 1000}}]"), r.host())
		var all []string
		for n := range int64(1200) {
			process(e, reading("a", n, 150))
			all = append(all, fmt.Sprint(n))
			time.Sleep(50 * time.Millisecond)
		}
		expect(t, r.values(AlarmEvent, "state"), "created cleared")
		if s := e.Stats()[0]; s.LastError != errBehind.Error() || s.Messages-s.Failures < 390 {
			t.Errorf("%+v", s)
		}
		e.Close()
		expect(t, r.values(message.Telemetry, "n"), strings.Join(all, " "))
	})
}

func TestABurstWaitsForItsSlowNode(t *testing.T) {
	onFakeTime(t, func(t *testing.T) {
		r := &recorder{}
		e := New(pausing(t, "main: ["+slowNode+"]"), r.host())
		defer e.Close()
		for n := range int64(100) {
			process(e, reading("a", n, 150))
		}
		time.Sleep(time.Minute)
		expect(t, r.values(message.Telemetry, "done"), strings.TrimSpace(strings.Repeat("true ", 100)))
	})
}

func TestWhatWaitsForASlowNodeIsBounded(t *testing.T) {
	onFakeTime(t, func(t *testing.T) {
		r := &recorder{}
		chains := "main: [" + slowNode + "]\ntick: [{timer: 10ms, for: a}, {compute: {temp: 60000}, next: {success: slow}}]"
		e := New(pausing(t, chains), r.host())
		picture := message.TextField("picture", strings.Repeat("x", 1<<20))
		for n := range int64(100) {
			process(e,
				message.NewEvent(message.Telemetry,
					"a", message.Normal, message.IntField("n", n), message.IntField("temp", 60_000), picture))
			synctest.Wait()
		}
		if out := len(strings.Fields(r.values(message.Telemetry, "n"))); out < 100-maxBacklog>>20-1 {
			t.Errorf("only %d of 100 MiB have come out", out)
		}
		time.Sleep(10 * time.Second)
		// Beside those of the timer, one message is running, and one of the device's own may be waiting.
		if waiting := e.Stats()[0].Waiting; waiting > maxWaiting+2 {
			t.Errorf("%d messages of the timer are waiting", waiting)
		}
		e.Close()
		if out := len(strings.Fields(r.values(message.Telemetry, "n"))); out != 100 {
			t.Errorf("%d of 100 were buffered", out)
		}
	})
}

func TestAStopHasADeadlineAndBuffersTheRest(t *testing.T) {
	onFakeTime(t, func(t *testing.T) {
		r := &recorder{}
		e := New(pausing(t, "main: ["+slowNode+", {compute: {m: n}}]"), r.host())
		process(e, reading("a", 1, 900), reading("a", 2, 900), reading("a", 3, 900), reading("a", 4, 900))
		e.BeginStop()
		time.Sleep(closeGrace + time.Millisecond)
		process(e, reading("a", 5, 900))
		began := time.Now()
		e.Close()
		expect(t, time.Since(began).String(), "0s")
		expect(t, r.values(message.Telemetry, "n"), "1 2 3 4 5")
		expect(t, r.values(message.Telemetry, "done"), "true true false false null")
		expect(t, r.values(message.Telemetry, "m"), "1 2 3 4 null")
	})
}

func TestAReloadDuringAPauseKeepsOrderAndLeavesNoAlarmBehind(t *testing.T) {
	onFakeTime(t, func(t *testing.T) {
		r := &recorder{}
		e := New(pausing(t, "main: ["+slowNode+", {alarm: {type: hot, when: temp > 1}}]"), r.host())
		process(e, reading("a", 1, 500), reading("a", 2, 500))
		e.Swap(mustCompile(t, "", plant))
		process(e, reading("a", 3, 0))
		e.Close()
		expect(t, r.values(message.Telemetry, "n"), "1 2 3")
		if alarms := e.Alarms(); len(alarms) > 0 {
			t.Errorf("%v stands with no rule", alarms)
		}
	})
}

func TestACostlyExpressionHoldsUpOnlyItsDevice(t *testing.T) {
	list := message.Marshal(make([]int, 400))
	r := &recorder{}
	e := New(mustCompile(t, `
main: [{compute: {hits: "count(1..temp, count(list, count(list, count(list, # == 0) > 0) > 0) > 0)"}}]`, Site{}), r.host())
	send := func(device string, rounds int64) {
		fields := []message.Field{message.IntField("temp", rounds), {Name: "list", Value: list}}
		process(e, message.NewEvent(message.Telemetry, device, message.Normal, fields...))
	}
	for i := range 8 {
		send(fmt.Sprint("endless", i), 1000)
	}
	send("quick", 0)
	eventually(t, func() bool { return r.values(message.Telemetry, "temp") != "" })
	expect(t, r.values(message.Telemetry, "hits"), "0")
	e.cancelPauses(errNoTime)
	e.Close()
	if s := e.Stats()[0]; s.Failures != 8 {
		t.Errorf("%+v", s)
	}
}

func TestAHighMessageDoesNotWaitForTheEndOfATurn(t *testing.T) {
	r := &recorder{}
	p := mustCompile(t, "main: [{pass: {}}]", plant)
	waiting := []*message.Message{reading("a", 1, 0), reading("a", 2, 0), reading("a", 3, 0)}
	p.nodes[0].step = StepFunc(func(_ *Node, msg *Message) Outcome {
		if msg.Get("n").Int() == 1 {
			waiting = append([]*message.Message{reading("door", 99, 0)}, waiting...)
		}
		return Passed
	})
	e := New(p, r.host())
	defer e.Close()
	for len(waiting) > 0 {
		e.Serve(func() *message.Message {
			if len(waiting) == 0 {
				return nil
			}
			return takeFirst(&waiting)
		})
	}
	expect(t, r.values(message.Telemetry, "n"), "1 99 2 3")
}

func TestDiscoveredDevicesAndTheirTextAreNotKeptForEver(t *testing.T) {
	sim, _, _ := simulated(t, "main: [{lookup: {last: {point: n, optional: true}}}]")
	picture := message.TextField("picture", strings.Repeat("x", 1000))
	for i := range 3 * sweepAbove {
		name := fmt.Sprint("a/", i)
		sim.Feed(message.NewEvent(message.Telemetry, name, message.Normal, picture, message.IntField(name, 1)))
		if kept := sim.devices[name].polled.Get("picture"); !kept.Clipped {
			t.Fatal("text that no rule asks for is kept")
		}
		sim.Feed(message.NewEvent(message.Offline, name, message.Normal))
		sim.Advance(sim.Now().Unix + 1000)
	}
	if len(sim.devices) > sweepAbove+len(plant.Devices) {
		t.Errorf("%d devices are kept", len(sim.devices))
	}
}
