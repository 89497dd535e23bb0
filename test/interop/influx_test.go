//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/test/lab"
)

func influxUplink(db *lab.InfluxDB, password string) string {
	return fmt.Sprintf(`uplinks: {db: {http: {url: "http://%s/write?db=plant", format: influx, username: %s, password: %s}}}`,
		db.Address, lab.InfluxUser, password)
}

func TestEveryValueReachesInfluxDBAcrossAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	db := lab.NewInfluxDB(t, "max-body-size = 600") // so that the backlog meets 413
	records := func() (all []lab.Record) {
		for _, row := range db.Query(`SELECT * FROM meter WHERE gateway = 'lab' AND device = 'meter'`) {
			all = append(all, lab.Record{Device: "meter", Seq: uint64(row["time"].Int()), Values: row})
		}
		return all
	}

	g := lab.NewGateway(t, countingSite+"%s", url, influxUplink(db, "wrong-password")).Start()
	lab.Eventually(t, "status to name the login", func() bool {
		output, _ := g.CLI("status")
		return strings.Contains(output, "401 Unauthorized") && strings.Contains(output, "heck the login")
	})
	g.Configure(countingSite+"%s", url, influxUplink(db, lab.InfluxPassword))
	lab.Must(t, g.Call("reload", nil, nil))
	lab.Eventually(t, "the first readings", func() bool { return len(records()) > 10 })

	lab.Must(t, db.Stop())
	polls.AwaitMore(t, 50)
	lab.Eventually(t, "status to show the outage", func() bool {
		output, _ := g.CLI("status")
		return strings.Contains(output, "Uplink db has been down")
	})
	lab.Must(t, g.Stop())
	g.Start()
	polls.AwaitMore(t, 20)
	db.Start()

	polls.AwaitAll(t, "meter", "n", records)
	all := records()
	checkHalves(t, all)
	if last := all[len(all)-1].Values["n"].Int(); last != int64(len(all)) {
		t.Errorf("%d rows for %d polls", len(all), last)
	}
}

func TestInfluxDBTakesWhateverADeviceSends(t *testing.T) {
	t.Parallel()
	db := lab.NewInfluxDB(t, "")
	// Another writer has made `taken` an integer, so InfluxDB refuses each line that has it.
	response, err := http.Post("http://"+lab.InfluxUser+":"+lab.InfluxPassword+"@"+db.Address+"/write?db=plant",
		"text/plain", strings.NewReader("sensor taken=1i"))
	lab.Must(t, err)
	lab.Must(t, response.Body.Close())

	broker := lab.NewMosquitto(t).Start()
	sensor := lab.NewCloud(t, broker.Address).Conn
	g := lab.NewGateway(t, "devices: {sensor: {mqtt: {url: \"mqtt://%s\", topic: in}}}\n%s",
		broker.Address, influxUplink(db, lab.InfluxPassword))
	send := func(payload string) {
		lab.Must(t, sensor.PublishWait(t.Context(), mqttconn.Publication{Topic: "in", Payload: []byte(payload)}))
	}
	rows := func(field string) []map[string]message.Value {
		return db.Query(fmt.Sprintf(`SELECT * FROM sensor WHERE %s >= 0`, field))
	}
	start := func(greeting string) {
		g.Start()
		lab.Eventually(t, "the subscription", func() bool {
			send(`{"` + greeting + `": 1}`)
			return len(rows(greeting)) > 0
		})
	}

	const text = "a \"b\", c=\\\nsensor injected=1 1\n\\"
	start("first")
	send(`{"i": 0, "v": 1}`)
	send(`{"i": 1, "v": 1.5}`)
	send(`{"i": 99, "taken": 2}`)
	send(`{"i": 2, "a b,c=d": true, "time": 7, "v": ` + string(message.AppendString(nil, text)) + `}`)
	lab.Eventually(t, "the readings", func() bool { return len(rows("i")) >= 3 })
	g.Kill()
	start("second")
	send(`{"i": 3, "v": true}`)
	send(`{"i": 4, "v": 9007199254740993}`)
	lab.Eventually(t, "the later readings", func() bool { return len(rows("i")) >= 5 })

	got := rows("i")
	for i, want := range []map[string]string{
		{"v": "1"},
		{"v": "1.5"},
		{"v_text": text, "a b,c=d": "true", "time_number": "7"},
		{"v_bool": "true"},
		{"v_text": "9007199254740993"},
	} {
		for name, value := range want {
			if got[i][name].String() != value {
				t.Errorf("reading %d has %s = %s, not %s", i, name, got[i][name], value)
			}
		}
	}
	reports := db.Query(`SELECT * FROM event_set_aside`)
	if len(got) != 5 || len(reports) == 0 || !strings.Contains(reports[0]["reason"].Text(), "field type conflict") {
		t.Errorf("rows: %v\nreports: %v", got, reports)
	}
}
