package rollout

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"tidegate/hub"
	"tidegate/internal/link"
)

const (
	// The time between two looks at the registry, with and without work in hand.
	busyPeriod = 250 * time.Millisecond
	idlePeriod = 2 * time.Second
	// A look costs in proportion to the fleet, so the times above hold for this many gateways, and grow with more.
	smallFleet = 1000
	maxVisits  = 64 // at once
	// maxRound is how long visits are begun from one look.
	maxRound = 5 * time.Second
	// longestPause bounds the time between two questions to a gateway that is trying a change, or fails to answer.
	longestPause = 30 * time.Second
	// loggedFailure is the one of a gateway's failures in a row that is logged. A few come with any reconnection.
	loggedFailure = 6
)

// runner carries out the roll-outs. What it holds only paces its work.
type runner struct {
	fleet     *hub.Fleet
	log       *slog.Logger
	templates templates
	unlisted  map[string]bool     // the sites that held a place at the last look, and were not in the list
	turn      *semaphore.Weighted // to write a roll-out
	visits    sync.WaitGroup
	places    chan struct{} // holds a token for each visit

	mu    sync.Mutex
	paces map[string]pace // by gateway
}

type pace struct {
	visiting bool
	ended    time.Time // the last visit
	failures int       // in a row
}

func newRunner(fleet *hub.Fleet, log *slog.Logger) *runner {
	return &runner{
		fleet:  fleet,
		log:    log,
		turn:   semaphore.NewWeighted(1),
		places: make(chan struct{}, maxVisits),
		paces:  map[string]pace{},
	}
}

// Run carries out the fleet's roll-outs until ctx ends. Every hub runs it, and one of them does the work.
func Run(ctx context.Context, fleet *hub.Fleet, nc *nats.Conn, log *slog.Logger) error {
	r := newRunner(fleet, log)
	defer r.visits.Wait()
	e, err := joinElection(nc)
	if err != nil {
		return err
	}
	r.visits.Go(func() { e.run(ctx) })
	failing := false
	for pause := busyPeriod; link.Sleep(ctx, pause); {
		pause = busyPeriod
		if !e.leads() {
			continue
		}
		var err error
		pause, err = r.round(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("roll-outs are waiting for the registry", "reason", err)
		}
		failing = err != nil
	}
	return nil
}

// round looks at the registry, begins the visits that are due, and returns how long to rest.
func (r *runner) round(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	w, err := r.look(ctx)
	if err != nil || w == nil {
		return idlePeriod, err
	}
	return r.work(ctx, w, began)
}

func (r *runner) work(ctx context.Context, w *world, lookedAt time.Time) (time.Duration, error) {
	scale := time.Duration(1 + len(w.gateways)/smallFleet)
	if err := r.freePlacesOfRemoved(ctx, w); err != nil {
		return idlePeriod, err
	}
	visits, busy := r.plan(w, lookedAt)
	deadline := time.After(maxRound)
	for _, v := range visits {
		select {
		case r.places <- struct{}{}:
			r.begin(ctx, v)
		case <-deadline:
			return busyPeriod, nil
		}
	}
	if busy || len(visits) > 0 {
		return scale * busyPeriod, nil
	}
	return scale * idlePeriod, nil
}

// look returns nil if there are no roll-outs.
func (r *runner) look(ctx context.Context) (*world, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// Roll-outs are numbered from 1 and never deleted, and this is all that a fleet without them pays.
	if _, revision, err := hub.Read[rollout](ctx, r.fleet, rolloutOf, "1"); err != nil || revision == 0 {
		return nil, err
	}
	rollouts, err := loadRollouts(ctx, r.fleet)
	if err != nil {
		return nil, err
	}
	gateways, err := r.fleet.Gateways(ctx)
	if err != nil {
		return nil, err
	}
	w, err := worldOf(ctx, r.fleet, rollouts, gateways, r.templates)
	if err != nil {
		return nil, err
	}
	r.templates = w.templates
	return w, nil
}

