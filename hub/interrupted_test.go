package hub

import (
	"bytes"
	"fmt"
	"net"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"tidegate/internal/message"
)

// dyingConn reaches NATS for a number of requests. NATS gets the last of them, but its answer is lost.
type dyingConn struct {
	net.Conn
	left atomic.Int64
}

func (c *dyingConn) Dial(network, address string) (_ net.Conn, err error) {
	c.Conn, err = net.Dial(network, address)
	return c, err
}

func (c *dyingConn) Write(data []byte) (int, error) {
	if c.left.Load() <= 0 {
		return 0, net.ErrClosed
	}
	c.left.Add(-int64(bytes.Count(data, []byte("PUB "))))
	return c.Conn.Write(data)
}

func (c *dyingConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if c.left.Load() <= 0 {
		return 0, net.ErrClosed
	}
	return n, err
}

// dyingAfter returns the fleet as a program sees it that is killed at that request.
func (s *site) dyingAfter(requests int) *Fleet {
	conn := &dyingConn{}
	conn.left.Store(1000)
	nc := must(nats.Connect(s.nats.URL, nats.SetCustomDialer(conn), nats.NoReconnect()))
	s.t.Cleanup(nc.Close)
	f := must(OpenFleet(s.t.Context(), nc))
	conn.left.Store(int64(requests))
	return f
}

// atEachStep runs try with ever more requests before the kill, until it reports that it got to the end.
func atEachStep(t *testing.T, least int, try func(step int) (finished bool)) {
	step := 1
	for !try(step) {
		step++
		if step > 200 {
			t.Fatal("it never finishes")
		}
	}
	if step < least {
		t.Fatalf("only %d steps were tried", step)
	}
}

func TestAHubKilledAtAnyStepOfAnEnrolmentCostsTheTokenOneUse(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	atEachStep(t, 10, func(step int) bool {
		a := s.applicant(fmt.Sprint("g", step), s.enrolmentToken(1, true))
		err := a.authenticate(t.Context(), New(s.dyingAfter(step), DefaultLimits, quiet))
		if _, err := h.enrolAs(a); err != nil {
			t.Fatalf("after a kill at step %d: %v", step, err)
		}
		if g := must(s.Gateway(t.Context(), a.name)); g.Tokens != 1 || g.Labels["batch"] != "7" {
			t.Fatalf("after a kill at step %d: %+v", step, g)
		}
		return err == nil
	})
}

func TestAnApprovalKilledAtAnyStepCanBeRunAgain(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	token := s.enrolmentToken(100, false)
	atEachStep(t, 5, func(step int) bool {
		a := s.applicant(fmt.Sprint("g", step), token)
		request := h.ask(a)
		err := s.dyingAfter(step).Approve(t.Context(), request, a.name, false)
		must(0, s.Approve(t.Context(), request, a.name, false))
		must(h.enrolAs(a))
		return err == nil
	})
}

func TestARenameKilledAtAnyStepStoresNothingTwice(t *testing.T) {
	s := newSite(t)
	h := s.hub(DefaultLimits)
	atEachStep(t, 20, func(step int) bool {
		from := fmt.Sprint("old", step)
		to := fmt.Sprint("new", step)
		token := must(s.Issue(t.Context(), from))
		must(0, s.Label(t.Context(), []Gateway{{Name: from}}, Labels{"region": "north"}, nil))
		first := must(h.dial(from, token))
		must(first.deliver(readings(1, message.Normal, 1, 2)...))
		before := h.counts.duplicates.Load()

		err := s.dyingAfter(step).Rename(t.Context(), from, to)
		// Whether or not the rename has taken effect, the gateway gets in with no help.
		var second *client
		eventually(t, "the gateway to get in", func() bool {
			var err error
			second, err = h.dial(from, token)
			if err == nil {
				_, err = second.deliver(readings(1, message.Normal, 1, 2, 3)...)
			}
			return err == nil
		})
		if dropped := h.counts.duplicates.Load() - before; dropped < 2 {
			t.Fatalf("after a kill at step %d, %d repeats were dropped", step, dropped)
		}
		if _, notListed := s.Gateway(t.Context(), from); notListed == nil {
			must(0, s.Rename(t.Context(), from, to))
		}
		if names := must(s.Renames(t.Context())).Periods(to); len(names) != 2 || names[0].Name != from {
			t.Fatalf("after a kill at step %d, its names are %v", step, names)
		}
		if g := must(s.Gateway(t.Context(), to)); g.Tokens != 1 || g.Labels["region"] != "north" {
			t.Fatalf("after a kill at step %d: %+v", step, g)
		}
		if got := h.counts.records.Load(); got != int64(3*step) {
			t.Fatalf("after a kill at step %d, %d records are stored, want %d", step, got, 3*step)
		}
		return err == nil
	})
}

func TestARestoreKilledAtAnyStepCanBeRunAgain(t *testing.T) {
	s := newSite(t)
	must(s.hub(DefaultLimits).connect("g").deliver(readings(1, message.Normal, 1, 2)...))
	must(0, s.Label(t.Context(), []Gateway{{Name: "g"}}, Labels{"region": "north"}, nil))
	s.enrolmentToken(1, false)
	snapshot := must(s.Snapshot(t.Context()))
	must(0, snapshot.Check())

	embedded := must(StartEmbedded(t.TempDir(), 0, quiet))
	t.Cleanup(embedded.Close)
	nc := must(nats.Connect(embedded.URL))
	t.Cleanup(nc.Close)
	target := &site{must(CreateFleet(t.Context(), nc, Storage{})), t, embedded}
	noReleases := func() error { return nil }
	atEachStep(t, 10, func(step int) bool {
		must(0, target.registry.Purge(t.Context()))
		err := target.dyingAfter(step).Restore(t.Context(), snapshot, noReleases)
		if err != nil {
			_ = target.Restore(t.Context(), snapshot, noReleases) // which refuses if only the last answer was lost
		}
		if got := must(target.Snapshot(t.Context())).Entries; !reflect.DeepEqual(got, snapshot.Entries) {
			t.Fatalf("after a kill at step %d the registry has\n%s\nwant\n%s", step, got, snapshot.Entries)
		}
		return err == nil
	})
}
