package nodes

import (
	"tidegate/internal/message"
	"tidegate/rules"
)

// maxWatchedBytes bounds what one node remembers of all its devices' values, besides the points that the config declares.
const maxWatchedBytes = 8 << 20

// nameBytes is about what a name takes in a map, besides its text.
const nameBytes = 128

// watched is the last sample of each of a device's values that a node let through. It
// is kept by slot while the device's schema stays the same, and by name when it changes.
type watched struct {
	schema  *message.Schema
	samples []sample
	others  map[string]sample
	outages int

	bytes   int // an estimate of its memory
	counted int // how much of that its watchList knows of
}

func sampleBytes(name string, s sample) int { return nameBytes + len(name) + len(s.value.Text()) }

// of returns the samples for the slots of msg. An outage forgets them all.
func (s *watched) of(msg *rules.Message) []sample {
	if s.outages != msg.DeviceState().Outages() {
		*s = watched{outages: msg.DeviceState().Outages(), counted: s.counted}
	}
	if s.schema == msg.Schema {
		return s.samples
	}
	for slot, last := range s.samples {
		name := s.schema.Names[slot]
		if isAbsent(last.value) {
			s.bytes -= sampleBytes(name, last)
			continue
		}
		if s.others == nil {
			s.others = map[string]sample{}
		}
		s.others[name] = last
	}
	s.schema = msg.Schema
	s.samples = make([]sample, len(msg.Schema.Names))
	for slot, name := range msg.Schema.Names {
		if last, known := s.others[name]; known {
			s.samples[slot] = last
			delete(s.others, name)
		} else {
			s.bytes += sampleBytes(name, last)
		}
	}
	return s.samples
}

// put replaces the sample in a slot.
func (s *watched) put(slot int, v message.Value, at int64) {
	s.bytes += len(v.Text()) - len(s.samples[slot].value.Text())
	s.samples[slot] = sample{v, at}
}

// watchList bounds all that one node has watched.
type watchList struct {
	all   map[*watched]struct{}
	bytes int
	limit int
	quiet []int // room for the slots of one message that have not moved
}

// setLimit leaves room for the points that a site declares, with and without a failed decision behind them.
func (l *watchList) setLimit(site rules.Site) {
	l.limit = maxWatchedBytes
	for _, d := range site.Devices {
		l.limit += 4 * nameBytes * len(d.Points)
	}
}

// count notes that s has changed in size. Past the limit the devices with the most are
// forgotten, which only lets their next values through.
func (l *watchList) count(s *watched) {
	if l.all == nil {
		l.all = map[*watched]struct{}{}
	}
	l.all[s] = struct{}{}
	l.bytes += s.bytes - s.counted
	s.counted = s.bytes
	if l.bytes <= l.limit {
		return
	}
	for l.bytes > l.limit/2 {
		mean := l.bytes / len(l.all)
		for each := range l.all {
			if each.counted >= mean && l.bytes > l.limit/2 {
				l.bytes -= each.counted
				*each = watched{outages: each.outages}
				delete(l.all, each)
			}
		}
	}
}

// sample is a value with the monotonic time of its reading.
type sample struct {
	value message.Value
	at    int64
}
