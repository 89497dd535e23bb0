package rules

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// outage answers requests, except during a time.
type outage struct {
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
		p.nodes[0].step.(*httpNode).transport = server
		r := &recorder{}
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
