package tbsim

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// outcome is what becomes of a publication.
type outcome int

const (
	accepted outcome = iota
	unanswered
	malformed
	invalid
	unknownTopic
	rateLimited
	overQuota
	notOpened // a rate limit kept the child from being found or created
	evicted
	rejected
)

func (s *session) publish(p *packets.Publish) {
	if p.Topic == s.ignoredTopic {
		s.topics = append(s.topics, "ignored "+p.Topic)
		return
	}
	if p.QoS != 1 {
		s.fault("QoS %d on %s", p.QoS, p.Topic)
	}
	ack := func(reason byte) {
		s.send(&packets.Puback{PacketID: p.PacketID, ReasonCode: reason, Properties: &packets.Properties{}})
	}
	name, result := s.route(p.Topic, p.Payload)
	s.topics = append(s.topics, strings.TrimSpace(p.Topic+" "+name))
	if result == malformed || result == unknownTopic {
		s.fault("a bad publication on %s: %.200s", p.Topic, p.Payload)
	}
	switch {
	case result == accepted:
		ack(0)
	case result == invalid:
		ack(0x99)
	case result == rejected:
		ack(cmp.Or(s.options.RejectWith, 0x99))
		switch s.options.RejectWith {
		case 0x83:
			s.disconnect(0x83)
		case 0x80: // a failure of the server's queue
			s.close()
		}
	case result == unknownTopic:
		ack(0x90)
	case (result == overQuota || result == notOpened) && s.options.Old:
	case (result == overQuota || result == notOpened) && p.Topic == "v1/gateway/attributes/request":
		ack(0x83)
	case result == overQuota:
		ack(0x97)
	case result == notOpened:
		ack(0x80)
	case result == evicted:
		s.disconnect(0x8E)
	case result == malformed:
		ack(0x83)
		s.disconnect(0x83)
	case result == rateLimited && name == "":
		s.disconnect(0x83)
	case result == rateLimited && s.options.Old:
		s.push("v1/gateway/disconnect", object{"device": name, "reason": 150})
		s.close()
	case result == rateLimited:
		ack(0x97)
		s.close()
	}
}

func (s *session) route(topic string, payload []byte) (name string, _ outcome) {
	rest, toChild := strings.CutPrefix(topic, "v1/gateway/")
	switch {
	case strings.HasPrefix(topic, "v2/"):
		return "", s.chunk(topic, payload)
	case !json.Valid(payload):
		s.fault("not JSON: %.200s", payload)
		return "", invalid
	case s.provisioning && topic == "/provision/request":
		s.provision(payload)
		return "", accepted
	case !toChild:
		return "", s.own(strings.TrimPrefix(topic, "v1/devices/me/"), payload)
	case s.options.NotGateway:
		return "", unanswered
	case rest == "telemetry" || rest == "attributes":
		return s.childData(rest, payload)
	default:
		return s.childRequest(rest, payload)
	}
}

func (s *session) own(topic string, payload []byte) outcome {
	if topic == "telemetry" || topic == "attributes" {
		return s.store("", topic, payload)
	}
	var r struct{ Method, SharedKeys string }
	_ = json.Unmarshal(payload, &r)
	kind := topic[:strings.LastIndexByte(topic, '/')+1]
	id := topic[strings.LastIndexByte(topic, '/')+1:]
	n, err := strconv.ParseInt(id, 10, 32)
	switch {
	case err != nil:
		return unknownTopic
	case !s.takeTokens("", "messages", 1):
		return rateLimited
	case kind == "rpc/response/":
		s.answered("", int32(n), payload)
	case kind == "rpc/request/" && r.Method == "getSessionLimits":
		if !s.options.Silent && s.filters["v1/devices/me/rpc/response/+"] {
			s.push("v1/devices/me/rpc/response/"+id, object{
				"maxPayloadSize":      s.options.MaxPayload,
				"maxInflightMessages": 100,
				"rateLimits":          s.options.Gateway.report(),
				"gatewayRateLimits":   s.options.Devices.report(),
			})
		}
	case kind == "attributes/request/":
		s.redeliver()
		answer := object{}
		if values := s.gateway.lookup(strings.Split(r.SharedKeys, ",")); len(values) > 0 {
			answer["shared"] = values
		}
		s.push("v1/devices/me/attributes/response/"+id, answer)
	default:
		return unknownTopic
	}
	return accepted
}

func (l Limits) report() object {
	report := object{}
	for key, limit := range map[string]string{
		"messages":            l.Messages,
		"telemetryMessages":   l.Telemetry,
		"telemetryDataPoints": l.Points,
	} {
		report[key] = limit
		if limit == "" {
			report[key] = nil
		}
	}
	return report
}

func (d *device) lookup(keys []string) object {
	values := object{}
	for _, key := range keys {
		if v, ok := d.shared[key]; ok {
			values[key] = v
		}
	}
	return values
}

