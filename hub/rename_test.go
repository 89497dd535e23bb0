package hub

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"tidegate/internal/message"
)

func TestGatewaysCanSwapNames(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	h := s.hub(DefaultLimits)
	a := must(s.Issue(ctx, "a"))
	b := must(s.Issue(ctx, "b"))
	must(must(h.dial("a", a)).deliver(readings(1, message.Normal, 1)...))
	must(must(h.dial("b", b)).deliver(readings(2, message.Normal, 1)...))
	must(0, s.Rename(ctx, "a", "spare"))
	must(0, s.Rename(ctx, "b", "a"))
	must(0, s.Rename(ctx, "spare", "b"))
	must(must(h.dial("a", a)).deliver(readings(1, message.Normal, 1, 2)...))
	must(must(h.dial("b", b)).deliver(readings(2, message.Normal, 1, 2)...))
	s.expect("a.telemetry:1/1 b.telemetry:2/1 b.telemetry:1/2 a.telemetry:2/2")
}

func TestATokenForTheNewNameWorksOnAGatewayThatKeepsTheOld(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	old := must(s.Issue(t.Context(), "a"))
	must(0, s.Rename(t.Context(), "a", "b"))
	renewed := must(s.Issue(t.Context(), "b"))
	must(h.dial("a", renewed))
	must(0, s.Revoke(t.Context(), "b", TokenID(old)))
	_, err := h.dial("a", old)
	wantStatus(t, err, codes.Unauthenticated, "revoked")
	_, err = h.dial("c", renewed)
	wantStatus(t, err, codes.PermissionDenied, "it is named")
}

func TestAStalledHubCannotStoreUnderTheOldName(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	must(s.Issue(ctx, "a"))
	errRenamed := errors.New("renamed")
	stalled := publisher{fleet: s.Fleet, gateway: "a", filter: Subject("a", "*"), counts: &counts{}}
	stalled.authorize = func() error { return refusal{errRenamed} }
	must(stalled.store(ctx, readings(1, message.Normal, 1)))
	must(0, s.Rename(ctx, "a", "b"))
	if _, err := stalled.store(ctx, readings(1, message.Normal, 2)); err == nil {
		t.Error("the block was taken")
	}
	s.expect("a.telemetry:1/1")
}

func TestARenameOnAFullStreamLeavesTheGatewayAsItWas(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	h := s.hub(DefaultLimits)
	token := must(s.Issue(ctx, "a"))
	must(must(h.dial("a", token)).deliver(readings(1, message.Normal, 1)...))
	config := s.data.CachedInfo().Config
	config.MaxMsgs = 1
	must(s.js.UpdateStream(ctx, config))
	if err := s.Rename(ctx, "a", "b"); err == nil {
		t.Fatal("the rename went through")
	}
	must(h.dial("a", token))
	must(0, s.Remove(ctx, "b"))
	must(s.Issue(ctx, "b"))
}

func TestABadRenameChangesNothing(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	must(s.Issue(ctx, "a"))
	must(s.Issue(ctx, "b"))
	must(0, s.Label(ctx, []Gateway{{Name: "b"}, {Name: "expected"}}, Labels{"region": "north"}, nil))
	before := must(s.registry.Info(ctx)).State.LastSeq
	for _, c := range []struct{ from, to, want string }{
		{"a", "b", `there is a gateway "b"`},
		{"a", "expected", "has labels or variables"},
		{"a", "a", "both the old name and the new"},
		{"a", "x/y", "cannot be a gateway's name"},
		{"a", "", "cannot be a gateway's name"},
		{"a", "c ", "ends with a space"},
		{"z", "c", "is not in the list"},
	} {
		if err := s.Rename(ctx, c.from, c.to); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q to %q: got %v, want %q", c.from, c.to, err, c.want)
		}
	}
	if after := must(s.registry.Info(ctx)).State.LastSeq; after != before {
		t.Errorf("%d entries were written", after-before)
	}
}
