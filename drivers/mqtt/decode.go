package mqtt

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// maxRecords is the most records in one message.
const maxRecords = 10000

// records returns the parts of a message that are each one reading.
func (s *spec) records(body []byte) ([]*payload.Source, error) {
	whole := &payload.Source{Raw: body, Body: body}
	startsAsList := bytes.HasPrefix(bytes.TrimLeft(body, " \t\r\n"), []byte("["))
	if s.Root == nil && !startsAsList || s.DeviceMatch.Regexp() != nil {
		return []*payload.Source{whole}, nil
	}
	document, err := whole.JSON()
	root, found := s.Root.In(document)
	list, isList := root.([]any)
	switch {
	case s.Root != nil && (err != nil || !found):
		return nil, cmp.Or(err, errors.New("it has nothing at `root`"))
	case s.Root == nil && (s.indexesRoot() || len(list) == 0 || slices.ContainsFunc(list, notObject)):
		return []*payload.Source{whole}, nil
	case !isList:
		list = []any{root}
	case len(list) > maxRecords:
		return nil, fmt.Errorf("it holds over %d records", maxRecords)
	}
	records := make([]*payload.Source, len(list))
	for i, record := range list {
		records[i] = &payload.Source{Raw: body, Body: body}
		records[i].SetJSON(record)
	}
	return records, nil
}

// indexesRoot reports whether a point picks an item of a list, which is then one record and not many.
func (s *spec) indexesRoot() bool {
	return slices.ContainsFunc(s.readers, func(r payload.Reader) bool {
		return len(r.Selector.JSON) > 0 && strings.Trim(r.Selector.JSON[0], "0123456789") == ""
	})
}

func notObject(document any) bool {
	_, ok := document.(map[string]any)
	return !ok
}

// declaredValues is nil if the record mentions none of the points, as is usual where a topic carries several kinds.
func (s *spec) declaredValues(src *payload.Source, sub *subscription) ([]message.Value, error) {
	slots := sub.slots
	picked := sub.picker.Pick(src)
	if picked != nil && len(picked) == len(s.readers) {
		return picked, nil
	}
	values := make([]message.Value, len(s.readers))
	if picked != nil {
		for i, slot := range slots {
			values[slot] = picked[i]
		}
		return values, nil
	}
	var failure error
	understood := false
	mentioned := false
	for _, slot := range slots {
		var err error
		values[slot], err = s.readers[slot].Read(src, len(slots) == 1)
		failure = cmp.Or(failure, err)
		_, unreadable := errors.AsType[payload.UnreadableError](err)
		mentioned = mentioned || unreadable
		understood = understood || err == nil && values[slot].Kind() != message.Absent
	}
	switch {
	case understood:
		return values, nil
	case mentioned:
		return values, failure // so that "unavailable" ends the value before it
	}
	return nil, failure
}

// freeValues names each value by its key. What is not an object is named after its topic.
// With an error, the row holds the values that could be used.
func (s *spec) freeValues(src *payload.Source, topicName, point string) (row payload.Row, _ error) {
	if flat, ok := src.FlatRow(point); ok {
		return s.withoutIDAndTime(flat), nil
	}
	document, _ := src.JSON()
	if notObject(document) {
		name := cmp.Or(point, topicName[strings.LastIndexByte(topicName, '/')+1:])
		if s.Topic[len(s.Topic)-1] == deviceLevel && point == "" || name == "" {
			name = "value"
		} else if !conf.ValidName(name) {
			return row, fmt.Errorf("%.40q cannot name a point", name)
		}
		if err := src.Damaged(); err != nil {
			return row, err
		}
		row.Add(strings.Clone(name), src.Plain())
		return row, nil
	}
	err := row.Flatten(point, document)
	return s.withoutIDAndTime(row), err
}

func (s *spec) withoutIDAndTime(row payload.Row) payload.Row {
	row.Delete(strings.Join(s.Device, "."))
	row.Delete(strings.Join(s.Time, "."))
	return row
}
