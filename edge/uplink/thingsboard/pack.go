package thingsboard

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strconv"

	"tidegate/internal/clock"
	"tidegate/internal/message"
)

const (
	alarmType = "alarm"
	// entryOverhead covers what surrounds a run of fields: the timestamp and the brackets.
	entryOverhead = 56
	// maxRemembered bounds the tables that free-form sources could grow.
	maxRemembered = 1 << 15
)

// address is where data goes: a device or, if that is empty, the gateway itself.
type address struct {
	device     string
	attributes bool
}

func (a address) topic() string {
	switch {
	case a.device == "" && a.attributes:
		return topicOwnAttributes
	case a.device == "":
		return topicOwnTelemetry
	case a.attributes:
		return topicAttributes
	default:
		return topicTelemetry
	}
}

// parcel is one publication, less the device's name around it. Servers up to
// 4.2.0 acknowledge once for each device, so it never holds two.
type parcel struct {
	address
	body   []byte // entries or fields, each followed by a comma
	points int
}

// appendPayload completes the parcel, for a device that the server knows as name.
func (p *parcel) appendPayload(b []byte, name string) []byte {
	brackets := "[]"
	if p.attributes {
		brackets = "{}"
	}
	if p.device != "" {
		b = append(message.AppendString(append(b, '{'), name), ':')
	}
	b = append(append(append(b, brackets[0]), p.body[:len(p.body)-1]...), brackets[1])
	if p.device != "" {
		b = append(b, '}')
	}
	return b
}

// bounds limit a packing.
type bounds struct {
	bytes                       int // in all
	packet                      int // what the server takes in a parcel's body
	devicePoints, gatewayPoints int // in one parcel
}

func (b bounds) points(device string) int {
	if device == "" {
		return b.gatewayPoints
	}
	return b.devicePoints
}

// packer sorts a run of messages into parcels. One goroutine uses it at a time.
type packer struct {
	bounds
	parcels  []parcel
	presence map[string]bool // the devices that last went on- or offline in the run

	filling    map[address]int // index in parcels
	attributes map[string]map[string]message.Value
	fields     fields
	size       int
	points     int

	newest map[[2]string]clock.Stamp // of each device's attributes
	times  timeline
}

func newPacker() *packer {
	return &packer{
		presence:   map[string]bool{},
		filling:    map[address]int{},
		attributes: map[string]map[string]message.Value{},
		newest:     map[[2]string]clock.Stamp{},
	}
}

// pack takes a run from the start of batch. An error says that the first message can never be sent.
func (p *packer) pack(batch []*message.Message, b bounds) (count int, err error) {
	p.bounds = b
	p.parcels = p.parcels[:0]
	p.size = 0
	p.points = 0
	clear(p.filling)
	clear(p.presence)
	for _, m := range batch {
		to := p.encode(m)
		if p.fields.longest+entryOverhead > b.packet {
			if count > 0 {
				break
			}
			return 1, fmt.Errorf("a value of %d bytes is over the server's limit of %d", p.fields.longest, b.packet-entryOverhead)
		}
		p.size += len(p.fields.text) + entryOverhead
		p.points += len(p.fields.ends)
		// Stopping at a bucket's worth keeps a wait for tokens short, so that alarms get their turn.
		if count > 0 && (p.size > b.bytes || p.points > b.devicePoints) {
			break
		}
		count++
		switch m.Schema.Type {
		case message.Attributes:
			p.merge(m)
		case message.Telemetry:
			p.place(to, p.times.of(m, series{device: m.Device}))
		default:
			if t := m.Schema.Type; m.Device != "" && (t == message.Online || t == message.Offline) {
				p.presence[m.Device] = t == message.Online
			}
			device, key := eventPlace(m)
			p.place(to, p.times.of(m, series{device: device, key: key}))
		}
	}
	p.placeAttributes()
	return count, nil
}

// devices lists those that the run has data for, or that came online in it.
func (p *packer) devices() (devices []string) {
	for _, parcel := range p.parcels {
		if parcel.device != "" {
			devices = append(devices, parcel.device)
		}
	}
	for device, online := range p.presence {
		if online {
			devices = append(devices, device)
		}
	}
	return devices
}

