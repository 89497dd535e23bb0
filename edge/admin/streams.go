package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"tidegate/edge/command"
	"tidegate/edge/selection"
	"tidegate/edge/status"
	"tidegate/internal/conf"
	"tidegate/internal/pattern"
)

// maxTraceRate is the most messages a second that a trace follows.
const maxTraceRate = 100

// Streams serves what the command line follows until it is interrupted.
type Streams struct {
	*command.Parts
	Tails *status.Tails
	// DeviceNames lists the devices of the config.
	DeviceNames func() []string
}

// Tail streams the messages that enter the buffer.
func (s Streams) Tail(w http.ResponseWriter, r *http.Request) {
	filter := status.ParseFilter(r.URL.Query())
	filter.Declared = func(device string) bool { return s.Program().Declares(device) }
	// The devices ENTRY/id of an entry are not known in advance.
	entries := slices.Clone(filter.Devices)
	for i, given := range entries {
		if entry, ok := s.Program().Device(given); ok {
			entries[i] = entry.Name
		}
	}
	if err := s.CheckDevicePatterns(entries); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	known := s.pointsOf(status.Filter{Devices: slices.Concat(filter.Devices, entries), Declared: filter.Declared})
	s.Tails.Serve(w, r, filter, doubts(filter, known)...)
}

// pointsOf lists the points that some devices declare or have sent, and those that the rules make.
func (s Streams) pointsOf(filter status.Filter) (names []string) {
	for _, d := range s.Catalog.Devices() {
		if filter.TakesDevice(d.Name) {
			for _, p := range d.Points() {
				names = append(names, p.Name)
			}
		}
	}
	names = append(names, s.Program().Made()...)
	slices.Sort(names)
	return slices.Compact(names)
}

// doubts describes the names in a filter that seem misspelt. They are not refused, since a device or a script may yet send them.
func doubts(filter status.Filter, points []string) (notes []string) {
	for _, given := range filter.Points {
		if !slices.ContainsFunc(points, func(name string) bool { return pattern.Fits(given, name) }) {
			notes = append(notes, fmt.Sprintf("no point `%.200s` is known so far%s", given, conf.Suggest(given, points)))
		}
	}
	for _, given := range filter.Types {
		if selection.IsMisspeltType(given) && !strings.ContainsAny(given, "*?") {
			notes = append(notes, fmt.Sprintf("`%s` is no usual type%s", given, conf.Suggest(given, selection.CommonTypes)))
		}
	}
	return notes
}

// Trace streams the steps of messages as lines of JSON.
func (s Streams) Trace(w http.ResponseWriter, r *http.Request) {
	device := r.URL.Query().Get("device")
	perSecond, err := strconv.ParseFloat(r.URL.Query().Get("rate"), 64)
	if err != nil || !(perSecond > 0 && perSecond <= maxTraceRate) {
		text := fmt.Sprintf("the rate must be above 0 and at most %d messages a second", maxTraceRate)
		http.Error(w, text, http.StatusBadRequest)
		return
	}
	if _, ok := s.Program().Device(device); !ok && device != "" {
		http.Error(w, command.NoSuchDevice(device, s.DeviceNames()).Error(), http.StatusNotFound)
		return
	}
	tracer, stop := s.Rules.Trace(device, perSecond)
	defer stop()
	encoder := json.NewEncoder(w)
	for err == nil {
		if len(tracer.Steps) == 0 {
			_ = http.NewResponseController(w).Flush()
		}
		select {
		case step := <-tracer.Steps:
			err = encoder.Encode(step)
		case <-r.Context().Done():
			return
		}
	}
}
