package mqtt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/hint"
	"tidegate/internal/message"
	"tidegate/internal/mqttconn"
	"tidegate/internal/secret"
)

// delivery is a message that has matched a subscription.
type delivery struct {
	mqttconn.Incoming
	receipt      *receipt
	subscription *subscription
	id, point    string
}

var (
	errRetained = hint.New("a retained message was passed over, since its age is unknown",
		"`retained: true` takes it")
	cleared = message.BadValue("no value: its topic was cleared")
)

// take makes readings of a message, under the device's lock.
func (d *device) take(in delivery) {
	switch {
	case d.isGateways(in):
	case in.subscription.presence == ofOnline, in.subscription.presence == ofOffline:
		d.reject(in, d.takeAnnouncement(in))
	case in.TooLarge:
		d.reject(in, fmt.Errorf("it is over the limit of %d KiB", mqttconn.MaxPayload>>10))
	case len(in.Payload) == 0:
		d.takeEmpty(in)
	case in.subscription.presence == ofAvailability:
		d.reject(in, d.takePresence(in))
	case in.Retained && !d.Retained:
		d.passedOver = errRetained
	default:
		records, err := d.records(in.Payload)
		d.reject(in, err)
		for _, record := range records {
			d.reject(in, d.takeRecord(in, record))
		}
	}
}

// reject counts err, unless it is nil.
func (d *device) reject(in delivery, err error) {
	if err != nil {
		d.passedOver = fmt.Errorf("a message on %.100q: %w", secret.Hide(in.Topic), err)
		d.feed.Reject(d.passedOver)
	}
}

// isGateways reports whether a wildcard has caught a topic that is for writes or for gateways, whoever published on it.
func (d *device) isGateways(in delivery) bool {
	for _, c := range d.commands {
		if mqttconn.Matches(c.filter, in.Topic) {
			return in.subscription.filter != c.filter
		}
	}
	return wild(in.subscription.topic[0]) && strings.HasPrefix(in.Topic, "tidegate/")
}

func (d *device) takePresence(in delivery) error {
	m, err := d.member(in.id)
	if err != nil {
		return err
	}
	if bytes.EqualFold(bytes.TrimSpace(in.Payload), []byte(cmp.Or(d.Availability.Offline, "offline"))) {
		d.lose(m, errors.New("its availability topic says that it has gone"))
	} else {
		m.feed.Heard()
	}
	return nil
}

// takeAnnouncement passes over a retained message, since the other topic may have had a later one.
func (d *device) takeAnnouncement(in delivery) error {
	if in.Retained {
		return nil
	}
	if in.subscription.presence == ofOffline {
		if m := d.members[in.id]; m != nil {
			d.lose(m, errors.New("it has said on its `offline_topic` that it has gone"))
		}
		return nil
	}
	m, err := d.member(in.id)
	if err == nil {
		m.feed.Heard()
	}
	return err
}

// takeEmpty ends the values that came on the topic: an empty payload is how MQTT says that something has gone.
// It is no sign of life, so it neither makes a device nor brings one back.
func (d *device) takeEmpty(in delivery) {
	from := d.members[in.id]
	last := d.shapes.get(in.Topic)
	if d.namedByRecords() && in.subscription.presence == ofValues {
		d.reject(in, errors.New("it is empty, and so has nothing at `device`"))
		return
	}
	if from == nil || from.feed.Status().State != drivers.Online {
		return
	}
	var m *message.Message
	switch {
	case in.subscription.presence == ofAvailability:
		d.lose(from, errors.New("its availability topic was cleared"))
		return
	case d.schema != nil:
		m = from.feed.Message(d.schema, make([]message.Value, len(d.schema.Names)))
		for _, slot := range in.subscription.slots {
			m.Values[slot] = cleared
		}
	case last != nil:
		m = from.feed.Message(last, slices.Repeat([]message.Value{cleared}, len(last.Names)))
	default:
		return
	}
	d.report(in, from, m)
}

// takeRecord may return an error about a part of the record, and report the rest.
func (d *device) takeRecord(in delivery, src *payload.Source) error {
	schema, values, partErr := d.values(in, src)
	if len(values) == 0 {
		d.passedOver = fmt.Errorf("a message on %.100q held none of the points", secret.Hide(in.Topic))
		return partErr
	}
	if d.namedByRecords() {
		var err error
		in.id, err = d.idIn(src)
		if err != nil {
			return err
		}
	}
	from, err := d.member(in.id)
	if err != nil {
		return err
	}
	m := from.feed.Message(schema, values)
	if d.Time != nil {
		document, _ := src.JSON()
		m.Received = m.Stamp.Mono
		m.Stamp, err = d.date(d.Time.Value(document), m.Stamp)
	}
	d.report(in, from, m)
	return cmp.Or(partErr, err)
}

// idIn returns the id of the device that a record is about.
func (s *spec) idIn(src *payload.Source) (string, error) {
	if re := s.DeviceMatch.Regexp(); re != nil {
		found := re.FindSubmatch(src.Body)
		if found == nil {
			return "", errors.New("it does not fit `device_match`")
		}
		return string(found[1]), nil
	}
	document, _ := src.JSON()
	id := s.Device.Value(document)
	if id.Kind() != message.Text && !id.IsNumber() {
		return "", errors.New("it has no text or number at `device`")
	}
	return id.String(), nil
}

func (d *device) values(in delivery, src *payload.Source) (*message.Schema, []message.Value, error) {
	if d.schema != nil {
		values, err := d.declaredValues(src, in.subscription)
		return d.schema, values, err
	}
	row, err := d.freeValues(src, in.Topic, in.point)
	return message.NewSchema(message.Telemetry, row.Names...), row.Values, err
}

func (d *device) report(in delivery, from *member, m *message.Message) {
	if d.schema == nil {
		d.shapes.put(in.Topic, m.Schema)
	}
	m.Receipt = in.receipt.hold()
	from.feed.Report(m, d.attributes)
	d.lastHeard = from
	if d.arrival != nil {
		close(d.arrival)
		d.arrival = nil
	}
}
