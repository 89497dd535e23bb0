package hub

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"tidegate/internal/message"
)

func TestRecordsAreRepeatsByIdentityWhateverTheirTimes(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	ahead := readings(1, message.Normal, 5, 90)
	ahead[1].Stamp.Unix = 1 << 50
	must(h.connect("g").deliver(ahead...))
	restored := h.connect("g")
	repeat := readings(1, message.Normal, 5)
	repeat[0].Stamp.Unix = 1 << 51
	must(restored.deliver(repeat...))
	must(restored.deliver(readings(2, message.Normal, 6, 7)...))
	s.expect("g.telemetry:1/5 g.telemetry:1/90 g.telemetry:2/6 g.telemetry:2/7")
}

func TestABacklogOfManyStartsIsStoredOnce(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	for _, seqs := range [][]uint64{{1}, {1, 2}, {1, 2}} {
		c := h.connect("g")
		for epoch := range message.Epoch(25) {
			must(c.deliver(readings(epoch+1, message.Normal, seqs...)...))
		}
	}
	if stored := s.stored(); len(stored) != 50 {
		t.Errorf("%d records of 50: %v", len(stored), stored)
	}
	if header, _ := parsePositions(must(last(t.Context(), s.data, Subject("g", "*"))).Header); len(header) > livePositions {
		t.Errorf("each message carries %d positions", len(header))
	}
}

func TestPositionsWithTimesStillHold(t *testing.T) {
	s := newSite(t)
	header := `[{"epoch":1,"lane":0,"seq":7,"ts":1007,"unsynced":2}`
	for epoch := 2; epoch <= 16; epoch++ {
		header += fmt.Sprintf(`,{"epoch":%d,"lane":0,"seq":7,"ts":1007}`, epoch)
	}
	must(s.js.PublishMsg(t.Context(), &nats.Msg{
		Subject: Subject("g", telemetry),
		Header:  nats.Header{positionHeader: {header + "]"}},
		Data:    []byte("[]"),
	}))
	// Its registry has only the subjects of credentials and whereabouts.
	config := s.registry.CachedInfo().Config
	config.Subjects = []string{credentialsOf + "*", presenceOf + "*"}
	must(s.js.UpdateStream(t.Context(), config))
	must(CreateFleet(t.Context(), s.nc, Storage{}))

	c := s.hub(DefaultLimits).connect("g")
	must(c.deliver(readings(1, message.Normal, 7, 8)...))
	must(c.deliver(readings(16, message.Normal, 7, 9)...))
	s.expect("g.telemetry:1/8 g.telemetry:10/9")
}

func TestAMistypedOrRetiredGatewayLeavesTheList(t *testing.T) {
	s := newSite(t)
	c := s.hub(DefaultLimits).connect("retired")
	must(c.deliver(readings(1, message.Normal, 1)...))
	must(s.Issue(t.Context(), "mistyped"))
	if err := s.Forget(t.Context(), "retired"); err == nil {
		t.Error("a gateway that has a token was forgotten")
	}
	for _, name := range []string{"mistyped", "unknown", "retired"} {
		if _, _, err := s.RevokeAll(t.Context(), name); err != nil {
			t.Fatal(err)
		}
	}
	eventually(t, "only the retired one to be listed, offline", func() bool {
		list := must(s.Gateways(t.Context()))
		return len(list) == 1 && list[0].Name == "retired" && !list[0].Online
	})
	must(0, s.Forget(t.Context(), "retired"))
	if list := must(s.Gateways(t.Context())); len(list) > 0 {
		t.Error(list)
	}
}

func TestAGatewayOfADeadHubIsOfflineSinceThatHubWasLastAlive(t *testing.T) {
	s := newSite(t)
	connected := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, name := range []string{"with", "without"} {
		must(0, update(t.Context(), s.Fleet, presenceOf+name, func(p *presence) error {
			p.Whereabouts = Whereabouts{Online: true, Since: connected, Hub: name}
			return nil
		}))
	}
	must(s.js.Publish(t.Context(), heartbeatOf+"with", nil))
	beat := must(last(t.Context(), s.registry, heartbeatOf+"with")).Time
	list := must(s.Gateways(t.Context()))
	if len(list) != 2 || list[0].Online || list[1].Online || !list[0].Since.Equal(beat) || !list[1].Since.Equal(connected) {
		t.Errorf("%+v", list)
	}
}
