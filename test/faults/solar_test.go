//go:build faults

package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tidegate/test/lab"
)

// zoneWhereItIs returns the config's line for a zone in which it is now a certain hour.
func zoneWhereItIs(hour int) string {
	offset := (hour-time.Now().UTC().Hour()+36)%24 - 12
	return fmt.Sprintf(`timezone: "%+03d:00"`, offset)
}

// solarSite is packaging/examples/solar.yaml, with its times shortened.
type solarSite struct {
	*site
	grid, inverter, battery *equipment
	imported                uint16 // since the first reading
}

const firstImport = 40_000

func newSolarSite(t *testing.T, zone string) *solarSite {
	s := &solarSite{site: newSite(t, "solar.yaml")}
	s.grid = s.device("192.0.2.10:502")
	s.inverter = s.device("192.0.2.11:502")
	s.battery = s.device("192.0.2.12:502")
	s.inverter.renewed.Store(true)
	s.replace("timezone: Europe/Berlin", zone)
	s.replace("poll: 1s", "poll: 100ms")
	s.replace("every: 15m", "every: 2s")
	s.replace("50000/h", "5000/s")
	s.grid.Set(3, firstImport)
	s.inverter.Set(0, 4000)
	s.inverter.Set(10, 10000)
	s.battery.Set(0, 30, 1000, 1500)
	return s
}

func (s *solarSite) setGridWatts(watts int16) { s.grid.Set(0, uint16(watts)) }

func (s *solarSite) useEnergy(wh uint16) {
	s.imported += wh
	s.grid.Set(3, firstImport+s.imported)
}

