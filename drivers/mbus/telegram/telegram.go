package telegram

import (
	"errors"
	"fmt"
	"slices"

	"tidegate/internal/hint"
	"tidegate/internal/message"
)

// Telegram is one reply of a meter.
type Telegram struct {
	Address  byte
	Identity Identity
	Status   byte
	Records  []Record
	More     bool // the meter has another telegram
}

// Record is one value. Its name says what it is and in which unit, and never depends on its place.
type Record struct {
	Name  string
	Value message.Value
}

const (
	ciError    = 0x70
	ciVariable = 0x72
	ciFixed    = 0x73

	difMakerData = 0x0F
	difMore      = 0x1F
	difFiller    = 0x2F
)

var (
	errNotReply  = errors.New("not a meter's reply")
	errShort     = errors.New("the telegram ends in the middle of a field")
	errEncrypted = hint.New("the meter encrypts its data", "have its supplier turn that off for the wired port")
)

// Decode reads a frame that Next calls a Reply. With an error, the telegram has only as much of its header as was read.
func Decode(frame []byte) (t Telegram, err error) {
	if kind, size := Next(frame); kind != Reply || size != len(frame) {
		return t, errNotReply
	}
	t.Address = frame[5]
	data := frame[7 : len(frame)-2]
	switch ci := frame[6]; ci {
	case ciVariable:
		err = t.readVariable(data)
	case ciFixed:
		err = t.readFixed(data)
	case ciError:
		err = hint.With(fmt.Errorf("the meter answers with application error %X", data),
			"08 means that it is busy, and 09 that it has been read too often")
	default:
		err = fmt.Errorf("the meter sends a kind of telegram that is not supported (CI %02X)", ci)
	}
	if err != nil {
		t.Records = nil
	}
	return t, err
}

// SameLayout reports whether two telegrams differ at most in their values.
func (t Telegram) SameLayout(other Telegram) bool {
	return t.More == other.More && slices.EqualFunc(t.Records, other.Records, func(a, b Record) bool { return a.Name == b.Name })
}

func (t *Telegram) readVariable(data []byte) error {
	const headerSize = 12
	if len(data) < headerSize {
		return errShort
	}
	t.Identity = Identity(data[:8])
	t.Status = data[9]
	c := cursor{rest: data[headerSize:]}
	// Old meters put anything in the signature, so only the modes that exist count. Decrypted data begins with two fillers.
	mode := data[11] & 0x1F
	decrypted := len(c.rest) >= 2 && c.rest[0] == difFiller && c.rest[1] == difFiller
	if mode >= 1 && mode <= 15 && !decrypted {
		return errEncrypted
	}
	for len(c.rest) > 0 && c.err == nil {
		switch dif := c.byte(); dif {
		case difFiller:
		case difMakerData, difMore:
			t.More = dif == difMore
			if len(c.rest) > 0 {
				t.Records = append(t.Records, Record{Name: "maker_data", Value: hexValue(c.rest)})
			}
			return nil
		default:
			t.Records = append(t.Records, c.record(dif))
		}
	}
	return c.err
}

// readFixed reads the two counters of the oldest meters, which give no manufacturer or version.
func (t *Telegram) readFixed(data []byte) error {
	if len(data) != 16 {
		return errShort
	}
	medium := data[6]>>6 | data[7]>>6<<2
	t.Identity = Identity{data[0], data[1], data[2], data[3], 0xFF, 0xFF, 0xFF, medium}
	t.Status = data[5]
	for i := range 2 {
		const sameButStored = 0x3E
		code := int(data[6+i] & 0x3F)
		suffix := ""
		if code == sameButStored {
			code = int(data[6] & 0x3F)
			suffix = "_storage1"
		}
		m, known := lookUp(fixedTable | code)
		if !known {
			m = raw([]byte{byte(code)})
		}
		value := m.decode(bcd, data[8+4*i:12+4*i])
		// Sources disagree on which of these bits mark binary counters and stored ones.
		if t.Status&0xC3 != 0 {
			value = message.BadValue("the coding of this counter is not certain")
		}
		t.Records = append(t.Records, Record{Name: m.name() + suffix, Value: value})
	}
	return nil
}
