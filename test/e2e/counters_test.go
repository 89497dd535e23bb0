package e2e

import (
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"tidegate/test/lab"
)

const meterConfig = `devices:
  meter:
    poll: 20ms
    modbus: {url: %q, timeout: 1m}
    points: {e: {holding: 0, type: uint32, %s}}
rules: {main: [{total: {point: e}}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}
`

func TestASpikeIsOneBadReadingAndBooksNothing(t *testing.T) {
	t.Parallel()
	counts := slices.Concat([]uint32{150000, 150001, 13257201},
		slices.Repeat([]uint32{150001}, 10), []uint32{150002, 150004, 150006})
	device, url := lab.Modbus(t)
	var reads atomic.Int64
	device.OnRead = func() {
		count := counts[min(int(reads.Add(1)), len(counts))-1]
		device.Set(0, uint16(count>>16), uint16(count))
	}
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	lab.NewGateway(t, meterConfig, url, "scale: 0.1, rising: true", broker).Start()
	last := cloud.Await("the last count", func(r lab.Record) bool { return r.Values["e"].String() == "15000.6" })
	bad := map[uint64]bool{}
	for _, r := range cloud.Records() {
		if r.Errors["e"] != "" {
			bad[r.Seq] = true
		}
	}
	if total := last.Values["e_total"].String(); total != "0.6" || len(bad) != 1 {
		t.Errorf("the total is %s, with %d bad readings", total, len(bad))
	}
}

func TestADropoutAndACorrectedScaleBookNothing(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	// expect waits until the meter has been read as value for longer than any jump is doubted.
	expect := func(value, total float64) {
		t.Helper()
		from := len(cloud.Records())
		var same []lab.Record
		lab.Eventually(t, "readings of the value", func() bool {
			same = matching(cloud.Records()[from:], func(r lab.Record) bool { return r.Values["e"].Float() == value })
			return len(same) > 15
		})
		if got := same[len(same)-1].Values["e_total"]; got.Float() != total {
			t.Fatalf("at %v the total is %v, not %v", value, got, total)
		}
	}
	device.Set(1, 50010)
	g := lab.NewGateway(t, meterConfig, url, "scale: 0.1", broker).Start()
	expect(5001.0, 0)
	device.Set(1, 0)
	expect(0.0, 0)
	device.Set(1, 50015)
	expect(5001.5, 0.5)

	g.Configure(meterConfig, url, "scale: 1", broker)
	g.Signal(syscall.SIGHUP)
	expect(50015, 0.5)

	g.Kill()
	g.Configure(meterConfig, url, "scale: 2", broker)
	g.Start()
	expect(100030, 0.5)
	device.Set(1, 50016)
	expect(100032, 2.5)
}

func TestAPeriodIsWholeAfterAKill(t *testing.T) {
	t.Parallel()
	device, url := lab.Modbus(t)
	polls := lab.CountPolls(device, 0)
	broker := lab.Broker(t)
	cloud := lab.NewCloud(t, broker)
	const config = `devices: {meter: {poll: 20ms, modbus: {url: %q, timeout: 1m}, points: {e: {holding: 0}}}}
rules: {main: [{delta: {point: e}}, {window: {every: 2s, points: {e_delta: sum, e: last}}}]}
uplinks: {cloud: {mqtt: {url: "mqtt://%s"}}}`
	g := lab.NewGateway(t, config, url, broker).Start()
	cloud.Await("a summary", func(r lab.Record) bool { return r.Values["e_last"].Good() })
	polls.AwaitMore(t, 20)
	g.Kill()
	g.Start()
	polls.AwaitMore(t, 20)
	lab.Must(t, g.Stop())
	g.Start()
	reached := polls.Load()
	cloud.Await("the summary after that", func(r lab.Record) bool { return r.Values["e_last"].Int() > reached })
	last := int64(1)
	seen := map[int64]bool{}
	for _, r := range cloud.Records() {
		if now := r.Values["e_last"]; now.Good() && !seen[now.Int()] {
			if sum := r.Values["e_delta_sum"].Int(); sum != now.Int()-last {
				t.Errorf("the period from %d to %v has the sum %d", last, now, sum)
			}
			last = now.Int()
			seen[last] = true
		}
	}
}