// freePlacesOfRemoved gives up the places of gateways that have been removed.
// It waits for a second look, since one that is being renamed is missing for a moment.
func (r *runner) freePlacesOfRemoved(ctx context.Context, w *world) error {
	listed := map[string]bool{}
	for _, g := range w.gateways {
		listed[w.sites[g.Name].ID] = true
	}
	before := r.unlisted
	r.unlisted = map[string]bool{}
	for _, entry := range w.rollouts {
		for _, id := range entry.Trying {
			r.unlisted[id] = !listed[id]
			if listed[id] || !before[id] {
				continue
			}
			err := changeRollout(ctx, r.fleet, entry.ID, func(entry *rollout) error {
				entry.leave(id, false, w.sizes[entry.ID])
				return nil
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// plan lists the visits that are due, those that follow up an attempt first. busy says that more will be soon.
func (r *runner) plan(w *world, lookedAt time.Time) (visits []*visit, busy bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	room := w.rooms()
	var later []*visit
	for _, g := range bestTestsFirst(w.gateways) {
		s := w.sites[g.Name]
		p := r.paces[g.Name]
		v := &visit{world: w, fleet: r.fleet, log: r.log, turn: r.turn, gateway: g}
		busy = busy || p.visiting || g.Online && s.hasAttemptUnderWay()
		switch {
		case p.visiting || p.ended.After(lookedAt) || time.Since(p.ended) < p.backoff():
		case w.needsFollowing(g, &s, time.Since(p.ended)):
			visits = append(visits, v)
		case !g.Online || s.hasAttemptUnderWay():
		case s.Fingerprint != fingerprintOf(g):
			if w.manages(g, &s) {
				later = append(later, v)
			}
		default:
			next := w.next(g, &s)
			v.mayBegin = (next.action == send || next.action == sendUndo) && room[next.rollout.ID] > 0
			if v.mayBegin {
				room[next.rollout.ID]--
			}
			if v.mayBegin || next.action == record || next.action == forget {
				later = append(later, v)
			}
		}
	}
	return append(visits, later...), busy
}

// rooms says for each roll-out how many gateways may begin to take it or, if it is undone, to go back.
func (w *world) rooms() map[int]int {
	room := map[int]int{}
	for _, r := range w.rollouts {
		room[r.ID] = r.room(w.sizes[r.ID])
		if r.Mode == undone {
			room[r.ID] = r.AtOnce
		}
	}
	for _, g := range w.gateways {
		s := w.sites[g.Name]
		for _, a := range aspects {
			if attempt := s.part(a).Attempt; g.Online && attempt.underWay() && attempt.Undo {
				room[attempt.Rollout]--
			}
		}
	}
	return room
}

// bestTestsFirst puts the gateways whose devices all answer first, since a trial asks nothing of a device that was silent.
func bestTestsFirst(gateways []hub.Gateway) []hub.Gateway {
	rank := func(g hub.Gateway) int {
		switch h := g.Health; {
		case h == nil || h.DevicesOffline >= h.Devices:
			return 2
		case h.DevicesOffline > 0:
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(gateways), func(a, b hub.Gateway) int { return rank(a) - rank(b) })
}

func (w *world) manages(g hub.Gateway, s *site) bool {
	return slices.ContainsFunc(aspects, func(a aspect) bool { return len(s.part(a).Taken) > 0 || w.wanted(g, a) != nil })
}

// needsFollowing reports whether a verdict is to be asked for or counted. Each question costs a metered link
// some bytes, so they grow rarer as a trial goes on. The gateway's health tells of most verdicts at once.
func (w *world) needsFollowing(g hub.Gateway, s *site, sinceVisit time.Duration) bool {
	for _, a := range aspects {
		attempt := s.part(a).Attempt
		if attempt.uncounted() || w.isOverdue(g, attempt) {
			return true
		}
		if attempt.underWay() && g.Online {
			pause := min(max(time.Since(attempt.SentAt)/4, time.Second), longestPause)
			return s.Fingerprint != fingerprintOf(g) || sinceVisit > pause
		}
	}
	holdsPlace := slices.ContainsFunc(w.rollouts, func(r *rollout) bool { return r.holds(s.ID) })
	return holdsPlace && !s.hasAttemptUnderWay() || g.Online && s.isBusy() && sinceVisit > longestPause
}

func (p pace) backoff() time.Duration {
	if p.failures == 0 {
		return 0
	}
	return min(busyPeriod<<min(p.failures, 10), longestPause)
}

func (r *runner) begin(ctx context.Context, v *visit) {
	name := v.gateway.Name
	r.mu.Lock()
	defer r.mu.Unlock()
	failures := r.paces[name].failures
	r.paces[name] = pace{visiting: true}
	r.visits.Go(func() {
		defer func() { <-r.places }()
		err := v.run(ctx)
		ended := pace{ended: time.Now()}
		if err != nil && !errors.Is(err, errOvertaken) {
			ended.failures = failures + 1
		}
		if ended.failures == loggedFailure {
			r.log.Warn("a roll-out keeps failing to reach a gateway", "gateway", name, "reason", err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.paces[name] = ended
	})
}
