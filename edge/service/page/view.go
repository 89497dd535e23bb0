package page

import (
	"cmp"
	"net/http"
	"slices"

	"tidegate/drivers"
	"tidegate/edge/catalog"
	"tidegate/edge/status"
	"tidegate/internal/clock"
	"tidegate/internal/latest"
	"tidegate/internal/message"
	"tidegate/internal/web"
)

const (
	// preview is how many points the page shows of a device that has not been opened.
	preview = 6
	// maxShown bounds the points in one answer.
	maxShown = 3000
)

// view is what the page draws: the snapshot, and the points of the devices on its screen.
type view struct {
	Status  *status.Snapshot `json:"status"`
	Shown   []shownDevice    `json:"shown"`
	Preview int              `json:"preview"`
	Period  status.Seconds   `json:"sample_period_s"`
	Now     int64            `json:"now"` // Unix milliseconds
	History bool             `json:"history"`
	Ticket  string           `json:"ticket,omitempty"` // only if actions are allowed
}

type shownDevice struct {
	Name   string       `json:"name"`
	Points []shownPoint `json:"points"`
}

type shownPoint struct {
	status.Point
	// Value is text, since JavaScript would round a 64-bit number.
	Value string `json:"value"`
	Old   bool   `json:"old,omitempty"` // a rule would not act on it
	Plot  *plot  `json:"plot,omitempty"`
	Input *input `json:"input,omitempty"` // only if the page may change it
}

// input is what a point takes.
type input struct {
	Kind  drivers.Kind `json:"kind"`
	Names []string     `json:"names,omitempty"`
	Min   string       `json:"min,omitempty"`
	Max   string       `json:"max,omitempty"`
}

// serveView adds points of the devices that the query names: the first of each in
// `show`, all of each in `open`, and of each in `match` those that are named by `point`.
func (s *Server) serveView(w http.ResponseWriter, r *http.Request, snapshot *status.Snapshot) {
	now := clock.Now()
	v := view{
		Status:  snapshot,
		Shown:   []shownDevice{},
		Preview: preview,
		Period:  status.In(samplePeriod),
		Now:     now.Unix,
		History: s.env.History() != nil,
	}
	if s.config.Operate {
		v.Ticket = newTicket(now)
	}
	query := r.URL.Query()
	room := maxShown
	for _, d := range s.env.Catalog.Devices() {
		var points []shownPoint
		switch {
		case slices.Contains(query["open"], d.Name):
			points = s.pointsOf(d, room)
		case slices.Contains(query["show"], d.Name):
			points = s.pointsOf(d, min(room, preview))
		case slices.Contains(query["match"], d.Name):
			points = s.namedPointsOf(d, query["point"], room)
		default:
			continue
		}
		v.Shown = append(v.Shown, shownDevice{d.Name, points})
		room -= len(points)
	}
	web.ServeJSON(w, r, v)
}

// pointsOf returns a device's first points.
func (s *Server) pointsOf(d catalog.Device, limit int) []shownPoint {
	points := status.PointsOf(d, limit)
	shown := make([]shownPoint, len(points))
	for i, plot := range s.recent.plots(d.BeforeRules(), len(points)) {
		p := points[i]
		if p.Age != nil && i < len(d.Entry.Points) && d.Entry.Points[i].Held {
			*p.Age = 0 // a variable is what it was last set to, however long ago
		}
		shown[i] = shownPoint{Point: p, Value: goodText(p.Value), Old: p.Age != nil && *p.Age > maxAge(d, i), Plot: plot}
	}
	if !s.config.Operate || !slices.ContainsFunc(d.Entry.Points, func(p drivers.Point) bool { return p.Writable }) {
		return shown
	}
	for i, p := range d.Points() {
		if i < len(shown) && p.Writable {
			shown[i].Input = &input{Kind: p.Kind, Names: p.Names, Min: goodText(p.Min), Max: goodText(p.Max)}
		}
	}
	return shown
}

func maxAge(d catalog.Device, slot int) status.Seconds {
	period := d.Entry.Poll
	if slot < len(d.Entry.Points) {
		period = cmp.Or(d.Entry.Points[slot].Period, period)
	}
	return status.In(latest.MaxAge(period))
}

func (s *Server) namedPointsOf(d catalog.Device, names []string, limit int) []shownPoint {
	needed := 0
	for slot, p := range d.BeforeRules().All {
		if slices.Contains(names, p.Name) {
			needed = slot + 1
		}
	}
	points := slices.DeleteFunc(s.pointsOf(d, needed), func(p shownPoint) bool { return !slices.Contains(names, p.Name) })
	return points[:min(len(points), limit)]
}

// goodText is a good value as text, and otherwise empty.
func goodText(v message.Value) string {
	if !v.Good() {
		return ""
	}
	return v.String()
}

type listedDevice struct {
	Name   string        `json:"name"`
	Points []listedPoint `json:"points"`
}

type listedPoint struct {
	Name     string       `json:"name"`
	Unit     string       `json:"unit,omitempty"`
	Kind     drivers.Kind `json:"kind,omitempty"`
	Computed bool         `json:"computed,omitempty"`
	Stepped  bool         `json:"stepped,omitempty"` // it is set, and so does not pass through the values between two readings
}

// servePoints lists every point, for finding one and for choosing those of a trend.
func (s *Server) servePoints(w http.ResponseWriter, r *http.Request) {
	devices := []listedDevice{}
	for _, d := range s.env.Catalog.Devices() {
		listed := listedDevice{Name: d.Name, Points: []listedPoint{}}
		for _, p := range d.Points() {
			listed.Points = append(listed.Points, listedPoint{
				Name:     p.Name,
				Unit:     p.Unit,
				Kind:     p.Kind,
				Computed: p.Computed,
				Stepped:  p.Writable || p.Held,
			})
		}
		devices = append(devices, listed)
	}
	web.ServeJSON(w, r, devices)
}
