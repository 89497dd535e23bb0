package tbgateway

import (
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tidegate/importers/convert"
	"tidegate/internal/message"
)

func (im *importer) canWrites(o convert.Object, d *device) {
	anyFrame := o.Bool("enableUnknownRpc", false)
	if o.Bool("overrideRpcConfig", false) || anyFrame {
		im.Say(convert.NotImported, d.subject(),
			"enableUnknownRpc and overrideRpcConfig, which let a caller send any frame; only declared points can be written")
	}
	for name, entry := range im.lastOfEach(d, o.Objects("attributeUpdates"), "attributeOnThingsBoard", "attribute") {
		im.addSharedAttribute(d, name, func() *point { return im.canTarget(entry, d, name, false) })
	}
	for name, entry := range im.lastOfEach(d, o.Objects("serverSideRpc"), "method") {
		entry.Ignore("response")
		im.addMethod(d, name, "write", func() *point { return im.canTarget(entry, d, name, true) })
	}
}

// lastOfEach yields entries with their names. Of two with one name, the Python gateway uses the later.
func (im *importer) lastOfEach(d *device, entries []convert.Object, nameKeys ...string) iter.Seq2[string, convert.Object] {
	return func(yield func(string, convert.Object) bool) {
		nameOf := func(entry convert.Object) string { return entry.Text(entry.First(nameKeys...), "") }
		last := map[string]int{}
		for i, entry := range entries {
			last[nameOf(entry)] = i
		}
		for i, entry := range entries {
			if name := nameOf(entry); last[name] != i {
				im.Say(convert.Note, d.subject(name), "it is listed twice; the last entry counts")
			} else if !yield(name, entry) {
				return
			}
		}
	}
}

// canTarget adds the point behind a method or shared attribute.
func (im *importer) canTarget(entry convert.Object, d *device, name string, isMethod bool) *point {
	subject := d.subject(name)
	p := &point{key: name, send: "never", writable: true}
	fixed := entry.Text("dataInHex", "") != ""
	var err error
	p.layout, err = canID(entry)
	switch {
	case err != nil:
	case name == "":
		err = errors.New("it has no name")
	case fixed && !isMethod:
		err = errors.New("it sends the same frame whatever the attribute's value; make it an RPC method")
	case fixed:
		err = fixedCANFrame(entry, p)
	default:
		err = numberInCANFrame(entry, p)
	}
	if err != nil {
		im.Say(convert.NotImported, subject, "%v", err)
		return nil
	}
	if entry.Bool("isFd", false) {
		p.layout.Set("fd", true)
		if entry.Bool("bitrateSwitch", false) {
			p.layout.Set("bitrate_switch", true)
		}
	}
	if !fixed && isMethod {
		im.Say(convert.Differs, subject, `its params are the whole number itself, not {"value": number}`)
	} else if !fixed {
		im.Say(convert.Differs, subject,
			"it takes only a whole number, where the Python gateway also sent a bool, a float or text")
	}
	im.reportUnused(entry, subject, "they do not change this frame", "dataEncoding", "bitrateSwitch")
	im.add(d, p)
	return p
}

func canBytes(entry convert.Object, key string) ([]byte, error) {
	var data []byte
	for group := range strings.FieldsSeq(entry.Text(key, "")) {
		part, err := hex.DecodeString(group)
		if err != nil {
			return nil, fmt.Errorf("its %s is not whole bytes in hex", key)
		}
		data = append(data, part...)
	}
	return data, nil
}

func checkCANLength(entry convert.Object, n int) error {
	if n >= 1 && n <= 8 || entry.Bool("isFd", false) && slices.Contains([]int{12, 16, 20, 24, 32, 48, 64}, n) {
		return nil
	}
	return fmt.Errorf("its frame has %d bytes; CAN has up to 8, and with isFd also 12, 16, 20, 24, 32, 48 or 64", n)
}

func fixedCANFrame(entry convert.Object, p *point) error {
	data, err := canBytes(entry, "dataInHex")
	if err != nil {
		return err
	}
	p.layout = append(p.layout, "byte", 0, "bits", 8*len(data), "type", "hex")
	p.method.Set("value", strconv.Quote(hex.EncodeToString(data)))
	return checkCANLength(entry, len(data))
}

func numberInCANFrame(entry convert.Object, p *point) error {
	before, beforeErr := canBytes(entry, "dataBefore")
	after, afterErr := canBytes(entry, "dataAfter")
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	field := canField{start: len(before), length: entry.Int("dataLength", 1, 1, 8), order: "big"}
	if entry.Text("dataByteorder", "") == "little" {
		field.order = "little"
	}
	p.layout = append(p.layout, field.place()...)
	if entry.Bool("dataSigned", false) {
		p.layout.Set("type", "signed")
	}
	if expression := entry.Text("dataExpression", ""); expression != "" {
		pattern := regexp.MustCompile(`^\s*value\s*(?:([-+*])\s*([1-9]\d{0,11})\s*)?$`)
		found := pattern.FindStringSubmatch(expression)
		if found == nil {
			return fmt.Errorf("its dataExpression %.80q is Python; add a writable point, and an `rpc` rule", expression)
		}
		// A point says how to get the value from the bytes, which is the inverse.
		switch found[1] {
		case "+":
			p.layout.Set("offset", wholeNumber("-"+found[2]))
		case "-":
			p.layout.Set("offset", wholeNumber(found[2]))
		case "*":
			p.layout.Set("divide", wholeNumber(found[2]))
		}
	}
	frame := slices.Concat(before, make([]byte, field.length), after)
	p.layout.Set("frame", fmt.Sprintf("% X", frame))
	return checkCANLength(entry, len(frame))
}

func wholeNumber(digits string) message.Value {
	v, _ := message.ParseNumber(digits)
	return v
}
