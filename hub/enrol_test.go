package hub

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"tidegate/internal/message"
	"tidegate/internal/wire"
	pb "tidegate/internal/wire/tidegatev1"
)

// applicant is what a gateway that enrols sends.
type applicant struct {
	name, token, key string
	earlier          []string
}

func (s *site) applicant(name, token string, earlier ...string) applicant {
	return applicant{name, token, wire.KeyPrefix + rand.Text(), earlier}
}

func (a applicant) metadata() metadata.MD {
	md := metadata.Pairs("authorization", "Bearer "+a.key, wire.EnrolmentHeader, a.token, wire.NameHeader, a.name)
	md.Set(wire.EarlierKeyHeader, a.earlier...)
	return md
}

// authenticate is the hub's part of a connection, with no stream.
func (a applicant) authenticate(ctx context.Context, h *Hub) error {
	ctx = peer.NewContext(metadata.NewIncomingContext(ctx, a.metadata()), &peer.Peer{Addr: &net.TCPAddr{}})
	_, _, err := h.authenticate(ctx, identity{ownName: a.name, tokenHash: hash(a.key), enrolled: true})
	return err
}

func (s *site) enrolmentToken(count int, approves bool) string {
	terms := EnrolmentTerms{Life: time.Hour, Count: count, Approves: approves, Labels: Labels{"batch": "7"}}
	return must(s.IssueEnrolmentToken(s.t.Context(), terms))
}

func (s *site) expire(token string) {
	must(0, Update(s.t.Context(), s.Fleet, enrolmentTokenOf, hash(token), func(t *EnrolmentToken) error {
		t.Expires = time.Now().Add(-time.Second)
		return nil
	}))
}

func (h *testHub) enrolAs(a applicant) (*client, error) {
	ctx, cancel := context.WithCancel(metadata.NewOutgoingContext(h.site.t.Context(), a.metadata()))
	c := &client{UplinkService_ConnectClient: must(pb.NewUplinkServiceClient(h.client).Connect(ctx)), hangUp: cancel}
	_ = c.Send(&pb.ConnectRequest{Body: &pb.ConnectRequest_Hello{Hello: &pb.Hello{Gateway: a.name, KeepaliveSeconds: 60}}})
	_, err := c.Recv()
	return c, err
}

// ask connects a gateway that must be left waiting, and returns its request.
func (h *testHub) ask(a applicant) Applicant {
	t := h.site.t
	t.Helper()
	_, err := h.enrolAs(a)
	wantStatus(t, err, codes.FailedPrecondition, requestID(hash(a.key)))
	all := must(h.site.Applicants(t.Context()))
	return all[slices.IndexFunc(all, func(found Applicant) bool { return found.keyHash == hash(a.key) })]
}

func TestAnEnrolmentTokenGivesOutNoNameThatHasBeenUsed(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	h := s.hub(DefaultLimits)
	for _, name := range []string{"issued", "revoked", "removed", "before-rename", "removed-later"} {
		must(s.Issue(ctx, name))
	}
	_, _, err := s.RevokeAll(ctx, "revoked")
	must(0, err)
	must(0, s.Remove(ctx, "removed"))
	must(0, s.Rename(ctx, "before-rename", "after-rename"))
	must(0, create(ctx, s.Fleet, Kind(presenceOf).Subject("by-certificate"), presence{Whereabouts: Whereabouts{Hub: "h"}}))
	must(0, create(ctx, s.Fleet, (OfGateway+"secrets.").Subject("expected"), "a site's password"))
	token := s.enrolmentToken(100, true)
	for _, name := range []string{"issued", "revoked", "removed", "before-rename", "after-rename", "by-certificate", "expected"} {
		h.ask(s.applicant(name, token))
	}
	lurker := s.applicant("removed-later", token)
	h.ask(lurker)
	must(0, s.Remove(ctx, "removed-later"))
	h.ask(lurker)
	must(h.enrolAs(s.applicant("Werk 7.süd", token)))
}

func TestCardsThatEnrolAtOnceKeepToTheCountAndOneGetsTheName(t *testing.T) {
	s := newSite(t)
	hubs := []*testHub{s.hub(DefaultLimits), s.hub(DefaultLimits)}
	token := s.enrolmentToken(10, true)
	var admitted atomic.Int64
	var cards sync.WaitGroup
	for i := range 30 {
		cards.Go(func() {
			if _, err := hubs[i%2].enrolAs(s.applicant("raspberrypi", token)); err == nil {
				admitted.Add(1)
			}
		})
	}
	cards.Wait()
	if asked := len(must(s.Applicants(t.Context()))); admitted.Load() != 1 || asked != 10 {
		t.Errorf("%d were admitted of %d that could ask, want 1 of 10", admitted.Load(), asked)
	}
}

func TestAnExpiredTokenStopsOnlyNewGateways(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	token := s.enrolmentToken(10, true)
	enrolled := s.applicant("a", token)
	must(h.enrolAs(enrolled))
	s.expire(token)
	must(h.enrolAs(enrolled))
	_, err := h.enrolAs(s.applicant("b", token))
	wantStatus(t, err, codes.Unauthenticated, "is expired")
	_, err = h.enrolAs(s.applicant("b", token+"X"))
	wantStatus(t, err, codes.Unauthenticated, "was not issued here")
	_, err = h.dial("b", token)
	wantStatus(t, err, codes.Unauthenticated, "too old")
}

