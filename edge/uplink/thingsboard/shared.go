package thingsboard

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"tidegate/edge/command"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
)

const (
	// sharedType is the type of the messages that bring shared attributes to the rules.
	sharedType = "shared_attributes"
	// maxSharedKeys bounds the attributes of a device that are remembered for the rules alone.
	maxSharedKeys = 64
	// fetchKeys is the most keys in one request.
	fetchKeys = 100
)

// deleted stands for an attribute that has been removed.
var deleted = message.BadValue("deleted")

// sharedValues remembers which shared attributes each device has, and the value
// that each last set a point to, so that fetching it again repeats no write.
type sharedValues struct {
	file document

	mu      sync.Mutex
	written map[string]map[string]message.Value // by device and key; Absent if it has set no point
	dirty   bool
}

func loadShared(file document) *sharedValues {
	s := &sharedValues{file: file}
	file.load(&s.written)
	if s.written == nil {
		s.written = map[string]map[string]message.Value{}
	}
	return s
}

func (s *sharedValues) keys(device string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.written[device]))
}

// note records a key with the value that it writes, if any, and reports whether that is news.
func (s *sharedValues) note(device, key string, v message.Value) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, known := s.written[device][key]
	switch {
	case v == deleted:
		delete(s.written[device], key)
		s.dirty = s.dirty || known
		return known
	case known && old.Equal(v), !known && !v.Good() && len(s.written[device]) >= maxSharedKeys:
		return false
	case s.written[device] == nil:
		s.written[device] = map[string]message.Value{}
	}
	s.written[device][key] = v
	s.dirty = true
	return true
}

// undo forgets a write that did not reach the device, unless a later one has taken its place.
func (s *sharedValues) undo(device, key string, v message.Value) {
	s.mu.Lock()
	if s.written[device][key] == v {
		s.written[device][key] = message.Value{}
		s.dirty = true
	}
	s.mu.Unlock()
	s.save()
}

func (s *sharedValues) save() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dirty {
		s.file.save(s.written)
		s.dirty = false
	}
}

// fetch is a request for attributes that awaits its answer.
type fetch struct {
	device    string
	keys      []string
	overtaken map[string]bool // keys that have been updated since
}

// noKey is asked for where a request is wanted for its own sake.
const noKey = "tidegate"

// fetch asks for a device's shared attributes, since changes made while it was away are not replayed.
func (c *conn) fetch(device, name string) {
	for _, request := range c.attributeRequests(device, name) {
		c.ask(device, request.Topic, request.Payload)
	}
}

// attributeRequests returns at least one request, and expects its answer. Each names
// its keys: asking for all brings client attributes too.
func (c *conn) attributeRequests(device, name string) (requests []mqttconn.Publication) {
	keys := slices.Concat(c.Shared, c.shared.keys(device), slices.Collect(maps.Keys(c.description(device).Shared)))
	if len(keys) == 0 {
		keys = []string{noKey}
	}
	slices.Sort(keys)
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.fetches, func(_ int32, f fetch) bool { return f.device == device })
	for keys := range slices.Chunk(slices.Compact(keys), fetchKeys) {
		c.fetchID++
		c.fetches[c.fetchID] = fetch{device, keys, map[string]bool{}}
		topic := topicAttributesRequest
		request := object{"id": c.fetchID, "device": name, "client": false, "keys": keys}
		if device == "" {
			topic = topicOwnAttributesRequest + strconv.Itoa(int(c.fetchID))
			request = object{"sharedKeys": strings.Join(keys, ",")}
		}
		payload, _ := json.Marshal(request)
		requests = append(requests, mqttconn.Publication{Topic: topic, Payload: payload})
	}
	return requests
}

// fetched takes an answer. That for the gateway has its id in the topic.
func (c *conn) fetched(id string, payload []byte) error {
	var answer struct {
		ID             int32
		Value          message.Value
		Values, Shared map[string]message.Value
	}
	if err := json.Unmarshal(payload, &answer); err != nil {
		return err
	}
	if n, err := strconv.ParseInt(id, 10, 32); err == nil {
		answer.ID = int32(n)
		answer.Values = answer.Shared
	}
	c.mu.Lock()
	f, asked := c.fetches[answer.ID]
	delete(c.fetches, answer.ID)
	c.mu.Unlock()
	if !asked {
		return nil
	}
	if len(f.keys) == 1 && answer.Value.Good() {
		answer.Values = map[string]message.Value{f.keys[0]: answer.Value}
	}
	values := map[string]message.Value{}
	known := c.shared.keys(f.device)
	for _, key := range f.keys {
		switch v := answer.Values[key]; {
		case f.overtaken[key]:
		case v.Good():
			values[key] = v
		case slices.Contains(known, key):
			values[key] = deleted
		}
	}
	c.apply(f.device, values, false)
	return nil
}

func (c *conn) childUpdate(payload []byte) error {
	var update struct {
		Device string
		Data   json.RawMessage
	}
	if err := json.Unmarshal(payload, &update); err != nil || update.Device == "" {
		return errors.Join(errors.New("expected `device` and `data`"), err)
	}
	return c.update(c.names.local(update.Device), update.Data)
}

// update takes the changes that the server pushes.
func (c *conn) update(device string, data []byte) error {
	var values map[string]message.Value
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	var gone []string
	if v := values["deleted"]; len(values) == 1 && v.Kind() == message.JSON && json.Unmarshal([]byte(v.Text()), &gone) == nil {
		clear(values)
		for _, key := range gone {
			values[key] = deleted
		}
	}
	c.mu.Lock()
	for _, f := range c.fetches {
		if f.device == device {
			for key := range values {
				f.overtaken[key] = true
			}
		}
	}
	c.mu.Unlock()
	c.apply(device, values, true)
	return nil
}

// apply gives values to the rules and to the points that opt in. A pushed value
// is someone's wish and is always written; a fetched one only if it is news.
func (c *conn) apply(device string, values map[string]message.Value, pushed bool) {
	if len(values) == 0 || device != "" && c.mayShareDevices {
		return
	}
	c.inject(device, values)
	points := c.lookUp(device).Shared // a reload may just have taken a point's `shared` away
	var due []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		v := values[key]
		if points[key] == "" && v.Good() {
			v = message.Value{}
		}
		if news := c.shared.note(device, key, v); v.Good() && (news || pushed) {
			due = append(due, key)
		}
	}
	c.shared.save() // first, so that a crash cannot repeat a write
	for _, key := range due {
		request, _ := command.NewRequest("write", command.WriteParams{Device: device, Point: points[key], Value: values[key]})
		request.Indirect = true
		c.env.Submit(request, func(response command.Response) {
			e := response.Error
			if e == nil {
				return
			}
			c.env.Log.Warn("a shared attribute was not written", "device", device, "attribute", key, "reason", e)
			if e.Code == command.DeviceError || e.Code == command.Expired || e.Code == command.Busy {
				c.shared.undo(device, key, values[key])
			}
		})
	}
}

// inject gives attributes to the rules. They are routed to no uplink, since they came from one.
func (c *conn) inject(device string, values map[string]message.Value) {
	var fields []message.Field
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fields = append(fields, message.Field{Name: key, Value: values[key]})
	}
	if len(fields) > 0 {
		m := message.NewEvent(sharedType, device, message.Normal, fields...)
		m.Uplinks = []string{}
		c.env.Inject(m)
	}
}
