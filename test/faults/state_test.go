//go:build faults

package faults

import (
	"cmp"
	"slices"

	"tidegate/edge/command"
	"tidegate/rules"
	"tidegate/test/lab"
)

// statefulRules count the meter's readings, follow its counter, and watch its temperature.
const statefulRules = `
rules:
  main:
    - {alarm: {type: hot, when: temp > 80}, for: meter}
    - {compute: {one: "1"}, for: meter}
    - {total: {point: one, of: value, as: readings}, for: meter}
    - {total: {point: n}, for: meter}
`

// heat sets the temperature that the meter reads.
func (p *plant) heat(hot bool) {
	temp := uint16(20)
	if hot {
		temp = 90
	}
	p.registers.Set(1, temp)
}

// alarm describes the gateway's alarm as the state of its latest event would.
func (p *plant) alarm() string {
	var alarms []rules.Alarm
	lab.Must(p.t, p.Call("alarms", nil, &alarms))
	switch {
	case len(alarms) == 0:
		return "cleared"
	case alarms[0].Acknowledged:
		return "acknowledged"
	default:
		return "created"
	}
}

// acknowledge reports whether there was an alarm to acknowledge.
func (p *plant) acknowledge() bool {
	return p.Call("alarm.ack", command.AlarmParams{Device: "meter", Type: "hot"}, nil) == nil
}

// awaitAgreement waits until the last alarm event to arrive, repeat or not, says what the gateway does.
func (p *plant) awaitAgreement() {
	p.t.Helper()
	lab.Eventually(p.t, "the cloud's last word on the alarm to be the gateway's state", func() bool {
		last := "cleared"
		for _, r := range p.sink.received() {
			if r.Type == "alarm" {
				last = r.Values["state"].Text()
			}
		}
		return last == p.alarm()
	})
}

// inOrder returns each record that matches once, in the order that they were buffered.
func (p *plant) inOrder(matches func(lab.Record) bool) []lab.Record {
	records := slices.DeleteFunc(slices.Clone(p.sink.received()), func(r lab.Record) bool { return !matches(r) })
	slices.SortFunc(records, func(a, b lab.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.CompactFunc(records, func(a, b lab.Record) bool { return a.Seq == b.Seq })
}

func (p *plant) meterReadings() []lab.Record {
	return p.inOrder(func(r lab.Record) bool { return r.Type == "" && r.Device == "meter" })
}

// wantExactState checks that the totals and the alarm's events are those of a gateway that never stopped.
func (p *plant) wantExactState() {
	readings := p.meterReadings()
	first := readings[0].Values["n"].Int()
	for i, r := range readings {
		if r.Values["readings"].Int() != int64(i+1) || r.Values["n_total"].Int() != r.Values["n"].Int()-first {
			p.t.Fatalf("reading %d, counted from %d, has %v", i+1, first, r.Values)
		}
	}
	events := p.inOrder(func(r lab.Record) bool { return r.Type == "alarm" })
	standing := false
	for i, r := range events {
		change := r.Values["state"].Text()
		if standing == (change == "created") {
			p.t.Fatalf("alarm event %d is %s, while standing is %v", i+1, change, standing)
		}
		standing = change != "cleared"
	}
	if len(events) == 0 {
		p.t.Error("there was no alarm")
	}
	p.t.Logf("%d readings had exact totals, and %d alarm events followed from each other", len(readings), len(events))
}

// wantNoTotalFell checks that after power cuts each total rose, and was either right or marked.
func (p *plant) wantNoTotalFell() {
	readings := p.meterReadings()
	highest := map[string]int64{}
	marked := 0
	for i, r := range readings {
		for _, name := range []string{"readings", "n_total"} {
			total := r.Values[name]
			if total.Good() && total.Int() < highest[name] {
				p.t.Fatalf("%s fell from %d to %v at seq %d", name, highest[name], total, r.Seq)
			}
			highest[name] = max(highest[name], total.Int())
		}
		estimated := r.Values["readings_estimated"].Bool()
		afterCut := i > 0 && r.Seq>>runBits > readings[i-1].Seq>>runBits
		if afterCut && !estimated {
			p.t.Fatalf("the first total after a cut is not marked: %v", r.Values)
		}
		if estimated {
			marked++
		}
	}
	p.t.Logf("no total fell in %d readings, of which %d were marked as estimates", len(readings), marked)
}
