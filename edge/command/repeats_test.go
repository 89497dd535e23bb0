package command

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

func ruleWrite(value int64, refusal *Error) Audit {
	params := WriteParams{Device: "inverter", Point: "limit", Value: message.IntValue(value)}
	return Audit{Caller: "rule:main.1", Method: "write", WriteParams: params, Error: refusal, internal: true}
}

func TestEveryRenewalOfADayIsCountedInAFewAudits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var audits, writes int64
		r := Repeats{Send: func(a Audit) {
			audits++
			writes += max(a.Repeats, 1)
		}}
		for range 8640 {
			r.Add(ruleWrite(50, nil))
			time.Sleep(10 * time.Second)
		}
		r.Flush()
		if writes != 8640 || audits > 32 {
			t.Errorf("%d audits stand for %d writes", audits, writes)
		}
	})
}

func TestAnAuditThatDiffersGoesAtOnceAndInOrder(t *testing.T) {
	var got []string
	r := Repeats{Send: func(a Audit) {
		got = append(got, fmt.Sprintf("%s writes %v, failed %t, repeats %d", a.Caller, a.Value, a.Error != nil, a.Repeats))
	}}
	fromCloud := ruleWrite(60, nil)
	fromCloud.Caller = "uplink:cloud"
	fromCloud.internal = false
	refused := Errorf(DeviceError, "no")
	for _, a := range []Audit{
		ruleWrite(50, nil), ruleWrite(50, nil), ruleWrite(50, nil), ruleWrite(60, nil), fromCloud, fromCloud,
		ruleWrite(60, refused), ruleWrite(61, refused), ruleWrite(61, nil),
	} {
		r.Add(a)
	}
	r.Flush()
	want := []string{
		"rule:main.1 writes 50, failed false, repeats 0",
		"rule:main.1 writes 50, failed false, repeats 2",
		"rule:main.1 writes 60, failed false, repeats 0",
		"uplink:cloud writes 60, failed false, repeats 0",
		"uplink:cloud writes 60, failed false, repeats 0",
		"rule:main.1 writes 60, failed true, repeats 0",
		"rule:main.1 writes 61, failed true, repeats 1",
		"rule:main.1 writes 61, failed false, repeats 0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestACountThatWasNotSentOutlastsTheProcess(t *testing.T) {
	store := state.NewStore()
	recovered := func(store *state.Store) (events string) {
		next := Repeats{Store: store, Send: func(a Audit) { events += string(a.Event().AppendJSON(nil)) }}
		next.Recover()
		return events
	}
	r := Repeats{Store: store, Send: func(Audit) {}}
	for range 4 {
		r.Add(ruleWrite(50, Errorf(DeviceError, "no reply")))
	}
	const count = `"caller":"rule:main.1","method":"write","point":"limit","value":50,"repeats":3,`
	const result = `"result":"device_error","message":"no reply"`
	crashed := store.AfterCrash()
	if got := recovered(crashed); !strings.Contains(got, count+result) || !strings.Contains(got, `"device":"inverter"`) {
		t.Errorf("after a crash: %s", got)
	}
	if got := recovered(store.AfterPowerCut()); !strings.Contains(got, count+`"estimated":true,`+result) {
		t.Errorf("after a power cut: %s", got)
	}
	r.Flush()
	if got := recovered(store) + recovered(crashed); got != "" {
		t.Errorf("a count that has been sent comes again: %s", got)
	}
}
