package page

import (
	"math"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/internal/latest"
	"tidegate/internal/message"
)

// The small plots hold at most maxSeries × samples × 8 bytes, which is under 1 MiB.
const (
	samplePeriod = 2 * time.Second
	samples      = 90
	maxSeries    = 1400
	// maxWatched is how many series go to the devices on someone's screen before the rest share what is left.
	maxWatched = 1000
	// spare is how many series are worth keeping unwatched, if each device's preview takes fewer.
	// Memory that is held makes every garbage collection come sooner.
	spare = 150
	// watchedFor is for how many samples a device counts as watched after it was last shown.
	watchedFor = samples
)

// recent keeps, for the small plots, the last values of as many points as fit. Each device gets an
// equal share for its first points, and those being looked at get all of theirs.
type recent struct {
	mu      sync.Mutex
	ticks   int // samples taken
	devices map[*latest.Values]*deviceSeries
	scratch []message.Value
}

type deviceSeries struct {
	series  []*series // by the index of the point
	wanted  int       // points that were last shown
	shownAt int       // the tick of that
	seenAt  int
}

// series is a ring indexed by tick, with NaN where there was no good value.
type series [samples]float64

func newRecent() *recent { return &recent{devices: map[*latest.Values]*deviceSeries{}} }

func (r *recent) of(values *latest.Values) *deviceSeries {
	d := r.devices[values]
	if d == nil {
		d = &deviceSeries{}
		r.devices[values] = d
	}
	return d
}

func (r *recent) sample(devices []catalog.Device) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ticks++
	for i, quota := range r.share(devices) {
		device := devices[i]
		d := r.of(devices[i].BeforeRules())
		online := device.Status().State == drivers.Online
		r.scratch = r.scratch[:0]
		for slot, p := range device.BeforeRules().All {
			if slot >= quota {
				break
			}
			r.scratch = append(r.scratch, p.Value)
		}
		d.resize(len(r.scratch))
		d.seenAt = r.ticks
		for j, v := range r.scratch {
			d.series[j][r.ticks%samples] = plotted(v, online)
		}
	}
	for values, d := range r.devices {
		if d.seenAt != r.ticks {
			delete(r.devices, values)
		}
	}
}

// share returns how many series each device may have.
func (r *recent) share(devices []catalog.Device) []int {
	quotas := make([]int, len(devices))
	left := maxSeries
	// Those on a screen now come before those that were a moment ago.
	for _, within := range []int{2, watchedFor} {
		for i, device := range devices {
			if d := r.of(device.BeforeRules()); quotas[i] == 0 && r.ticks-d.shownAt <= within {
				quotas[i] = min(d.wanted, left-(maxSeries-maxWatched))
				left -= quotas[i]
			}
		}
	}
	points := make([]int, len(devices))
	most := 0
	for i, device := range devices {
		points[i] = device.BeforeRules().Len()
		most = max(most, points[i])
	}
	// The rest go round the devices, one point at a time.
	unwatched := 0
	for level := range most {
		if left <= 0 || level >= preview && unwatched >= spare {
			break
		}
		for i := range quotas {
			if quotas[i] == level && points[i] > level && left > 0 {
				quotas[i]++
				left--
				unwatched++
			}
		}
	}
	return quotas
}

func (d *deviceSeries) resize(n int) {
	if n < len(d.series) {
		d.series = append([]*series(nil), d.series[:n]...)
	}
	for len(d.series) < n {
		s := &series{}
		for i := range s {
			s[i] = math.NaN()
		}
		d.series = append(d.series, s)
	}
}

func plotted(v message.Value, online bool) float64 {
	switch {
	case !online:
		return math.NaN()
	case v.Kind() == message.Bool:
		return float64(v.Int())
	default:
		return v.Float()
	}
}

// plot is a series as the page draws it: one character for each sample, oldest
// first, from plotLevels[0] at Low to its last at High, and a space for a gap.
type plot struct {
	Low    float64 `json:"low"`
	High   float64 `json:"high"`
	Levels string  `json:"levels"`
}

const plotLevels = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// plots returns a plot or nil for each of a device's first n points, and marks those points as watched.
func (r *recent) plots(values *latest.Values, n int) []*plot {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.of(values)
	if n >= d.wanted || r.ticks-d.shownAt > watchedFor {
		d.wanted = n
		d.shownAt = r.ticks
	}
	plots := make([]*plot, n)
	for i, s := range d.series[:min(n, len(d.series))] {
		plots[i] = s.plot(r.ticks)
	}
	return plots
}

func (s *series) plot(newest int) *plot {
	p := &plot{Low: math.Inf(1), High: math.Inf(-1)}
	for _, x := range s {
		if !math.IsNaN(x) {
			p.Low = min(p.Low, x)
			p.High = max(p.High, x)
		}
	}
	if p.Low > p.High {
		return nil
	}
	var levels [samples]byte
	// Halves keep the range of any two finite numbers finite.
	span := p.High/2 - p.Low/2
	for i := range samples {
		switch x := s[(newest+1+i)%samples]; {
		case math.IsNaN(x):
			levels[i] = ' '
		case span == 0:
			levels[i] = plotLevels[len(plotLevels)/2]
		default:
			levels[i] = plotLevels[int(math.Round((x/2-p.Low/2)/span*float64(len(plotLevels)-1)))]
		}
	}
	p.Levels = string(levels[:])
	return p
}
