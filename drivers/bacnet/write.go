//go:build !slim

package bacnet

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"tidegate/drivers"
	"tidegate/drivers/bacnet/wire"
	"tidegate/drivers/register"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

// requestHeader is the bytes of a request before its body.
const requestHeader = 4

// Write first reads the property. That gives its type, proves the device, and keeps
// a write from waiting in a frozen one, which would carry it out whenever it woke.
func (d *device) Write(ctx context.Context, point string, value message.Value) error {
	slot, ok := d.schema.Slot(point)
	if !ok {
		return drivers.ErrNotWritable
	}
	f := d.fields[slot]
	if err := drivers.Expired(ctx); err != nil {
		return err
	}
	ctx = context.WithValue(ctx, forWrite{}, true)
	var p plan
	p.add(f.ref)
	to, present, err := d.finder.fetch(ctx, &p)
	if err != nil {
		return err
	}
	encoded, err := f.encodeFor(present[0], value)
	if err != nil {
		return err
	}
	body := wire.WriteRequest(f.target, encoded, f.priority)
	if requestHeader+len(body) > to.maxAPDU {
		return fmt.Errorf("%w: it is too long for the device's messages of %d bytes", drivers.ErrInvalidValue, to.maxAPDU)
	}
	permitted := false
	permit := func() error {
		err := drivers.Expired(ctx)
		permitted = err == nil
		return err
	}
	err = d.finder.exchange(ctx, to, request{service: wire.WriteProperty, body: body, permit: permit})
	if !permitted || errors.As(err, new(unsent)) {
		return err
	}
	d.noteWrite(f.target.Object)
	return outcome(err)
}

// outcome tells from the answer to a write what has become of it.
func outcome(err error) error {
	if err == nil {
		return nil
	}
	// An abort can come at any stage, and a device that stands for others may have passed the write on before its timeout.
	refusal, refused := errors.AsType[wire.Refusal](err)
	if !refused || refusal.Type == wire.Abort || refusal == wire.ErrDeviceTimeout {
		return fmt.Errorf("%w: %w", drivers.ErrOutcomeUnknown, err)
	}
	return fmt.Errorf("%w: %w", drivers.ErrRefused, err)
}

// encodeFor gives v the type of the value that the property has at present.
func (f *field) encodeFor(present wire.Result, v message.Value) ([]byte, error) {
	// Some devices would answer that the release has worked, and keep the value.
	if f.isRelease() && errors.Is(present.Err, wire.ErrUnknownProperty) {
		return nil, hint.New(fmt.Sprintf("%v has no priorities, so there is nothing to release", f.ref.Object),
			"it keeps the last value that was written; write the one that it should have")
	}
	r := wire.NewReader(present.Value)
	tag := r.Next().Tag
	isPlain := present.Err == nil && r.End() == nil
	if known := f.ref.Object.Type().ValueTag(); tag == wire.Null && f.ref.Property == wire.PresentValue && known != wire.Null {
		tag = known
	} else if !isPlain && !f.isRelease() {
		if present.Err != nil {
			return nil, hint.With(fmt.Errorf("%v cannot be read, so its type is not known: %w", f.ref, present.Err),
				"check `object` and `property`")
		}
		return nil, fmt.Errorf("%w: %v is not a plain value, and cannot be written", drivers.ErrInvalidValue, f.ref)
	}
	encoded, err := f.encode(tag, v)
	return encoded, drivers.InvalidValue(err)
}

func (f *field) encode(tag wire.Tag, v message.Value) ([]byte, error) {
	switch {
	case f.isRelease():
		_, _, err := f.readsAs(v)
		return wire.Element{Tag: wire.Null}.Append(nil), err
	case tag == wire.Boolean, f.isBinary && tag == wire.Enumerated:
		state, err := f.state(v)
		return wire.Element{Tag: tag, Content: []byte{state}}.Append(nil), err
	case tag == wire.CharacterString:
		if f.numeric || v.Kind() != message.Text || !utf8.ValidString(v.Text()) {
			return nil, fmt.Errorf("the property takes text, and %.40s is not text; put it in double quotes", v)
		}
		return wire.Element{Tag: tag, Content: append([]byte{wire.UTF8}, v.Text()...)}.Append(nil), nil
	}
	content, err := f.encodeNumber(tag, v)
	return wire.Element{Tag: tag, Content: content}.Append(nil), err
}

// state is 0 or 1.
func (f *field) state(v message.Value) (byte, error) {
	if f.numeric && v.Kind() != message.Bool {
		raw, _, err := f.number.EncodeAs("uint8", v)
		if err != nil {
			return 0, err
		}
		v = message.IntValue(int64(raw[0]))
	}
	on, err := register.Bool(v)
	if on {
		return 1, err
	}
	return 0, err
}

// encodeNumber fills the content as a register of the same type would be filled, and so neither rounds nor wraps silently.
func (f *field) encodeNumber(tag wire.Tag, v message.Value) ([]byte, error) {
	typeName := numberType(tag)
	if typeName == "" {
		return nil, errors.New("only numbers, states and text can be written, and the property holds none of these")
	}
	content, held, err := f.number.EncodeAs(typeName, v)
	if err != nil {
		return nil, err
	}
	if err := f.AdmitHeld(v, held); err != nil {
		return nil, err
	}
	for len(content) > 1 && isPadding(tag, content[0], content[1]) {
		content = content[1:]
	}
	return content, nil
}

func numberType(tag wire.Tag) string {
	switch tag {
	case wire.Real:
		return "float32"
	case wire.Double:
		return "float64"
	case wire.Unsigned, wire.Enumerated:
		return "uint32"
	case wire.Signed:
		return "int32"
	}
	return ""
}

// isPadding reports whether an integer is the same without its first byte, which it must then be sent without.
func isPadding(tag wire.Tag, first, second byte) bool {
	if tag == wire.Signed {
		return first == 0x00 && second < 0x80 || first == 0xFF && second >= 0x80
	}
	return first == 0 && (tag == wire.Unsigned || tag == wire.Enumerated)
}

// readsAs is what can be said of a write without the device.
func (f *field) readsAs(v message.Value) (read, held message.Value, _ error) {
	if f.isRelease() {
		if on, _ := register.Bool(v); !on {
			return v, v, errors.New("the point takes only true, which releases; to take the priority again, write a value")
		}
		return message.BoolValue(true), message.BoolValue(true), nil
	}
	if f.isBinary {
		state, err := f.state(v)
		raw := message.IntValue(int64(state))
		if f.numeric {
			return f.number.Decode(raw), raw, err
		}
		return message.BoolValue(state == 1), raw, err
	}
	tag := f.ref.Object.Type().ValueTag()
	if f.ref.Property != wire.PresentValue || numberType(tag) == "" {
		tag = wire.Double
	}
	content, held, err := f.number.EncodeAs(numberType(tag), v)
	if err != nil {
		return v, v, err
	}
	return f.number.Decode(wire.Element{Tag: tag, Content: content}.Value()), held, nil
}
