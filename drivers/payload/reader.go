package payload

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strings"

	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// Reader finds a point in a whole message. A point that does not say where it is takes
// the JSON key of its own name, or else the whole message.
type Reader struct {
	Selector *Selector
	byName   *Selector // nil if the point says where it is
}

// wholePayload is the name under which a message is offered, with the type that it seems to have.
const wholePayload = "payload"

// Reader checks f, which is of the named point, and records problems at n.
func (f Field) Reader(n conf.Node, dialect Dialect, name, unit string) Reader {
	if f.Given() && (f.JSON == nil || f.Match.re != nil) {
		return Reader{Selector: f.Selector(n, dialect, unit, "number")}
	}
	if f.Type != "" && !f.Given() {
		f.At = new(0)
	}
	usual := ""
	if unit != "" {
		usual = "number" // so that "unavailable" is an error, not a temperature
	}
	r := Reader{Selector: f.Selector(n, dialect, unit, usual)}
	if !f.Given() {
		r.byName = new(*r.Selector)
		r.byName.JSON = Path{name}
		if r.Selector.As == "" {
			r.Selector.From = wholePayload
		}
	}
	return r
}

// Read is Selector.Read. alone says that no other point is read from the message.
func (r Reader) Read(src *Source, alone bool) (message.Value, error) {
	if r.byName == nil {
		return r.Selector.Read(src)
	}
	document, _ := src.JSON()
	_, named := r.byName.JSON.In(document)
	_, isObject := document.(map[string]any)
	if named || isObject && r.Selector.As != "json" {
		return r.byName.Read(src)
	}
	err := src.Damaged()
	if !alone {
		err = cmp.Or(err, fmt.Errorf("%.40q is not a JSON object, and several points are to be read from it", src.Body))
	}
	if err != nil {
		return message.Value{}, err
	}
	src.Named.Set(wholePayload, src.Plain())
	return r.Selector.Read(src)
}

// Plain reads the body as what it seems to be: JSON, a number, or else text.
func (src *Source) Plain() message.Value {
	if document, err := src.JSON(); err == nil {
		return Path{}.Value(document)
	}
	text := strings.Trim(string(src.Body), padding)
	if v, err := message.ParseNumber(text); err == nil {
		return v
	}
	if IsNotANumber(text) {
		return message.Float64Value(math.NaN())
	}
	return message.TextValue(strings.Clone(strings.ToValidUTF8(text, "\uFFFD")))
}

// Damaged returns why a body that begins as a JSON object is not one.
func (src *Source) Damaged() error {
	if _, err := src.JSON(); bytes.HasPrefix(bytes.TrimSpace(src.Body), []byte("{")) {
		return err
	}
	return nil
}