// wantEnergyToAddUp waits for a period that is wholly after the last use, and checks all up to there.
func (s *solarSite) wantEnergyToAddUp() {
	s.t.Helper()
	still := time.Now().UnixMilli()
	var periods []lab.Record
	lab.Eventually(s.t, "a later period", func() bool {
		periods = slices.DeleteFunc(slices.Clone(s.sink.received()), func(r lab.Record) bool {
			return !r.Values["import_15m"].Good()
		})
		return len(periods) > 0 && periods[len(periods)-1].Values["import_15m_from"].Int() > still
	})
	slices.SortFunc(periods, func(a, b lab.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	periods = slices.CompactFunc(periods, func(a, b lab.Record) bool { return a.Seq == b.Seq })
	// A repeat stands in for a period that may have been lost.
	sent := map[int64]int64{}
	periods = slices.DeleteFunc(periods, func(r lab.Record) bool {
		earlier, seen := sent[r.TS]
		sent[r.TS] = r.Values["import_15m"].Int()
		return seen && earlier == sent[r.TS] && r.Values["import_15m_repeat"].Bool()
	})
	var sum int64
	for i, r := range periods {
		if i > 0 && r.Values["import_15m_from"].Int() != periods[i-1].TS {
			s.t.Errorf("the period %v does not begin at %d", r.Values, periods[i-1].TS)
		}
		sum += r.Values["import_15m"].Int()
	}
	if sum != int64(s.imported) {
		s.t.Errorf("the periods add up to %d Wh, and the meter rose by %d", sum, s.imported)
	}
	s.t.Logf("%d periods add up to %d Wh", len(periods), sum)
}

func TestTheSolarSiteMakesNoUnintendedWrite(t *testing.T) {
	t.Parallel()
	day := zoneWhereItIs(12)
	s := newSolarSite(t, day)
	s.setGridWatts(-1230)
	s.start()
	s.inverter.awaitWrites("holding 10=3200")
	s.wantNoWrites()
	s.useEnergy(17)

	t.Log("night comes")
	s.replace(day, zoneWhereItIs(2))
	s.save()
	s.cli("reload")
	s.battery.awaitWrites("holding 10=1")

	t.Log("the gateway is killed, and loses its power")
	s.cli("write", "settings", "night_target", "80")
	s.battery.Set(0, 70)
	for _, fault := range []func(){s.crash, s.cutPower, s.cutPower} {
		s.useEnergy(23)
		s.wantNoWrites()
		s.useEnergy(5)
		fault()
	}
	s.wantNoWrites()

	t.Log("the meter's sensor dies, and the inverter refuses to stop at first")
	s.inverter.refusing.Store(true)
	s.setGridWatts(-0x8000)
	s.awaitAlarms("grid stale")
	s.inverter.awaitRefusal()
	s.inverter.refusing.Store(false)
	s.inverter.awaitWrites("holding 10=0")
	s.useEnergy(40)

	t.Log("the alarm and its shelf outlast a power cut, and the inverter stays stopped")
	s.cli("alarms", "shelve", "grid", "stale", "1h")
	s.cutPower()
	if listed := s.cli("alarms"); !strings.Contains(listed, "stale of grid is shelved until") {
		t.Errorf("the alarms are:\n%s", listed)
	}
	s.inverter.Set(10, 9000)
	lab.Eventually(t, "the interlock to act again", func() bool { return s.inverter.Get(10) == 0 })
	s.wantNoWrites()
	s.setGridWatts(270)
	s.inverter.awaitWrites("holding 10=4700")
	s.awaitAlarms()

	t.Log("the battery's sensor dies")
	s.battery.Set(0, 0xFFFF)
	s.battery.awaitWrites("holding 10=0")
	if output, err := s.CLI("write", "battery", "mode", "charge"); err == nil {
		t.Errorf("a command could start charging: %s", output)
	}
	s.inverter.awaitWrites("holding 10=4200")
	s.wantEnergyToAddUp()
	s.wantNoWrites()
}

func TestAPresetTotalOutlastsAPowerCutAndIsAudited(t *testing.T) {
	t.Parallel()
	c := newCard(t)
	p := newPlant(t, c.dir+"/state", statefulRules)
	p.Start()
	p.meter.AwaitMore(t, 3)
	for _, args := range []string{"set meter n_totl 5", "set meter n_total 1,5", "set meter n_total -5", "reset door n_total"} {
		if output, err := p.CLI(strings.Fields("total " + args)...); err == nil {
			t.Errorf("%s: %s", args, output)
		}
	}
	p.sink.setDown(true)
	output, err := p.CLI("total", "set", "meter", "n_total", "7000000")
	if err != nil || !strings.HasPrefix(output, "n_total of meter is 7000000; it was ") {
		t.Fatalf("%v: %s", err, output)
	}
	p.Kill()
	c.cut(t)
	p.ClearTmpfs()
	p.sink.setDown(false)
	p.Start()
	var after []lab.Record
	lab.Eventually(t, "a total", func() bool {
		after = p.inOrder(func(r lab.Record) bool { return r.Seq>>runBits > 0 && r.Values["n_total"].Good() })
		return len(after) > 0
	})
	if total := after[0].Values["n_total"].Int(); total < 7_000_000 || total > 7_100_000 {
		t.Errorf("the total is %d", total)
	}
	_, err = p.CLI("total", "reset", "meter", "n_total")
	lab.Must(t, err)
	lab.Eventually(t, "the audit", func() bool {
		isReset := func(r lab.Record) bool { return r.Values["method"].Text() == "total.reset" }
		return slices.ContainsFunc(p.sink.received(), isReset)
	})
}

func TestNoIntervalIsLostToAPowerCutWhileTheLinkIsDown(t *testing.T) {
	t.Parallel()
	s := newSolarSite(t, zoneWhereItIs(12))
	s.replace("every: 2s", "every: 1s")
	s.sink.setDown(true)
	s.start()
	s.inverter.awaitWrites("holding 10=4500")
	s.wantNoWrites()
	for range 4 {
		s.useEnergy(31)
		// The cut comes just after a period has ended, and before the buffer's own sync.
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(1250 * time.Millisecond)))
		s.cutPower()
	}
	s.sink.setDown(false)
	s.wantEnergyToAddUp()
}
