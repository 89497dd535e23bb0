package serial

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/drivers/serial/frame"
	"tidegate/internal/message"
)

// parser turns one device's frames into rows. It takes them in order, from one goroutine at a time.
type parser struct {
	*spec
	decode decoder // may be nil
	reject func(error)
}

func (s *spec) newParser(reject func(error), sources drivers.Sources) *parser {
	p := &parser{spec: s, reject: reject}
	if s.newDecoder != nil {
		p.decode = s.newDecoder(decoderOptions{declared: s.schema != nil, reject: reject, sources: sources})
	}
	return p
}

var errNoPoint = errors.New("holds none of the points")

// read adds the values in a frame to row: those of slots, or all if slots is
// nil. A frame of which nothing can be understood is an error.
func (p *parser) read(f frame.Frame, slots []int, row *payload.Row) error {
	src := payload.Source{Raw: f.Raw, Body: f.Body}
	if p.Ignore.Matches(f.Body) {
		return nil
	}
	if p.decode != nil {
		if err := p.decode(f, &src.Named); err != nil {
			return err
		}
	}
	if p.schema == nil {
		return p.readAll(&src, row)
	}
	var failure error
	understood := false
	for slot, r := range p.readers {
		if slots != nil && !slices.Contains(slots, slot) || !bytes.HasPrefix(f.Raw, r.prefix) {
			continue
		}
		v, err := r.Read(&src)
		row.Add(p.schema.Names[slot], v)
		if err != nil {
			failure = cmp.Or(failure, err)
		} else if v.Kind() != message.Absent {
			understood = true
		}
	}
	// In a known protocol, most frames are about something else.
	if understood || failure == nil && p.Format != "" {
		return nil
	}
	return cmp.Or(failure, fmt.Errorf("%.40q %w", f.Body, errNoPoint))
}

func (p *parser) readAll(src *payload.Source, row *payload.Row) error {
	if p.Format != "json" {
		*row = src.Named
		return nil
	}
	document, err := src.JSON()
	if _, isObject := document.(map[string]any); err != nil || !isObject {
		return cmp.Or(err, fmt.Errorf("%.40q is not a JSON object", src.Body))
	}
	err = row.Flatten("", document)
	if err != nil && len(row.Names) > 0 {
		p.reject(err)
		return nil
	}
	return err
}

// message makes a reading of row, which it keeps.
func (s *spec) message(feed *drivers.Feed, row payload.Row) *message.Message {
	if s.schema == nil {
		return feed.Message(message.NewSchema(message.Telemetry, row.Names...), row.Values)
	}
	values := make([]message.Value, len(s.schema.Names))
	for i, name := range row.Names {
		slot, _ := s.schema.Slot(name)
		values[slot] = row.Values[i]
	}
	return feed.Message(s.schema, values)
}

// maxMergedText bounds the bytes of text in a reading whose frames name their own values.
const maxMergedText = 1 << 20

// merge puts the values of from over those of into, which stays bounded.
func (p *parser) merge(into *payload.Row, from payload.Row) {
	held := 0
	for _, v := range into.Values {
		held += len(v.Text())
	}
	leftOut := false
	for i, name := range from.Names {
		v := from.Values[i]
		before := into.Get(name)
		grown := held + len(v.Text()) - len(before.Text())
		hasPlace := len(into.Names) < payload.MaxValues || before.Kind() != message.Absent
		if p.schema != nil || hasPlace && grown <= maxMergedText {
			into.Set(name, v)
			held = grown
		} else {
			leftOut = true
		}
	}
	if leftOut {
		p.reject(fmt.Errorf("a reading would hold over %d values or %d KiB, and the rest were left out",
			payload.MaxValues, maxMergedText>>10))
	}
}
