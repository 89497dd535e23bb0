package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tidegate/edge/command"
	"tidegate/internal/clock"
	"tidegate/test/lab"
)

const operatedSite = `
http: {listen: %q, password: sesame, operate: %v}
history: {}
devices:
  pump: {modbus: {url: %q}, poll: 100ms, points: {speed: {holding: 0, writable: true, max: 3000}, temp: {holding: 1}}}
`

func postAction(t *testing.T, page, contentType, action string) (status int, code command.Code) {
	t.Helper()
	answer, err := http.Post(page+"action", contentType, strings.NewReader(action))
	lab.Must(t, err)
	defer answer.Body.Close()
	var response command.Response
	if json.NewDecoder(answer.Body).Decode(&response) == nil && response.Error != nil {
		code = response.Error.Code
	}
	return answer.StatusCode, code
}

func TestThePageActsOnlyIfAllowedOnceAndInTime(t *testing.T) {
	t.Parallel()
	pump, url := lab.Modbus(t)
	address := lab.FreeAddress(t)
	g := lab.NewGateway(t, operatedSite, address, false, url).Start()
	page := "http://anna:sesame@" + address + "/"
	ticket := func(age int64) string {
		var view struct{ Ticket string }
		var at clock.Stamp
		_, body := lab.Fetch(t, page+"view.json")
		lab.Must(t, json.Unmarshal([]byte(body), &view))
		_, _ = fmt.Sscanf(view.Ticket, "%d.%d", &at.Boot, &at.Mono)
		return fmt.Sprintf("%d.%d", at.Boot, at.Mono-age)
	}
	write := func(id, ticket, point, value string) string {
		const action = `{"id":%q,"ticket":%q,"device":"pump","point":%q,"kind":"number","value":%q}`
		return fmt.Sprintf(action, id, ticket, point, value)
	}
	status, _ := postAction(t, page, "application/json", write("a", ticket(0), "speed", "1"))
	if status != http.StatusMethodNotAllowed {
		t.Errorf("a read-only page answered %d", status)
	}

	g.Configure(operatedSite, address, true, url)
	lab.Must(t, g.Call("reload", nil, nil))
	http.DefaultClient.CloseIdleConnections()
	status, _ = postAction(t, page, "text/plain", write("a", ticket(0), "speed", "1"))
	if status != http.StatusUnsupportedMediaType {
		t.Errorf("what a form can send got %d", status)
	}
	for _, c := range []struct {
		name, id, point, value string
		age                    int64 // of its ticket, in milliseconds
		want                   command.Code
	}{
		{"a change", "a", "speed", "1450", 0, ""},
		{"its repeat", "a", "speed", "1450", 0, ""},
		{"its late repeat", "a", "speed", "1450", 60_000, ""},
		{"its id for another", "a", "speed", "9", 0, command.IDReused},
		{"a stalled change", "b", "speed", "2", 10_000, command.Expired},
		{"that with a fresh ticket", "b", "speed", "2", 0, command.Expired},
		{"a ticket from the future", "c", "speed", "3", -600_000, command.Expired},
		{"past the limit", "d", "speed", "3001", 0, command.InvalidValue},
		{"not writable", "e", "temp", "1", 0, command.NotWritable},
		{"a comma", "f", "speed", "1,450", 0, command.BadRequest},
		{"no value", "g", "speed", " ", 0, command.BadRequest},
		{"no id", "", "speed", "4", 0, command.BadRequest},
	} {
		status, code := postAction(t, page, "application/json", write(c.id, ticket(c.age), c.point, c.value))
		if status != http.StatusOK || code != c.want {
			t.Errorf("%s: got %d and %q, want %q", c.name, status, code, c.want)
		}
	}
	if pump.Writes() != 1 || pump.Get(0) != 1450 {
		t.Errorf("%d writes left %d", pump.Writes(), pump.Get(0))
	}
	lab.Eventually(t, "an audit of each of the five that reached the command path", func() bool {
		_, log := lab.Fetch(t, page+"log.json?type=audit&from=0&to=99999999999999")
		return strings.Count(log, `"caller":"service:http:anna"`) == 5
	})
}

func TestThePageAnswersOrRefusesQuestionsToTheHistory(t *testing.T) {
	t.Parallel()
	_, url := lab.Modbus(t)
	address := lab.FreeAddress(t)
	lab.NewGateway(t, operatedSite, address, false, url).Start()
	page := "http://any:sesame@" + address + "/"
	const always = "from=0&to=99999999999999"
	lab.Eventually(t, "a reading in the download", func() bool {
		_, csv := lab.Fetch(t, page+"trend.csv?device=pump&point=temp&"+always)
		return strings.Contains(csv, ",pump,temp,0,") && !strings.Contains(csv, "speed")
	})
	for path, want := range map[string]string{
		"trend.json?device=pump&point=temp&samples=9&" + always:        `"point":"temp"`,
		"trend.json?device=pump&point=temp&" + always:                  "`samples` must be",
		"trend.json?device=pump&point=temp&point=speed&" + always:      "pairs of `device` and `point`",
		"trend.json?device=pump&point=temp&samples=99999999&" + always: "4000",
		"trend.csv?device=pump&point=temp&from=5&to=5":                 "`from` the earlier",
		"trend.csv?device=&point=temp&" + always:                       "pairs of `device` and `point`",
		"log.json?from=yesterday":                                      "Unix milliseconds",
	} {
		if _, body := lab.Fetch(t, page+path); !strings.Contains(body, want) {
			t.Errorf("%s: got %.200q, want %q", path, body, want)
		}
	}
}
