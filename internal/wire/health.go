package wire

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/internal/health"
	pb "tidegate/internal/wire/tidegatev1"
)

// maxProblem is the most characters of a problem that are sent or kept.
const maxProblem = 300

// These are indexed by the protocol's numbers.
var (
	verdicts = [...]health.Verdict{"", health.OK, health.Warning, health.Fault}
	origins  = [...]health.Origin{"", health.Local, health.Remote, health.Trial}
)

// EncodeHealth gives the last reading as an age, since the two ends need not agree on the time.
func EncodeHealth(r health.Report, now time.Time) *pb.Health {
	version, _ := strconv.ParseUint(r.ConfigVersion, 16, 32)
	h := &pb.Health{
		Verdict:        pb.Verdict(slices.Index(verdicts[:], r.Verdict)),
		Problem:        clipProblem(r.Problem),
		Problems:       uint32(r.Problems),
		Backlog:        uint64(r.Backlog),
		Devices:        uint32(r.Devices),
		DevicesOffline: uint32(r.DevicesOffline),
		Alarms:         uint32(r.Alarms),
		ConfigVersion:  uint32(version),
		ConfigOrigin:   pb.ConfigOrigin(slices.Index(origins[:], r.ConfigOrigin)),
		Updating:       r.Updating,
	}
	if !r.LastReading.IsZero() {
		age := max(0, now.Sub(r.LastReading))
		h.LastReading = &pb.Health_ReadingAgeSeconds{ReadingAgeSeconds: uint32(age / time.Second)}
	}
	return h
}

// DecodeHealth undoes EncodeHealth. A verdict that it does not know counts as a fault.
func DecodeHealth(h *pb.Health, now time.Time) health.Report {
	r := health.Report{
		Verdict:        health.Fault,
		Problem:        clipProblem(h.Problem),
		Problems:       int(min(h.Problems, math.MaxInt32)),
		Backlog:        int64(min(h.Backlog, 1<<53)),
		Devices:        int(min(h.Devices, math.MaxInt32)),
		DevicesOffline: int(min(h.DevicesOffline, math.MaxInt32)),
		Alarms:         int(min(h.Alarms, math.MaxInt32)),
		ConfigVersion:  fmt.Sprintf("%08x", h.ConfigVersion),
		Updating:       h.Updating,
	}
	if h.Verdict > 0 && int(h.Verdict) < len(verdicts) {
		r.Verdict = verdicts[h.Verdict]
	}
	if h.ConfigOrigin > 0 && int(h.ConfigOrigin) < len(origins) {
		r.ConfigOrigin = origins[h.ConfigOrigin]
	}
	if h.LastReading != nil {
		r.LastReading = now.Add(-time.Duration(h.GetReadingAgeSeconds()) * time.Second)
	}
	return r
}

// clipProblem also makes the text valid UTF-8, without which protobuf would refuse the whole message.
func clipProblem(text string) string {
	return fmt.Sprintf("%.*s", maxProblem, strings.ToValidUTF8(text, "\ufffd"))
}