func (s *session) answered(name string, id int32, reply []byte) {
	d := s.find(name)
	if i := slices.IndexFunc(d.pending, func(c *Call) bool { return c.id == id }); i >= 0 {
		d.pending[i].reply <- string(reply)
		d.pending = slices.Delete(d.pending, i, i+1)
	}
}

// openChild connects a child if need be. Without a profile it does so implicitly.
func (s *session) openChild(name, profile string) outcome {
	if s.open(name) {
		return accepted
	}
	if name == s.options.Name {
		s.fault("connected a child with the gateway's own name")
		return evicted // a device has one session at a time
	}
	if !s.takeTokens(name, "messages", 1) {
		return notOpened
	}
	if s.devices[name] == nil {
		if most := s.options.MaxDevices; most > 0 && len(s.devices) >= most {
			return overQuota
		}
		if d := s.device(name); profile != "" {
			d.Profile = profile
		} else {
			d.Implicit = true
			s.fault("%q was created without a connect", name)
		}
	}
	d := s.devices[name]
	d.Connects++
	d.Gateway = s.options.Name
	s.heard[name] = time.Now()
	if d.listener == s {
		d.listener = nil
	}
	// The subscription takes a token of its own, and nobody hears if there is none.
	if !s.takeTokens(name, "messages", 1) {
		return accepted
	}
	d.listener = s
	for _, c := range d.pending {
		s.deliver(name, c)
	}
	return accepted
}

func (s *session) childData(kind string, payload []byte) (name string, _ outcome) {
	var devices map[string]json.RawMessage
	// Servers up to 4.2.0 acknowledge several devices several times.
	if json.Unmarshal(payload, &devices) != nil || len(devices) != 1 {
		return "", malformed
	}
	name = slices.Collect(maps.Keys(devices))[0]
	payload = devices[name]
	if kind == "telemetry" && payload[0] != '[' {
		return name, malformed
	}
	if result := s.openChild(name, ""); result != accepted {
		return name, result
	}
	return name, s.store(name, kind, payload)
}

func (s *session) childRequest(kind string, payload []byte) (string, outcome) {
	var r struct {
		Device, Type string
		ID           *int32
		Client       *bool
		Keys         []string
		Data         json.RawMessage
	}
	switch err := json.Unmarshal(payload, &r); {
	case err != nil || r.Device == "":
		return "", malformed
	case kind == "connect":
		return r.Device, s.openChild(r.Device, r.Type)
	case kind == "disconnect":
		if s.open(r.Device) {
			delete(s.heard, r.Device)
			s.takeTokens(r.Device, "messages", 1)
		}
		return r.Device, accepted
	case kind != "rpc" && kind != "attributes/request":
		return "", unknownTopic
	case r.ID == nil, kind == "rpc" && r.Data == nil, kind != "rpc" && (r.Client == nil || *r.Client || len(r.Keys) == 0):
		return r.Device, malformed
	}
	if result := s.openChild(r.Device, ""); result != accepted {
		return r.Device, result
	}
	if !s.takeTokens(r.Device, "messages", 1) {
		return r.Device, rateLimited
	}
	d := s.devices[r.Device]
	s.heard[r.Device] = time.Now()
	if kind == "rpc" {
		s.answered(r.Device, *r.ID, r.Data)
		return r.Device, accepted
	}
	answer := object{"id": *r.ID, "device": r.Device}
	if values := d.lookup(r.Keys); len(values) > 0 && len(r.Keys) == 1 {
		answer["value"] = values[r.Keys[0]]
	} else if len(values) > 0 {
		answer["values"] = values
	}
	s.push("v1/gateway/attributes/response", answer)
	return r.Device, accepted
}

type entry struct {
	TS     int64
	Values map[string]json.RawMessage
}

func (s *session) store(name, kind string, payload []byte) outcome {
	entries := []entry{{}}
	points := 0
	into := any(&entries[0].Values)
	if kind == "telemetry" {
		into = &entries
	}
	if json.Unmarshal(payload, into) != nil {
		return malformed
	}
	for _, e := range entries {
		if _, bad := e.Values[s.options.Reject]; bad {
			return rejected
		}
		points += len(e.Values)
		if len(e.Values) == 0 || kind == "telemetry" && e.TS == 0 {
			s.fault("an entry without values or a time: %.200s", payload)
		}
	}
	if points == 0 {
		s.fault("nothing in %s", payload)
		return unanswered
	}
	if !s.takeTokens(name, "telemetry", 1) || !s.takeTokens(name, "points", points) {
		return rateLimited
	}
	d := s.find(name)
	if name != "" {
		s.heard[name] = time.Now()
	}
	for _, e := range entries {
		for key, raw := range e.Values {
			if kind == "attributes" {
				d.Attributes[key] = Typed(raw)
			} else if d.Series[key] == nil {
				d.Series[key] = map[int64]any{e.TS: Typed(raw)}
			} else {
				d.Series[key][e.TS] = Typed(raw)
			}
		}
	}
	return accepted
}
