package page

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"tidegate/edge/history"
	"tidegate/edge/status"
	"tidegate/internal/clock"
	"tidegate/internal/message"
	"tidegate/internal/printout"
	"tidegate/internal/web"
)

const (
	// maxQueries is how many questions the history is asked at once. The rest wait.
	maxQueries = 2
	logPage    = 100 // events
)

// historyHandler returns an error only before it has begun to answer.
type historyHandler func(http.ResponseWriter, *http.Request, history.Reader) error

// withHistory serves a request once it has one of the places.
func (s *Server) withHistory(places chan struct{}, serve historyHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case places <- struct{}{}:
			defer func() { <-places }()
		case <-r.Context().Done():
			return
		}
		reader := s.env.History()
		if reader == nil {
			http.Error(w, "no history is kept; add `history: {}` to the config", http.StatusNotFound)
		} else if err := serve(w, r, reader); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

func rangeOf(params url.Values) (history.Query, error) {
	from, badFrom := strconv.ParseInt(params.Get("from"), 10, 64)
	to, badTo := strconv.ParseInt(params.Get("to"), 10, 64)
	if badFrom != nil || badTo != nil || from < 0 || from >= to {
		return history.Query{}, errors.New("`from` and `to` must be Unix milliseconds, with `from` the earlier")
	}
	return history.Query{From: from, To: to}, nil
}

// queriesOf reads a range and pairs of `device` and `point`, and returns a query for each device.
func queriesOf(params url.Values) ([]history.Query, error) {
	within, err := rangeOf(params)
	if err != nil {
		return nil, err
	}
	devices := params["device"]
	points := params["point"]
	if len(points) == 0 || len(points) > history.MaxTrendPoints || len(devices) != len(points) || slices.Contains(devices, "") {
		return nil, fmt.Errorf("give 1 to %d pairs of `device` and `point`", history.MaxTrendPoints)
	}
	var queries []history.Query
	for i, device := range devices {
		at := slices.IndexFunc(queries, func(q history.Query) bool { return q.Device == device })
		if at < 0 {
			at = len(queries)
			queries = append(queries, history.Query{Device: device, From: within.From, To: within.To})
		}
		queries[at].Points = append(queries[at].Points, points[i])
	}
	return queries, nil
}

type deviceTrend struct {
	Device string `json:"device"`
	history.Trend
}

func serveTrend(w http.ResponseWriter, r *http.Request, reader history.Reader) error {
	queries, err := queriesOf(r.URL.Query())
	if err != nil {
		return err
	}
	samples, err := strconv.Atoi(r.URL.Query().Get("samples"))
	if err != nil {
		return errors.New("`samples` must be a whole number")
	}
	var trends []deviceTrend
	for _, q := range queries {
		trend, err := reader.Trend(r.Context(), q, samples)
		if err != nil {
			return err
		}
		trends = append(trends, deviceTrend{q.Device, trend})
	}
	web.ServeJSON(w, r, map[string][]deviceTrend{"devices": trends})
	return nil
}

// serveCSV sends every reading of a trend, one device after another.
func serveCSV(w http.ResponseWriter, r *http.Request, reader history.Reader) error {
	queries, err := queriesOf(r.URL.Query())
	if err != nil {
		return err
	}
	name := time.UnixMilli(queries[0].From).UTC().Format("trend-20060102-150405Z.csv")
	w.Header().Set("Content-Disposition", "attachment; filename="+name)
	err = web.Serve(download{w}, r, "text/csv; charset=utf-8", func(out *bufio.Writer) error {
		write := printout.ReadingCSV.Writer(out)
		for _, q := range queries {
			damaged, err := reader.Readings(r.Context(), q, write)
			if err == nil && damaged > 0 {
				err = write(damageNotice(q))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		// This breaks the connection, so that the browser does not take a part of the file for the whole.
		panic(http.ErrAbortHandler)
	}
	return nil
}

// damageNotice is a row with no point, which says in the file itself that readings are missing.
func damageNotice(q history.Query) *message.Message {
	return &message.Message{
		Schema: message.NewSchema(message.Telemetry, ""),
		Device: q.Device,
		Values: []message.Value{message.BadValue("part of the history is damaged, so readings may be missing")},
		Stamp:  clock.Stamp{Unix: q.To},
	}
}

// download is an answer that may take any time, as long as it moves.
type download struct{ http.ResponseWriter }

func (d download) Write(data []byte) (int, error) {
	_ = http.NewResponseController(d.ResponseWriter).SetWriteDeadline(time.Now().Add(web.WriteTimeout))
	return d.ResponseWriter.Write(data)
}

type eventLog struct {
	Events  []event `json:"events"`
	More    bool    `json:"more"`
	Damaged int     `json:"damaged,omitempty"`
}

type event struct {
	Time     int64             `json:"ts"`
	Unsynced bool              `json:"ts_unsynced,omitempty"`
	Type     string            `json:"type"`
	Device   string            `json:"device"`
	Values   map[string]string `json:"values"`
}

func serveLog(w http.ResponseWriter, r *http.Request, reader history.Reader) error {
	q, err := rangeOf(r.URL.Query())
	if err != nil {
		return err
	}
	q.Types = r.URL.Query()["type"]
	log, err := reader.Log(r.Context(), q, logPage)
	if err != nil {
		return err
	}
	answer := eventLog{Events: []event{}, More: log.More, Damaged: log.Damaged}
	for _, m := range log.Events {
		answer.Events = append(answer.Events, eventOf(m))
	}
	web.ServeJSON(w, r, answer)
	return nil
}

func eventOf(m *message.Message) event {
	e := event{Time: m.Stamp.Unix, Unsynced: m.Stamp.Unsynced, Type: m.Schema.Type, Device: m.Device, Values: map[string]string{}}
	for i, name := range m.Schema.Names {
		if name == "details" {
			e.Values[name] = status.Details(m.Values[i])
		} else {
			e.Values[name] = goodText(m.Values[i])
		}
	}
	return e
}