// childOf is the device that m is sent as, or empty for the gateway.
func childOf(m *message.Message) string {
	if m.Schema.Type == message.Telemetry || m.Schema.Type == message.Attributes {
		return m.Device
	}
	device, _ := eventPlace(m)
	return device
}

// encode fills p.fields from m. An event is one JSON value that holds its whole record.
func (p *packer) encode(m *message.Message) address {
	f := &p.fields
	f.reset()
	switch m.Schema.Type {
	case message.Attributes:
		f.addValues(m)
		return address{m.Device, true}
	case message.Telemetry:
		f.addValues(m)
		if m.Stamp.Unsynced && len(f.ends) > 0 {
			f.add("ts_unsynced", message.BoolValue(true))
		}
		return address{device: m.Device}
	}
	device, key := eventPlace(m)
	f.key(key)
	f.text = m.AppendJSON(f.text)
	f.end()
	return address{device: device}
}

// eventPlace puts an alarm on its device. Other events go to the gateway, since
// they would make a silent device look active, or create one from a mistyped name.
func eventPlace(m *message.Message) (device, key string) {
	if m.Schema.Type == alarmType {
		return m.Device, "alarm_" + m.Get("alarm").Text()
	}
	return "", "event_" + m.Schema.Type
}

// merge keeps the newest value of each attribute. The server dates attributes
// by their arrival, so an older one must never follow a newer.
func (p *packer) merge(m *message.Message) {
	if len(p.newest) >= maxRemembered {
		clear(p.newest)
	}
	for i, v := range m.Values {
		key := [2]string{m.Device, m.Schema.Names[i]}
		if newest, ok := p.newest[key]; !v.Good() || ok && before(m.Stamp, newest) {
			continue
		}
		if p.attributes[m.Device] == nil {
			p.attributes[m.Device] = map[string]message.Value{}
		}
		p.newest[key] = m.Stamp
		p.attributes[m.Device][key[1]] = v
	}
}

// before reports whether a is known to be earlier than b.
func before(a, b clock.Stamp) bool {
	if a.Boot == b.Boot && a.Boot != 0 {
		return a.Mono < b.Mono
	}
	return !a.Unsynced && !b.Unsynced && a.Unix < b.Unix
}

func (p *packer) placeAttributes() {
	for device, values := range p.attributes {
		p.fields.reset()
		for _, name := range slices.Sorted(maps.Keys(values)) {
			p.fields.add(name, values[name])
		}
		p.place(address{device, true}, 0)
	}
	clear(p.attributes)
}

// place adds p.fields to the address's parcel. It cuts them only if an empty parcel cannot hold them.
func (p *packer) place(to address, ts int64) {
	f := &p.fields
	for from := 0; from < len(f.ends); {
		into := p.parcel(to)
		start := f.start(from)
		left := len(f.ends) - from
		room := min(p.packet, p.bytes) - entryOverhead - len(into.body)
		n := min(sort.SearchInts(f.ends[from:], start+room+1), p.bounds.points(to.device)-into.points)
		if n < left && into.points > 0 {
			delete(p.filling, to)
			continue
		}
		n = max(n, 1)
		run := f.text[start : f.ends[from+n-1]-1]
		if to.attributes {
			into.body = append(append(into.body, run...), ',')
		} else {
			into.body = strconv.AppendInt(append(into.body, `{"ts":`...), ts, 10)
			into.body = append(append(append(into.body, `,"values":{`...), run...), "}},"...)
		}
		into.points += n
		from += n
	}
}

func (p *packer) parcel(to address) *parcel {
	i, ok := p.filling[to]
	if !ok {
		i = len(p.parcels)
		p.parcels = slices.Grow(p.parcels, 1)[:i+1]
		body := p.parcels[i].body[:0]
		if cap(body) > 16<<10 && i > 3 { // a drain's large buffers must not stay behind for every device
			body = nil
		}
		p.parcels[i] = parcel{address: to, body: body}
		p.filling[to] = i
	}
	return &p.parcels[i]
}