func TestACopyOfAnEnrolledCardIsAnotherGatewayAndRepeatsNothing(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	token := s.enrolmentToken(2, true)
	original := s.applicant("a", token)
	first := must(h.enrolAs(original))
	must(first.deliver(readings(1, message.Normal, 1, 2)...))
	second := must(h.enrolAs(s.applicant("b", token, original.key)))
	must(second.deliver(readings(1, message.Normal, 1, 2)...))
	must(second.deliver(readings(2, message.Normal, 1)...))
	must(first.deliver(readings(1, message.Normal, 3)...))
	s.expect("a.telemetry:1/1 a.telemetry:1/2 b.telemetry:2/1 a.telemetry:1/3")

	// The token is used up, so further copies can only ask, and only so many.
	for i := range maxCopies {
		if request := h.ask(s.applicant(fmt.Sprint("c", i), token, original.key)); request.CopyOf != "a" {
			t.Fatalf("got %+v", request)
		}
	}
	_, err := h.enrolAs(s.applicant("d", token, original.key))
	wantStatus(t, err, codes.Unauthenticated, "is used up")
}

func TestRejectedAndRemovedGatewaysStayOutUntilApproved(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	h := s.hub(DefaultLimits)
	token := s.enrolmentToken(1, false)
	a := s.applicant("a", token)
	request := h.ask(a)
	must(0, s.Reject(ctx, request))
	_, err := h.enrolAs(a)
	wantStatus(t, err, codes.PermissionDenied, "rejected")
	must(0, s.Approve(ctx, request, "a", false))
	stream := must(h.enrolAs(a))
	must(stream.deliver(readings(1, message.Normal, 1)...))

	must(0, s.Remove(ctx, "a"))
	_, err = stream.Recv()
	wantStatus(t, err, codes.Unauthenticated, "enrol approve "+request.ID)
	_, err = h.enrolAs(s.applicant("b", token, a.key))
	wantStatus(t, err, codes.Unauthenticated, "is used up")
	if list := must(s.Gateways(ctx)); len(list) > 0 || must(s.has(ctx, ofGateway("a"))) {
		t.Errorf("the gateway's entries are left: %+v", list)
	}
	must(0, s.Approve(ctx, request, "b", false))
	must(must(h.enrolAs(a)).deliver(readings(1, message.Normal, 1, 2)...))
	s.expect("a.telemetry:1/1 b.telemetry:1/2")
}

func TestAnEnrolledGatewayMayTakeUpTheNameThatItWasRenamedTo(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	token := s.enrolmentToken(1, true)
	a := s.applicant("a", token)
	must(h.enrolAs(a))
	must(0, s.Rename(t.Context(), "a", "b"))
	must(must(h.enrolAs(a)).deliver(readings(1, message.Normal, 1)...))
	must(must(h.enrolAs(s.applicant("b", token, a.key))).deliver(readings(1, message.Normal, 1, 2)...))
	s.expect("b.telemetry:1/1 b.telemetry:1/2")
}

func TestAnEnrolmentTokenCannotTakeTheNameOfACertificateThatHasNeverConnected(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	h := New(s.Fleet, DefaultLimits, quiet)
	h.TakesCertificates = true
	a := s.applicant("plant-7", s.enrolmentToken(1, true))
	wantStatus(t, a.authenticate(ctx, h), codes.FailedPrecondition, "it is request")
	if list := must(s.Gateways(ctx)); len(list) > 0 {
		t.Fatalf("it has been admitted: %+v", list)
	}
	must(0, s.Approve(ctx, must(s.Applicants(ctx))[0], "plant-8", false))
	must(0, a.authenticate(ctx, h))
}

func TestOnlyUndecidedRequestsCountAsWaiting(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	h := s.hub(DefaultLimits)
	token := s.enrolmentToken(4, false)
	h.ask(s.applicant("waits", token))
	must(0, s.Reject(ctx, h.ask(s.applicant("rejected", token))))
	for _, name := range []string{"approved", "removed"} {
		must(0, s.Approve(ctx, h.ask(s.applicant(name, token)), name, false))
	}
	must(0, s.Remove(ctx, "removed"))
	if count := must(s.CountWaiting(ctx)); count != 1 {
		t.Errorf("%d wait, want 1", count)
	}
	for _, a := range must(s.Applicants(ctx)) {
		if a.Revoked != (a.Name == "removed") {
			t.Errorf("got %+v", a)
		}
	}
}

func TestATokenInPlaceOfANameIsNotStored(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	for _, token := range []string{must(s.Issue(ctx, "a")), s.enrolmentToken(1, false)} {
		before := must(s.registry.Info(ctx)).State.LastSeq
		if _, _, err := s.RevokeAll(ctx, token); err == nil {
			t.Error("the token was taken for a gateway to revoke")
		}
		if err := s.Rename(ctx, "a", token); err == nil {
			t.Error("the token was taken for a new name")
		}
		if after := must(s.registry.Info(ctx)).State.LastSeq; after != before {
			t.Errorf("%d entries were written", after-before)
		}
	}
}
