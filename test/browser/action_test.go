//go:build system

package browser

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"tidegate/edge/command"
	"tidegate/sim/modbussim"
	"tidegate/test/lab"
)

const password = "sesame"

func signedIn(page string) string {
	return strings.Replace(page, "//", "//night-shift:"+password+"@", 1)
}

func startStation(t *testing.T) (*lab.Gateway, *modbussim.Device) {
	pump, url := lab.Modbus(t)
	g := lab.NewGateway(t, `
http: {listen: %q, password: %s, operate: true}
history: {}
devices:
  station:
    variables: {}
    points:
      mode:     {enum: [stop, auto, manual], initial: stop, writable: true}
      setpoint: {initial: 60, min: 20, max: 90, unit: "%%", writable: true}
      batch:    {initial: none, writable: true}
  pump:
    modbus: {url: %q, timeout: 2s}
    poll: 200ms
    points:
      temp:  {holding: 0}
      speed: {holding: 1, writable: true}
      run:   {coil: 0, writable: true, permissive: {when: temp < 80, safe: false}}
rules:
  main:
    - alarm: {type: overheat, when: temp > 85, severity: critical}
      for: [pump]
`, lab.FreeAddress(t), password, url).Start()
	return g, pump
}

// propose enters a new value, and stops at the confirmation.
func (b *tab) propose(point, value string) {
	b.t.Helper()
	b.click("[data-point=" + point + "]")
	b.fill("dialog [name=value]", value)
	b.click("#change")
	b.see("dialog h2", "Set "+point)
}

// confirm waits for an outcome with a tone and some text, and closes the dialog.
func (b *tab) confirm(tone, text string) {
	b.t.Helper()
	b.click("#confirm")
	b.see("#outcome ."+tone, text)
	b.press("dialog", "Close")
}

func TestAnOperatorChangesPointsAndAcknowledgesAlarms(t *testing.T) {
	for _, width := range []int64{phone, desktop} {
		t.Run(fmt.Sprint(width, "px"), func(t *testing.T) {
			g, pump := startStation(t)
			b := open(t, signedIn(g.Snapshot().Page))
			b.resize(width)

			b.propose("speed", "5")
			b.press("dialog", "Cancel")
			b.propose("setpoint", "72.5")
			b.see("dialog", "Set setpoint on station to 72.5\u00a0%?")
			b.look("confirm")
			b.confirm("ok", "Done")
			b.see("[data-point=setpoint]", "72.5")
			if pump.Writes() != 0 {
				t.Error("a cancelled change was written")
			}
			for _, change := range [][2]string{{"mode", "auto"}, {"batch", "007"}, {"run", "true"}, {"speed", "1450"}} {
				b.propose(change[0], change[1])
				b.confirm("ok", "Done")
				b.see("[data-point="+change[0]+"] .value", change[1])
			}

			t.Log("limits and permissives hold")
			b.propose("setpoint", "95")
			b.confirm("fault", "above the maximum of 90")
			b.propose("speed", "1,450")
			b.confirm("fault", "not a number")
			pump.SetBit(0, false)
			pump.Set(0, 90)
			b.see("[data-panel=Alarms]", "overheat")
			b.propose("run", "true")
			b.confirm("fault", "temp < 80")
			if pump.Bit(0) || pump.Get(1) != 1450 {
				t.Errorf("the pump has run = %v and speed = %d", pump.Bit(0), pump.Get(1))
			}

			b.press("[data-panel=Alarms]", "Acknowledge")
			b.see("dialog", "Acknowledge overheat on pump?")
			b.confirm("ok", "Done")
			b.see("[data-panel=Alarms]", ", acknowledged")

			t.Log("all of it is in the log")
			b.openTab("log")
			for _, text := range []string{"setpoint = 72.5", "above the maximum", "alarm.ack", "night-shift", "pump: alarm overheat"} {
				b.see("#log", text)
			}
			b.look("log")
			b.press("#log", "Alarms")
			b.await(`document.querySelectorAll('.event').length == 2`)
		})
	}
}

