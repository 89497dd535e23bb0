package httpdevice

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"tidegate/drivers/payload"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
	"tidegate/internal/secret"
)

const byteOrderMark = "\uFEFF"

// hidden is a body as it may be shown. It is hidden before it is cut, since a part of a secret would not be found.
func hidden(body []byte) string { return secret.Hide(string(body)) }

func startsAsJSON(body []byte) bool {
	body = bytes.TrimLeft(body, " \t\r\n"+byteOrderMark)
	return bytes.HasPrefix(body, []byte("{")) || bytes.HasPrefix(body, []byte("["))
}

// checkWhole refuses an answer that may have been cut short, as from 21.5 to 21.
func (s *spec) checkWhole(answer *link.Answer) error {
	switch {
	case answer.Code == http.StatusPartialContent:
		return errors.New("the device sent only a part of its answer")
	case s.End.Regexp() != nil && !s.End.Matches(answer.Body):
		return errors.New("the answer does not match `end`, so it may have been cut short")
	case s.End.Regexp() != nil || !answer.EndedByClose:
		return nil
	case startsAsJSON(answer.Body):
		_, err := payload.ParseJSON(bytes.TrimPrefix(answer.Body, []byte(byteOrderMark)))
		return err
	}
	return hint.New("the answer has no length, so it cannot be told from one that was cut short",
		"set `end` to a pattern that only a whole answer matches, such as '\\n$'")
}

// decode makes a reading of an answer or a push. Points that it does not mention are Absent.
func (d *device) decode(body []byte) (*message.Message, error) {
	src := &payload.Source{Raw: body, Body: bytes.TrimPrefix(body, []byte(byteOrderMark))}
	if len(body) == 0 {
		return nil, errors.New("the device sent nothing")
	}
	if !d.HTML && !startsAsJSON(body) && strings.HasPrefix(http.DetectContentType(src.Body), "text/html") {
		return nil, hint.New("the device sent a web page, which may be an error or a login form",
			"check `url` and the login; if the values are on that page, set `html: true`")
	}
	if d.schema == nil {
		return d.decodeFree(src)
	}
	values := d.picker.Pick(src)
	if values == nil {
		var err error
		values, err = d.readEach(src)
		if err != nil {
			return nil, err
		}
	}
	return d.feed.Message(d.schema, values), nil
}

// readEach fails unless at least one point is there and can be understood.
func (s *spec) readEach(src *payload.Source) ([]message.Value, error) {
	values := make([]message.Value, len(s.readers))
	var failure error
	understood := false
	for slot, reader := range s.readers {
		v, err := reader.Read(src, len(s.readers) == 1)
		if err != nil {
			failure = cmp.Or(failure, err)
			v = message.BadValue(err.Error())
		} else if v.Kind() != message.Absent {
			understood = true
		}
		values[slot] = v
	}
	if understood {
		return values, nil
	}
	return nil, cmp.Or(failure, fmt.Errorf("none of the points is in %.60q", hidden(src.Body)))
}

// decodeFree names each value of a JSON object by its key.
func (d *device) decodeFree(src *payload.Source) (*message.Message, error) {
	if row, ok := src.FlatRow(""); ok {
		return d.freeReading(row), nil
	}
	document, err := src.JSON()
	if object, _ := document.(map[string]any); len(object) == 0 {
		return nil, hint.With(cmp.Or(err, errors.New("the device sent no JSON object with values")),
			"list the device's `points`, and say where each is")
	}
	var row payload.Row
	err = row.Flatten("", document)
	if len(row.Names) == 0 {
		return nil, cmp.Or(err, errors.New("the device sent no values"))
	}
	if err != nil {
		d.feed.Reject(err)
	}
	return d.freeReading(row), nil
}

func (d *device) freeReading(row payload.Row) *message.Message {
	return d.feed.Message(message.NewSchema(message.Telemetry, row.Names...), row.Values)
}
