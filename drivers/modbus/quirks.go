package modbus

import (
	"errors"
	"fmt"
	"slices"

	"tidegate/drivers/modbus/wire"
)

const maxSpareBytes = 8

// Quirks are the ways in which a device's replies depart from the standard.
// None of them lets a late reply pass for the answer to another request.
type Quirks struct {
	RegisterBytes     int    `yaml:"register_bytes" range:"2,4" doc:"Bytes at each address: 2, or 4 as in Enron Modbus."`
	SpareBytes        int    `yaml:"spare_bytes" range:"0,8" doc:"Most bytes that a reply has after its data, inside its length or checksum."`
	SkipStrayBytes    bool   `yaml:"skip_stray_bytes" doc:"Passes over bytes before and after the replies of Modbus TCP."`
	IgnoreLength      bool   `yaml:"ignore_length" doc:"Takes Modbus TCP replies whose header gives a wrong length."`
	IgnoreByteCount   bool   `yaml:"ignore_byte_count" doc:"Takes Modbus TCP replies of the right length whose byte count is wrong."`
	IgnoreTransaction bool   `yaml:"ignore_transaction" doc:"For a device that does not return the transaction id of Modbus TCP."`
	ReplyUnit         *uint8 `yaml:"reply_unit" doc:"Unit id that Modbus TCP replies carry in place of the one that was asked."`
}

var errRegisterBytes = errors.New("`register_bytes` must be 2 or 4")

func (q *Quirks) validate(f framing) error {
	switch {
	case q.RegisterBytes != 0 && q.RegisterBytes != usualRegister && q.RegisterBytes != wideRegister:
		return errRegisterBytes
	case q.SpareBytes < 0 || q.SpareBytes > maxSpareBytes:
		return fmt.Errorf("`spare_bytes` must be from 0 to %d", maxSpareBytes)
	case f != mbap && (q.IgnoreLength || q.IgnoreByteCount || q.IgnoreTransaction || q.ReplyUnit != nil):
		return errors.New("`ignore_length`, `ignore_byte_count`, `ignore_transaction` and `reply_unit` are for tcp:// and udp://")
	case q.IgnoreLength && q.IgnoreByteCount:
		return errors.New("with both `ignore_length` and `ignore_byte_count`, nothing would show where a reply ends")
	case q.IgnoreTransaction && (q.IgnoreByteCount || q.ReplyUnit != nil):
		return errors.New("with `ignore_transaction`, the unit id and the byte count tell a late reply from the right one, " +
			"so `reply_unit` and `ignore_byte_count` cannot be used")
	}
	return nil
}

// Settings lists the keys that are set, as a config gives them.
func (q *Quirks) Settings() (settings []string) {
	add := func(set bool, key string, value any) {
		if set {
			settings = append(settings, fmt.Sprint(key, ": ", value))
		}
	}
	add(q.RegisterBytes != 0, "register_bytes", q.RegisterBytes)
	add(q.SpareBytes != 0, "spare_bytes", q.SpareBytes)
	add(q.SkipStrayBytes, "skip_stray_bytes", true)
	add(q.IgnoreLength, "ignore_length", true)
	add(q.IgnoreByteCount, "ignore_byte_count", true)
	add(q.IgnoreTransaction, "ignore_transaction", true)
	if q.ReplyUnit != nil {
		add(true, "reply_unit", *q.ReplyUnit)
	}
	return settings
}

// skipsStrayBytes is also true where the length is ignored, since that may have counted bytes after the data.
func (q *Quirks) skipsStrayBytes() bool { return q.SkipStrayBytes || q.IgnoreLength }

// cutMBAP is the function of that name for a unit with these quirks. Among
// stray bytes, only an expected transaction id starts a frame.
func (q *Quirks) cutMBAP(b []byte, expected func(transaction uint16) bool) (body []byte, size int) {
	switch {
	case !q.skipsStrayBytes():
		return cutMBAP(b)
	case len(b) < wire.MBAPHeader+3:
		return nil, 0
	case !expected(wire.Transaction(b)) || b[2]|b[3] != 0 || b[wire.MBAPHeader+1] == 0:
		return nil, 1
	case q.IgnoreLength:
		size = wire.MBAPHeader + wire.ReplySize(b[wire.MBAPHeader:])
		if len(b) < size {
			return nil, 0
		}
		return b[wire.MBAPHeader:size], size
	}
	body, size = cutMBAP(b)
	if body == nil {
		return nil, min(size, 1)
	}
	return body, size
}

func (r *request) spareBytes() int {
	if r.quirks == nil {
		return 0
	}
	return r.quirks.SpareBytes
}

// mend returns a body as a unit without r's quirks would have sent it.
func (r *request) mend(body []byte) []byte {
	q := r.quirks
	if q == nil || len(body) < 3 {
		return body
	}
	size := r.bodySize(body)
	if len(body) < size || len(body) > size+q.SpareBytes {
		return body
	}
	// A byte count that covers two or more spare bytes is that of other registers than were asked for.
	counted := body[1] == r.function && !r.writes() && int(body[2]) == len(body)-3
	if counted && len(body) > size+1 {
		return body
	}
	body = body[:size]
	if q.ReplyUnit != nil && body[0] == *q.ReplyUnit {
		body = slices.Clone(body)
		body[0] = r.unit
	}
	if q.IgnoreByteCount && body[1] == r.function && !r.writes() {
		body = slices.Clone(body)
		body[2] = byte(size - 3)
	}
	return body
}
