package page

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"time"

	"tidegate/hub/overview"
	"tidegate/hub/rollout"
	"tidegate/internal/version"
)

const (
	// pageRows is how many gateways one view lists, so that its size does not depend on the fleet's.
	pageRows    = 50
	maxRollouts = 20
	maxSearch   = 300 // bytes

	// Gateways are counted and shown by these, as well as by their status.
	all     = "all"
	drifted = "drift"
)

// query is what the browser asks for.
type query struct {
	search  string
	show    string // a status, all or drifted
	rollout int    // only its gateways, unless it is 0
	page    int    // from 0
	gateway string // whose detail is open
}

func parseQuery(values url.Values) (query, error) {
	q := query{search: values.Get("q"), show: cmp.Or(values.Get("show"), all), gateway: values.Get("gateway")}
	if q.show != all && q.show != drifted && !slices.Contains(overview.Statuses, overview.Status(q.show)) {
		return q, fmt.Errorf("`show` must be all, drift or a status; got %.40q", q.show)
	}
	var err error
	q.rollout, err = wholeNumber(values, "rollout")
	if err != nil {
		return q, err
	}
	q.page, err = wholeNumber(values, "page")
	return q, err
}

func wholeNumber(values url.Values, name string) (int, error) {
	n, err := strconv.ParseUint(cmp.Or(values.Get(name), "0"), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("`%s` must be a whole number; got %.40q", name, values.Get(name))
	}
	return int(n), nil
}

// view is the answer to a query.
type view struct {
	Now     time.Time `json:"now"` // ages are reckoned from this, whatever the browser's clock says
	Version string    `json:"version"`
	Fleet   counts    `json:"fleet"`
	Found   counts    `json:"found"`             // by the search and the roll-out
	Waiting int       `json:"waiting,omitempty"` // for approval

	SearchError string              `json:"search_error,omitempty"`
	Page        int                 `json:"page"`
	PageRows    int                 `json:"page_rows"`
	Gateways    []*overview.Gateway `json:"gateways"` // those that most need attention first

	Opened   string            `json:"opened,omitempty"` // the name that Detail answers
	Detail   *overview.Gateway `json:"detail,omitempty"` // nil if there is no such gateway
	Rollouts []rollout.Summary `json:"rollouts,omitempty"`
}

// counts is keyed by what a query can show.
type counts map[string]int

func (c counts) add(g *overview.Gateway) {
	c[all]++
	c[string(g.Status)]++
	if g.Drifted() {
		c[drifted]++
	}
}

func (q query) view(fleet *overview.Fleet) view {
	v := view{
		Now:      time.Now(),
		Version:  version.Version,
		Fleet:    counts{},
		Found:    counts{},
		Waiting:  fleet.Waiting,
		PageRows: pageRows,
		Opened:   q.gateway,
		Rollouts: fleet.Rollouts[:min(len(fleet.Rollouts), maxRollouts)],
	}
	search, err := parseSearch(q.search)
	if err != nil {
		v.SearchError = err.Error()
	}
	shown := []*overview.Gateway{}
	for i := range fleet.Gateways {
		g := &fleet.Gateways[i]
		v.Fleet.add(g)
		if g.Name == q.gateway {
			v.Detail = g
		}
		if err != nil || !q.inRollout(g) || !search.finds(g) {
			continue
		}
		v.Found.add(g)
		if q.show == all || q.show == string(g.Status) || q.show == drifted && g.Drifted() {
			shown = append(shown, g)
		}
	}
	slices.SortStableFunc(shown, func(a, b *overview.Gateway) int { return cmp.Compare(rank(a), rank(b)) })
	v.Page = min(q.page, max(0, len(shown)-1)/pageRows)
	shown = shown[v.Page*pageRows:]
	v.Gateways = shown[:min(len(shown), pageRows)]
	return v
}

func (q query) inRollout(g *overview.Gateway) bool {
	return q.rollout == 0 || g.Rollout != nil && (g.Rollout.Config == q.rollout || g.Rollout.Software == q.rollout)
}

// rank orders by status, and within each puts first those with which a roll-out has trouble.
func rank(g *overview.Gateway) int {
	n := 2 * slices.Index(overview.Statuses, g.Status)
	if g.Drifted() || g.Rollout != nil && g.Rollout.State == rollout.Failed {
		return n
	}
	return n + 1
}
