package rules

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"tidegate/internal/message"
	"tidegate/internal/state"
)

// outage answers requests, except during a time.
type outage struct {
	alwaysOK
	from, to time.Time
	answered int
}

func (o *outage) RoundTrip(*http.Request) (*http.Response, error) {
	if now := time.Now(); now.After(o.from) && now.Before(o.to) {
		return nil, errors.New("no route")
	}
	o.answered++
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestRetriesCarryEveryMessageThroughAnOutage(t *testing.T) {
	p := mustCompile(t, `main: [{http: {url: "http://192.0.2.1/", retries: 10}}]`, plant)
	synctest.Test(t, func(t *testing.T) {
		server := &outage{from: time.Now().Add(5 * time.Second), to: time.Now().Add(95 * time.Second)}
		r := &recorder{peers: server}
		e := New(p, r.host())
		for n := range int64(100) {
			process(e, reading("a", n, 0))
			time.Sleep(time.Second)
		}
		synctest.Wait()
		if s := e.Stats()[0]; server.answered != 100 || s.Failures != 0 {
			t.Errorf("%d requests arrived: %+v", server.answered, s)
		}
		e.Close()
	})
}

func TestReadingsThatWaitOutAnOutageOutlastACrash(t *testing.T) {
	p := mustCompile(t, `main: [{total: {point: n, of: value}}, {http: {url: "http://192.0.2.1/", retries: 10}}]`, plant)
	synctest.Test(t, func(t *testing.T) {
		before := &recorder{store: state.NewStore(), peers: &outage{to: time.Now().Add(time.Hour)}}
		crashed := New(p, before.host())
		for n := range int64(4) {
			process(crashed, reading("a", n, 0))
			time.Sleep(2 * time.Second)
		}
		after := &recorder{store: before.store.AfterCrash(), peers: before.peers}
		crashed.Close()
		for range 2 {
			New(p, after.host()).Close()
		}
		expect(t, after.values(message.Telemetry, "n_total"), "1 3 6")
		expect(t, before.values(message.Telemetry, "n_total"), "0 1 3 6")
		if left := before.store.Keys(heldOwner); left != nil {
			t.Errorf("a clean stop left %v", left)
		}
	})
}
