package hub

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"tidegate/internal/message"
)

// Records decodes the batch. Values keep their order and every digit, and the bad ones come last.
// It fails for what no hub has written, which another client of NATS can put in the stream.
func (b Batch) Records() ([]*message.Message, error) {
	d := recordDecoder{json: jsontext.NewDecoder(
		bytes.NewBuffer(b.Data), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true),
	)}
	records, err := d.array()
	if err != nil {
		return nil, fmt.Errorf("message %d of %.60q is not an array of records: %w", b.Sequence, b.Gateway, err)
	}
	return records, nil
}

type recordDecoder struct {
	json   *jsontext.Decoder
	names  []string        // of the record in hand
	values []message.Value // likewise
}

func (d *recordDecoder) array() (records []*message.Message, _ error) {
	if _, err := d.token('['); err != nil {
		return nil, err
	}
	for d.json.PeekKind() != ']' {
		m, err := d.record()
		if err != nil {
			return nil, err
		}
		records = append(records, m)
	}
	if _, err := d.token(']'); err != nil {
		return nil, err
	}
	if _, err := d.json.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more after the array")
	}
	return records, nil
}

func (d *recordDecoder) record() (*message.Message, error) {
	m := &message.Message{}
	recordType := message.Telemetry
	dated := false
	d.names = d.names[:0]
	d.values = make([]message.Value, 0, len(d.values))
	err := d.object(func(key string) (err error) {
		switch key {
		case "type":
			recordType, err = d.token('"')
		case "device":
			m.Device, err = d.token('"')
		case "ts":
			dated = true
			m.Stamp.Unix, err = d.integer('0', 10)
		case "ts_unsynced":
			m.Stamp.Unsynced = d.json.PeekKind() == 't'
			err = d.json.SkipValue()
		case "epoch":
			var epoch int64
			epoch, err = d.integer('"', 16)
			m.Epoch = message.Epoch(epoch)
		case "seq":
			var seq int64
			seq, err = d.integer('0', 10)
			m.Seq = uint64(max(seq, 0))
		case "values":
			err = d.object(d.goodValue)
		case "errors":
			err = d.object(d.badValue)
		default:
			err = d.json.SkipValue()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if !dated {
		return nil, errors.New("a record has no `ts`")
	}
	m.Schema = message.NewSchema(recordType, d.names...)
	m.Values = d.values
	return m, nil
}

// object calls member for each key of an object, to read its value.
func (d *recordDecoder) object(member func(key string) error) error {
	if _, err := d.token('{'); err != nil {
		return err
	}
	for d.json.PeekKind() != '}' {
		key, err := d.token('"')
		if err != nil {
			return err
		}
		if err := member(key); err != nil {
			return err
		}
	}
	_, err := d.token('}')
	return err
}

// token returns the text of the next token, which must be of the given kind.
func (d *recordDecoder) token(kind jsontext.Kind) (string, error) {
	token, err := d.json.ReadToken()
	if err != nil {
		return "", err
	}
	if token.Kind() != kind {
		return "", fmt.Errorf("found %v in place of %v", token.Kind(), kind)
	}
	return token.String(), nil
}

func (d *recordDecoder) integer(kind jsontext.Kind, base int) (int64, error) {
	text, err := d.token(kind)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(text, base, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number of 64 bits", text)
	}
	return n, nil
}

func (d *recordDecoder) goodValue(name string) error {
	raw, err := d.json.ReadValue()
	if err != nil {
		return err
	}
	var v message.Value
	if raw.Kind() == '0' {
		v = exactNumber(string(raw))
	} else {
		err = v.UnmarshalJSON(raw)
	}
	d.names = append(d.names, name)
	d.values = append(d.values, v)
	return err
}

// exactNumber keeps as JSON a number that no kind of value holds with all of its digits.
func exactNumber(text string) message.Value {
	v, err := message.ParseNumber(text)
	if err != nil || v.Kind() == message.Float64 && v.String() != text {
		v, _ = message.Compose(message.JSON, 0, 0, text)
	}
	return v
}

func (d *recordDecoder) badValue(name string) error {
	reason, err := d.token('"')
	d.names = append(d.names, name)
	d.values = append(d.values, message.BadValue(reason))
	return err
}
