package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"tidegate/edge/command"
	"tidegate/edge/status"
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
	for i, pattern := range entries {
		if entry, ok := s.Program().Device(pattern); ok {
			entries[i] = entry.Name
		}
	}
	if err := s.CheckDevicePatterns(entries); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.Tails.Serve(w, r, filter)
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
