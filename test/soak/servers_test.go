//go:build soak

package soak

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/sim/tbsim"
	"tidegate/test/lab"
)

// servers are the far ends of the uplinks.
type servers struct {
	cloud    *lab.Cloud
	cutCloud fault
	tb       *tbsim.Server
	hub      *lab.Hub
	web      received
	customer received
	scada    func() []lab.SparkplugMessage
}

// received collects records.
type received struct {
	mu      sync.Mutex
	records []lab.Record
}

func (r *received) add(records ...lab.Record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.records = append(r.records, records...)
}

func (r *received) all() []lab.Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clip(r.records)
}

func (p *parts) addServers() *servers {
	s := &servers{}
	broker := lab.NewMosquitto(p.t).Start()
	s.cloud = lab.NewCloud(p.t, broker.Address)
	s.cutCloud = p.link("$TO_CLOUD", broker.Address)
	s.scada = lab.SparkplugHost(p.t, broker)
	p.link("$TO_SCADA", broker.Address)

	s.tb = tbsim.New(tbsim.Options{Login: tbsim.Login{Username: "soak"}})
	listener := lab.Listen(p.t)
	go s.tb.Serve(listener)
	p.link("$TO_TB", listener.Addr().String())

	ca := lab.NewAuthority(p.t)
	s.hub = lab.NewHub(p.t, ca, "").Start()
	p.set("$CA", ca.File)
	p.set("$TOKEN", s.hub.CLI("token", "issue", "lab"))
	p.link("$TO_HUB", s.hub.Address)

	p.addWebService(&s.web)
	p.addCustomer(&s.customer)
	return s
}

// addWebService starts a server that takes records, and at times says that it is too busy.
func (p *parts) addWebService(into *received) {
	var busy atomic.Bool
	p.faults = append(p.faults, busy.Store)
	p.link("$TO_WEB", p.serve(func(w http.ResponseWriter, r *http.Request) {
		records, err := readRecords(r)
		if err != nil || busy.Load() { // a cut link breaks off a body
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		into.add(records...)
	}))
}

func readRecords(r *http.Request) (records []lab.Record, err error) {
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		body, err = gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
	}
	err = json.NewDecoder(body).Decode(&records)
	return records, err
}

// addCustomer starts a broker, and reads the shape that is published there.
func (p *parts) addCustomer(into *received) {
	broker := lab.NewMosquitto(p.t).Start()
	p.link("$TO_CUSTOMER", broker.Address)
	lab.Subscribe(p.t, broker.Address, "acme/#", func(m mqttconn.Incoming) {
		var batch []struct {
			ID   string
			At   int64
			Data map[string]message.Value
		}
		if err := json.Unmarshal(m.Payload, &batch); err != nil {
			p.t.Errorf("%s: %v in %.200s", m.Topic, err, m.Payload)
		}
		for _, reading := range batch {
			if m.Topic != "acme/"+reading.ID {
				p.t.Errorf("a reading of %s came on %s", reading.ID, m.Topic)
			}
			into.add(lab.Record{Device: reading.ID, TS: reading.At, Values: reading.Data})
		}
	})
}

// scadaValues resolves aliases as a host does, and returns the numbers that came as data.
func (s *servers) scadaValues() valueSet {
	values := valueSet{}
	names := map[uint64]string{}
	for _, m := range s.scada() {
		for _, metric := range m.Metrics {
			number, isNumber := metric.Value.(float64)
			switch {
			case strings.Contains(m.Topic, "/DBIRTH/"):
				names[metric.Alias] = metric.Name
			case strings.Contains(m.Topic, "/DDATA/") && isNumber:
				values.add(value{path.Base(m.Topic), names[metric.Alias], cmp.Or(metric.Timestamp, m.Timestamp), number})
			}
		}
	}
	return values
}
