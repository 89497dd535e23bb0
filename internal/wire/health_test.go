package wire

import (
	"math"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"tidegate/internal/health"
	pb "tidegate/internal/wire/tidegatev1"
)

func TestHealthArrivesWholeWhateverTheGatewaysClock(t *testing.T) {
	gatewayNow := time.Unix(100, 0)
	hubNow := time.Unix(1_800_000_000, 0)
	sent := health.Report{
		Verdict:        health.Warning,
		Problem:        "Kühlraum",
		Problems:       2,
		LastReading:    gatewayNow.Add(-7 * time.Second),
		Backlog:        5_000_000_000,
		Devices:        9,
		DevicesOffline: 3,
		Alarms:         4,
		ConfigVersion:  "00c0ffee",
		ConfigOrigin:   health.Trial,
		Updating:       true,
	}
	want := sent
	want.LastReading = hubNow.Add(-7 * time.Second)
	if got := DecodeHealth(EncodeHealth(sent, gatewayNow), hubNow); got != want {
		t.Errorf("got %+v", got)
	}
	if got := DecodeHealth(EncodeHealth(health.Report{}, gatewayNow), hubNow); !got.LastReading.IsZero() {
		t.Errorf("no reading became one at %v", got.LastReading)
	}
}

func TestAProblemThatIsNotTextCanStillBeSent(t *testing.T) {
	h := EncodeHealth(health.Report{Verdict: health.Fault, Problem: "a\xff" + strings.Repeat("ü", 9999)}, time.Now())
	if data, err := proto.Marshal(h); err != nil || len(data) > 3*maxProblem {
		t.Errorf("%d bytes, %v", len(data), err)
	}
}

func TestHealthOutOfRangeIsBoundedAndNeverOK(t *testing.T) {
	for _, verdict := range []pb.Verdict{-1, 0, 4} {
		h := &pb.Health{Verdict: verdict, ConfigOrigin: 9, Backlog: math.MaxUint64, Problem: strings.Repeat("x", 9999)}
		got := DecodeHealth(h, time.Now())
		if got.Verdict != health.Fault || got.ConfigOrigin != "" || got.Backlog != 1<<53 || len(got.Problem) != maxProblem {
			t.Errorf("%d gave %+v", verdict, got)
		}
	}
}
