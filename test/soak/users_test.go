//go:build soak

package soak

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// users are those who use the gateway's services: an HMI on libmodbus, a browser and the command line.
type users struct {
	t            *testing.T
	g            *lab.Gateway
	client, port string
	written      int // the HMI writes 1, 2, 3 and so on to the station
	passed       int // reads that went through to the meter
}

func (p *parts) addUsers(g *lab.Gateway) *users {
	address := lab.FreeAddress(p.t)
	p.set("$MODBUS_SERVER", address)
	return &users{t: p.t, g: g, client: lab.LibmodbusClient(p.t), port: lab.Port(address)}
}

func (u *users) modbus(args ...string) string {
	u.t.Helper()
	output, err := exec.Command(u.client, append([]string{u.port}, args...)...).CombinedOutput()
	if err != nil {
		u.t.Errorf("the Modbus server, asked %v: %v: %s", args, err, output)
	}
	return strings.TrimSpace(string(output))
}

// setVariable reads what it wrote last, which must have outlasted all since, and writes the next number.
func (u *users) setVariable() {
	if got := u.modbus("1", "read", "0", "1"); got != fmt.Sprint(u.written) {
		u.t.Errorf("the Modbus server gives %q for a variable that was set to %d", got, u.written)
	}
	u.written++
	if answer := u.modbus("1", "write", "0", fmt.Sprint(u.written)); strings.Contains(answer, "exception") {
		u.t.Errorf("the write of %d got %s", u.written, answer)
	}
}

// readMeter reads through the Modbus server from a device that may be silent.
func (u *users) readMeter() {
	answer := u.modbus("7", "read", "0", "2")
	if answer == "exception 11" {
		return
	}
	var temp, check uint16
	if _, err := fmt.Sscan(answer, &temp, &check); err != nil || check != ^temp {
		u.t.Errorf("the Modbus server passed on %q from the meter", answer)
	}
	u.passed++
}

// browse fetches all that the page does, with trends over the whole run.
func (u *users) browse() {
	always := fmt.Sprint("from=0&to=", time.Now().UnixMilli())
	page := u.g.Snapshot().Page
	for path, want := range map[string]string{
		"":                              "<html",
		"metrics":                       "tidegate_",
		"view.json?open=station":        `"mark"`,
		"log.json?type=audit&" + always: `"events"`,
		"trend.json?device=counter&point=n&samples=500&" + always: `"point":"n"`,
		"trend.csv?device=station&point=mark&" + always:           "station",
	} {
		if code, body := lab.Fetch(u.t, page+path); code != http.StatusOK || !strings.Contains(body, want) {
			u.t.Errorf("the page's /%s gave %d: %.200s", path, code, body)
		}
	}
}

// history returns the stored readings of every device.
func (u *users) history() (records []lab.Record) {
	for _, d := range u.g.Snapshot().Devices {
		if d.Readings == 0 {
			continue
		}
		output, err := u.g.Command("history", d.Name, "--since", (*length + time.Hour).String()).Output()
		lab.Must(u.t, err)
		for line := range strings.Lines(string(output)) {
			var r lab.Record
			lab.Must(u.t, json.Unmarshal([]byte(line), &r))
			records = append(records, r)
		}
	}
	return records
}

// checkWrites checks that the cloud has seen each value that the HMI wrote.
func (u *users) checkWrites(records []lab.Record) {
	var seen []int64
	for _, r := range records {
		if r.Device == "station" && r.Type == "" {
			seen = append(seen, r.Values["rising"].Int())
		}
	}
	for n := 1; n <= u.written; n++ {
		if !slices.Contains(seen, int64(n)) {
			u.t.Fatalf("write %d of %d to the variable was not reported", n, u.written)
		}
	}
	if u.passed == 0 {
		u.t.Error("no read went through the Modbus server to the meter")
	}
}