func TestAnActionRunsOnceAndNeverLate(t *testing.T) {
	g, pump := startStation(t)
	tu := newTunnel(t, g.Snapshot().Page)
	b := open(t, signedIn(tu.url))
	b.resize(phone)
	expectWrites := func(want int) {
		t.Helper()
		if got := pump.Writes(); got != want {
			t.Errorf("the pump has had %d writes, want %d", got, want)
		}
	}

	t.Log("the answer is lost, which makes Chromium send the request again, and the gateway crashes")
	tu.intercept("/action", func(_ http.ResponseWriter, r *http.Request) {
		tu.forward.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	})
	b.propose("speed", "1")
	b.click("#confirm")
	b.see("#outcome .warning", "Outcome unknown")
	b.look("unknown")
	tu.mend()
	g.Kill()
	g.Start()
	b.click("#find-out")
	b.see("#outcome .ok", "Done")
	b.press("dialog", "Close")
	expectWrites(1)

	t.Log("the request is held past its deadline")
	tu.intercept("/action", func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(command.Deadline)
		tu.forward.ServeHTTP(w, r)
	})
	b.propose("speed", "2")
	b.confirm("fault", "stalled link")
	expectWrites(1)

	t.Log("the request turns up after the page has asked what became of it")
	held := make(chan *http.Request, 1)
	tu.intercept("/action", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		kept := r.Clone(context.Background())
		kept.Body = io.NopCloser(bytes.NewReader(body))
		held <- kept
		w.WriteHeader(http.StatusBadGateway)
	})
	b.propose("speed", "3")
	b.click("#confirm")
	b.see("#outcome .warning", "Outcome unknown")
	tu.mend()
	b.click("#find-out")
	b.see("#outcome .fault", "Not done")
	b.press("dialog", "Close")
	tu.forward.ServeHTTP(httptest.NewRecorder(), <-held)
	expectWrites(1)

	t.Log("a page that is not live cannot confirm")
	b.propose("speed", "4")
	tu.intercept("/view.json", http.NotFound)
	b.see("#outcome", "not live")
	b.await(`document.getElementById('confirm').disabled`)
	tu.mend()

	t.Log("the device does not answer")
	pump.Silence(true)
	b.confirm("warning", "Outcome unknown")
}

func TestAnotherSiteCanNeitherActNorFrame(t *testing.T) {
	g, pump := startStation(t)
	tu := newTunnel(t, g.Snapshot().Page)
	b := open(t, signedIn(tu.url))
	b.see("[data-point=speed]", "0")
	ticket := run[string](b, `fetch(location.origin + '/view.json').then(r => r.json()).then(view => view.ticket)`)
	answers := make(chan int, 10)
	tu.intercept("/action", func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		tu.forward.ServeHTTP(answer, r)
		w.WriteHeader(answer.Code)
		answers <- answer.Code
	})
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><script>complaints = []</script><iframe src=%q></iframe>`, tu.url)
	}))
	t.Cleanup(other.Close)
	b.do(chromedp.Navigate(other.URL))

	// The browser still has the password, and the other site is even given a good ticket.
	action := fmt.Sprintf(`{"id":"x","ticket":%q,"device":"pump","point":"speed","kind":"number","value":"9"}`, ticket)
	for _, mode := range []string{"no-cors", "cors"} {
		run[bool](b, `fetch(%q, {method: 'POST', mode: %q, credentials: 'include', body: %q,
			headers: {'Content-Type': 'application/json'}}).then(() => true, () => true)`, tu.url+"action", mode, action)
		if code := <-answers; code != http.StatusForbidden && code != http.StatusUnauthorized {
			t.Errorf("with %s the gateway answered %d", mode, code)
		}
	}
	if pump.Writes() != 0 {
		t.Error("another site wrote to the pump")
	}
	frames, err := chromedp.Call(b.ctx, page.GetFrameTree, cdp.Empty{})
	lab.Must(t, err)
	if framed := frames.FrameTree.ChildFrames; len(framed) != 1 || framed[0].Frame.UnreachableURL != tu.url {
		t.Error("another site framed the page")
	}
}
