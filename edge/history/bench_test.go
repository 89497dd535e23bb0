package history

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"tidegate/internal/message"
)

// plant makes polls whose points are constants, slow ramps, counters and noisy analogues, a quarter each.
type plant struct {
	devices []string
	schema  *message.Schema
	period  int64 // milliseconds
	bases   []int64
	random  *rand.Rand
	polls   int64
}

func newPlant(devices, points int, period time.Duration) *plant {
	p := &plant{period: period.Milliseconds(), random: rand.New(rand.NewPCG(1, 3))}
	var names []string
	for i := range points {
		names = append(names, fmt.Sprint("r", i))
	}
	p.schema = message.NewSchema(message.Telemetry, names...)
	for i := range devices {
		p.devices = append(p.devices, fmt.Sprintf("dev%03d", i))
	}
	for range devices * points {
		p.bases = append(p.bases, p.random.Int64N(30000))
	}
	return p
}

func (p *plant) poll() (batch []*message.Message) {
	width := len(p.schema.Names)
	for d, device := range p.devices {
		m := &message.Message{Schema: p.schema, Device: device, Values: make([]message.Value, width)}
		m.Stamp = trusted(start + p.polls*p.period + p.random.Int64N(4))
		for i := range m.Values {
			point := d*width + i
			change := [4]int64{0, p.polls / 20, p.polls * int64(1+point%7), p.random.Int64N(64)}[point%4]
			m.Values[i] = message.IntValue(int64(uint16(p.bases[point] + change)))
		}
		batch = append(batch, m)
	}
	p.polls++
	return batch
}

// record stores a stretch of the plant's time, writing when Run would, and returns the number of writes.
func (s *site) record(p *plant, stretch time.Duration) (writes int) {
	var waited int64
	for range stretch.Milliseconds() / p.period {
		s.Add(p.poll())
		waited += p.period
		if len(s.ready) == 0 && waited >= s.settings.Sync.Milliseconds() {
			s.endBatch()
		}
		if len(s.ready) > 0 {
			writes += len(s.ready)
			must(s, s.useCard())
			waited = 0
		}
	}
	must(s, s.Flush())
	return writes
}

func bytesPerValue(t testing.TB, devices, points int, period, stretch time.Duration) float64 {
	s := newSite(t, Defaults)
	p := newPlant(devices, points, period)
	s.record(p, stretch)
	return float64(s.onCard()) / float64(p.polls*int64(devices*points))
}

// megabytesPerDay allows each write 32 KiB for the filesystem's journal and for pages that are only partly filled.
func megabytesPerDay(t testing.TB, devices, points int, stretch time.Duration) float64 {
	s := newSite(t, Defaults)
	writes := s.record(newPlant(devices, points, time.Second), stretch)
	return float64(s.onCard()+int64(writes)*32<<10) / 1e6 * 24 / stretch.Hours()
}

func TestAValueTakesAtMostOneByte(t *testing.T) {
	if got := bytesPerValue(t, 20, 100, 100*time.Millisecond, 30*time.Second); got > 1 {
		t.Errorf("a value takes %.2f bytes", got)
	}
}

func TestAHundredPointsASecondWriteAtMost50MBADay(t *testing.T) {
	for _, devices := range []int{1, 100} {
		if got := megabytesPerDay(t, devices, 100/devices, 30*time.Minute); got > 50 {
			t.Errorf("%d devices write %.1f MB a day", devices, got)
		}
	}
}

func BenchmarkSize(b *testing.B) {
	for _, devices := range []int{20, 200} {
		b.Run(fmt.Sprint(devices, "x100"), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(bytesPerValue(b, devices, 100, 100*time.Millisecond, time.Minute), "B/value")
			}
		})
	}
}

func BenchmarkWear(b *testing.B) {
	for _, devices := range []int{1, 10, 100} {
		b.Run(fmt.Sprint(devices, "x", 100/devices), func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(megabytesPerDay(b, devices, 100/devices, 6*time.Hour), "MB/day")
			}
		})
	}
}

// BenchmarkTrend asks a store of 30 days of 1,000 points every 10 s, which takes about a minute to make.
func BenchmarkTrend(b *testing.B) {
	const day = 24 * time.Hour
	for _, devices := range []int{1, 10, 100} {
		b.Run(fmt.Sprint(devices, "x", 1000/devices), func(b *testing.B) {
			s := newSite(b, Settings{MaxSize: 1 << 30, MaxAge: Defaults.MaxAge, Sync: Defaults.Sync})
			p := newPlant(devices, 1000/devices, 10*time.Second)
			s.record(p, 30*day)
			noisy := Query{Device: p.devices[3%devices], Points: p.schema.Names[3%len(p.schema.Names):][:1]}
			for _, days := range []int64{1, 30} {
				b.Run(fmt.Sprint(days, "days"), func(b *testing.B) {
					noisy.To = start + 30*day.Milliseconds()
					noisy.From = noisy.To - days*day.Milliseconds()
					benchmarkTrend(b, s.Store, noisy, int(days)*8640)
					b.ReportMetric(float64(s.onCard())/1e6, "MB-stored")
				})
			}
		})
	}
}

func benchmarkTrend(b *testing.B, r Reader, q Query, readings int) {
	began := cpuTime()
	defer func() { b.ReportMetric(float64((cpuTime()-began).Milliseconds())/float64(b.N), "cpu-ms/op") }()
	for b.Loop() {
		trend, err := r.Trend(b.Context(), q, 1000)
		must(b, err)
		count := 0
		for _, sample := range trend.Series[0].Samples {
			count += sample.Count
		}
		if count != readings {
			b.Fatalf("the trend covers %d readings, want %d", count, readings)
		}
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
