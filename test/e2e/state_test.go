package e2e

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tidegate/edge/command"
	"tidegate/edge/status"
	"tidegate/rules"
	"tidegate/sim/modbussim"
	"tidegate/sim/relay"
	"tidegate/test/lab"
)

// The registers of the first release's meter.
const (
	meterTemp = iota + 1
	meterEnergy
	meterLitres
)

// metered is a gateway on the config that made the first release's state.
type metered struct {
	*lab.Gateway
	t     *testing.T
	url   string
	meter *modbussim.Device
	polls *lab.Polls
	cloud *lab.Cloud
	link  *relay.Relay
}

func newMetered(t *testing.T) *metered {
	config, err := os.ReadFile("testdata/first-release/config.yaml")
	lab.Must(t, err)
	m := &metered{t: t}
	m.meter, m.url = lab.Modbus(t)
	m.polls = lab.CountPolls(m.meter, 0)
	m.meter.Set(meterTemp, 20, 1000, 0)
	broker := lab.Broker(t)
	m.cloud = lab.NewCloud(t, broker)
	m.link = lab.Relay(t, broker)
	m.Gateway = lab.NewGateway(t, string(config), m.url, m.link.Address())
	return m
}

// cutPower stands for a power cut on a card that has all that was synced.
func (m *metered) cutPower() {
	m.Kill()
	m.ClearTmpfs()
}

// next returns a reading that is made after now.
func (m *metered) next() lab.Record {
	after := m.polls.Load() + 1
	seen := len(m.cloud.Records())
	var found []lab.Record
	lab.Eventually(m.t, "a new reading", func() bool {
		found = matching(m.cloud.Records()[seen:], func(r lab.Record) bool { return r.Type == "" && r.Values["n"].Int() > after })
		return len(found) > 0
	})
	return found[0]
}

func (m *metered) wantNext(want map[string]string) {
	m.t.Helper()
	r := m.next()
	for name, value := range want {
		if got := r.Values[name].String(); got != value {
			m.t.Errorf("%s is %s, want %s", name, got, value)
		}
	}
}

func (m *metered) alarms() string {
	var alarms []rules.Alarm
	lab.Must(m.t, m.Call("alarms", nil, &alarms))
	var all []string
	for _, a := range alarms {
		all = append(all, fmt.Sprint(a.Type, " ", a.Acknowledged))
	}
	return strings.Join(all, ", ")
}

func (m *metered) awaitAlarmState(want string) {
	m.t.Helper()
	lab.Eventually(m.t, "the alarm's last event to be "+want, func() bool {
		last := ""
		for _, r := range m.cloud.Records() {
			if r.Type == "alarm" && r.Values["alarm"].Text() == "hot" {
				last = r.Values["state"].Text()
			}
		}
		return last == want
	})
}

func (m *metered) eachStop(test func(stop func())) {
	test(func() { m.Kill() })
	test(m.cutPower)
}

func TestTheCloudAndTheGatewayAgreeOnAnAlarmAfterASuddenStop(t *testing.T) {
	t.Parallel()
	m := newMetered(t)
	m.Start()
	m.eachStop(func(stop func()) {
		m.meter.Set(meterTemp, 90)
		m.awaitAlarmState("created")
		m.meter.Set(meterTemp, 20)
		m.awaitAlarmState("cleared")
		stop()
		m.meter.Set(meterTemp, 90)
		m.Start()
		m.next()
		m.awaitAlarmState("created")

		lab.Must(t, m.Call("alarm.ack", command.AlarmParams{Device: "meter", Type: "hot"}, nil))
		stop()
		m.Start()
		if got := m.alarms(); got != "hot true, warm false" {
			t.Errorf("the alarms are %s", got)
		}
		m.awaitAlarmState("acknowledged")

		stop()
		m.meter.Set(meterTemp, 20)
		m.Start()
		m.next()
		m.awaitAlarmState("cleared")
	})
}

func TestAModeThatWasAcknowledgedOutlastsASuddenStop(t *testing.T) {
	t.Parallel()
	m := newMetered(t)
	m.Start()
	m.eachStop(func(stop func()) {
		for _, mode := range []string{"auto", "off"} {
			lab.Must(t, m.Call("setMode", map[string]string{"device": "meter", "mode": mode}, nil))
		}
		stop()
		m.Start()
		m.wantNext(map[string]string{"mode": "off"})
	})
}

func TestATotalDoesNotFallInASuddenStop(t *testing.T) {
	t.Parallel()
	m := newMetered(t)
	m.meter.Set(meterLitres, 7)
	m.Start()
	m.eachStop(func(stop func()) {
		m.next()
		m.polls.AwaitMore(t, 10)
		stop()
		m.Start()
		m.next()
	})
	var highest int64
	seen := map[string]bool{}
	for _, r := range m.cloud.Records() {
		identity := fmt.Sprint(r.Epoch, r.Seq)
		if total := r.Values["litres_total"]; total.Good() && !seen[identity] {
			if total.Int() < highest {
				t.Fatalf("the total fell from %d to %v", highest, total)
			}
			highest = total.Int()
		}
		seen[identity] = true
	}
	if !m.next().Values["litres_total"].Good() || highest < 140 {
		t.Errorf("the total came to %d", highest)
	}
}

// edit replaces text in a file of the state directory.
func (m *metered) edit(path, old, text string) {
	path = filepath.Join(m.StateDir, path)
	data, err := os.ReadFile(path)
	lab.Must(m.t, err)
	lab.Must(m.t, os.WriteFile(path, bytes.Replace(data, []byte(old), []byte(text), 1), 0o600))
}

// takeFirstRelease gives the gateway the state that the first release left, as of this meter and today.
func (m *metered) takeFirstRelease() {
	lab.Must(m.t, os.CopyFS(m.StateDir, os.DirFS("testdata/first-release/state")))
	m.edit("devices.d/modbus.d/meter.json", "tcp://127.0.0.1:40719", m.url)
	m.edit("uplinks.d/cloud.d/traffic.json", "20820", fmt.Sprint(time.Now().Unix()/86400))
}

func (m *metered) wantAllOfTheFirstRelease() {
	t := m.t
	if got := m.alarms(); got != "hot true, warm false" {
		t.Errorf("the alarms are %s", got)
	}
	var s status.Snapshot
	lab.Must(t, m.Call("status", nil, &s))
	if u := s.Uplinks[0]; u.SentToday-u.Sent < 6640 {
		t.Errorf("%d bytes were sent today, %d of them since the start", u.SentToday, u.Sent)
	}
	m.link.Cut(false)
	for seq := uint64(30); seq <= 50; seq++ {
		m.cloud.Await("the backlog", func(r lab.Record) bool { return r.Epoch == "375e1a86" && r.Seq == seq })
	}
	// A total that only rises is known from before, so the meter's 0 is not believed.
	m.wantNext(map[string]string{"energy": "null", "litres_total": "84", "mode": "off"})
	m.meter.Set(meterEnergy, 1026)
	m.wantNext(map[string]string{"energy": "102.6", "energy_total": "2.6"})
	m.cloud.Await("the delta across the upgrade", func(r lab.Record) bool { return r.Values["energy_delta"].String() == "0.1" })
	for _, r := range m.cloud.Records() {
		if r.Type == "alarm" || r.Type == "storage" || r.Type == "rules_state_lost" {
			t.Errorf("unexpected event: %v", r)
		}
	}
	for _, pattern := range []string{"rules.d/*", "devices.d/*/*", "uplinks.d/*/traffic.json"} {
		if left, _ := filepath.Glob(filepath.Join(m.StateDir, pattern)); len(left) > 0 {
			t.Errorf("%v were left", left)
		}
	}
}

func TestTheStateOfTheFirstReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	m := newMetered(t)
	m.takeFirstRelease()
	m.meter.Set(meterTemp, 90, 0)
	m.link.Cut(true)
	m.Start()
	m.Kill()
	m.Start()
	m.wantAllOfTheFirstRelease()
}

func TestAnUpgradeThatIsKilledMidwayLosesNothing(t *testing.T) {
	t.Parallel()
	m := newMetered(t)
	m.takeFirstRelease()
	m.meter.Set(meterTemp, 90, 0)
	m.link.Cut(true)
	// The files are taken over in this order, and each start is killed as soon as one more has gone.
	for _, file := range []string{"rules.d/alarms.json", "rules.d/attributes.json", "rules.d/counters.json"} {
		daemon := lab.Start(t, m.Command("run"))
		for deadline := time.Now().Add(lab.Patience); time.Now().Before(deadline); time.Sleep(50 * time.Microsecond) {
			if _, err := os.Stat(filepath.Join(m.StateDir, file)); err != nil {
				break
			}
		}
		daemon.Kill()
	}
	m.Start()
	m.wantAllOfTheFirstRelease()
}

func TestAPeriodsEnergyIsWholeAfterAKill(t *testing.T) {
	t.Parallel()
	meter, url := lab.Modbus(t)
	polls := lab.CountPolls(meter, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	g := lab.NewGateway(t, `
devices: {meter: {modbus: {url: %q}, poll: 20ms, points: {energy: {holding: 0}}}}
rules:
  main:
    - delta: {point: energy, as: used}
    - window: {every: 1s, points: {used: [sum], energy: [min, max]}}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`, url, broker).Start()
	for range 3 {
		polls.AwaitMore(t, 35)
		g.Kill()
		g.Start()
	}
	last := polls.Load()
	cloud.Await("the period of the last kill", func(r lab.Record) bool { return r.Values["energy_max"].Int() > last })
	var first, used int64
	seen := map[uint64]bool{}
	for _, r := range cloud.Records() {
		if !r.Values["energy_max"].Good() || seen[r.Seq] {
			continue
		}
		seen[r.Seq] = true
		first = cmp.Or(first, r.Values["energy_min"].Int())
		used += r.Values["used_sum"].Int()
		if want := r.Values["energy_max"].Int() - first; used != want {
			t.Fatalf("the periods add up to %d, and the meter has counted %d", used, want)
		}
	}
}
