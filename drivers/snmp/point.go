//go:build !slim

package snmp

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gosnmp/gosnmp"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/drivers/register"
	"tidegate/internal/conf"
	"tidegate/internal/message"
)

// oid names an object. It is in the library's form: numbers, each after a dot.
type oid string

// mostArcs is how many numbers an OID may have, by RFC 2578.
const mostArcs = 128

// UnmarshalText implements encoding.TextUnmarshaler.
func (o *oid) UnmarshalText(text []byte) error {
	bad := errors.New("expected an OID in numbers, such as 1.3.6.1.2.1.1.3.0; `snmptranslate -On` gives that for a name")
	arcs := strings.Split(strings.TrimPrefix(strings.TrimSpace(string(text)), "."), ".")
	if len(arcs) < 2 || len(arcs) > mostArcs {
		return bad
	}
	var canonical []byte
	for i, arc := range arcs {
		n, err := strconv.ParseUint(arc, 10, 32)
		if err != nil || i == 0 && n > 2 || i == 1 && n > 39 {
			return bad
		}
		canonical = strconv.AppendUint(append(canonical, '.'), n, 10)
	}
	*o = oid(canonical)
	return nil
}

func (o oid) String() string { return strings.TrimPrefix(string(o), ".") }

type pointSettings struct {
	drivers.Point
	register.Format
	OID     oid             `yaml:"oid,required" doc:"The object, or with row_by the table's column."`
	RowBy   oid             `yaml:"row_by" doc:"The column that holds the names of the table's rows."`
	Row     string          `yaml:"row" doc:"The name of the row. The default is the device's row."`
	Counter string          `yaml:"counter" enum:"increase,rate" doc:"Gives a counter's increase since the last poll, or that for each second."`
	As      string          `yaml:"as" enum:"number,text,bool,hex" doc:"How the value is read. By default it keeps the agent's type."`
	Match   payload.Pattern `yaml:"match" doc:"Regular expression whose first group is the value."`
	Equals  string          `yaml:"equals" doc:"Makes the point a bool that is true if the value is this."`
	Send    string          `yaml:"send" enum:"telemetry,attribute,never" doc:"An attribute is sent when it changes; never leaves the point out of polls."`
	SetAs   string          `yaml:"set_as" enum:"integer,unsigned,timeticks,text,ip_address" doc:"The type that is written, for an object that cannot be read."`
}

// field is a checked point.
type field struct {
	pointSettings
	slot     int
	row      rowKey // the zero rowKey for an object that is not found by name
	selector *payload.Selector
	number   register.Number
}

const valueName = "value"

// profile is a set of points, which devices share if they have the same row. It is immutable.
type profile struct {
	points     []drivers.Point
	schema     *message.Schema
	fields     []*field // by slot
	polled     []*field
	readable   []*field
	attributes []string
}

type profileKey struct{ row string }

func newProfile(points conf.Node, row string) *profile {
	p := &profile{}
	for _, e := range points.Entries() {
		p.addPoint(e, row)
	}
	p.schema = drivers.Schema(p.points)
	return p
}

func (p *profile) addPoint(e conf.Entry, row string) {
	f := &field{slot: len(p.points)}
	e.Value.Decode(&f.pointSettings)
	f.Declare(e)
	if f.RowBy != "" {
		f.row = rowKey{column: f.RowBy, name: cmp.Or(f.Row, row)}
	}
	usual := ""
	if f.Counter != "" {
		usual = "number"
	}
	selection := payload.Field{Format: f.Format, From: valueName, As: f.As, Match: f.Match, Equals: f.Equals}
	f.selector = selection.Selector(e.Value, payload.Dialect{}, f.Unit, usual)
	f.Kind = f.selector.Kind()
	f.Names = f.EnumNames()
	f.Unpolled = f.Send == "never"
	f.Amount = f.Counter == "increase"
	picks := f.Match.Regexp() != nil || f.Equals != ""
	switch {
	case f.RowBy != "" && f.row.name == "":
		e.Value.Errorf("`row_by` needs a `row`, here or in the device's `snmp` settings")
	case f.RowBy == "" && f.Row != "":
		e.Value.Errorf("`row` needs `row_by`, the column that holds the names")
	case f.Counter != "" && (f.Writable || picks || f.Enum != nil || f.NoValue != nil || f.selector.As != "number"):
		e.Value.Errorf("`counter` gives a number, and takes no `writable`, `match`, `equals`, `enum` or `no_value`")
	case f.Writable && picks:
		e.Value.Errorf("a point with `match` or `equals` cannot be written; name its numbers with `enum`")
	case !f.Writable && f.SetAs != "":
		e.Value.Errorf("`set_as` needs `writable: true`")
	case f.Counter != "" && f.Unpolled:
		e.Value.Errorf("a `counter` must be polled, so it cannot have `send: never`")
	}
	if f.Writable {
		f.number = f.Number(e.Value)
		if f.selector.As == "number" {
			f.ReadsAs = f.readsAs
		}
	}
	p.points = append(p.points, f.Point)
	p.fields = append(p.fields, f)
	if !f.Unpolled {
		p.polled = append(p.polled, f)
	}
	if !f.Unpolled || f.SetAs == "" {
		p.readable = append(p.readable, f)
	}
	if f.Send == "attribute" {
		p.attributes = append(p.attributes, f.Name)
	}
}

var (
	noObject   = message.BadValue("the agent has no such object, or hides it from this login; outside a table an OID ends in .0")
	noInstance = message.BadValue("the agent has no such instance; an object outside a table ends in .0")
	notText    = message.BadValue("the bytes are not text; use `as: hex`, or `as: text` to take them anyway")
)

// valueOf is what the agent sent, in its own type.
func valueOf(v gosnmp.SnmpPDU) message.Value {
	switch x := v.Value.(type) {
	case int:
		return message.IntValue(int64(x))
	case uint:
		return message.UintValue(uint64(x))
	case uint32:
		return message.IntValue(int64(x))
	case uint64:
		return message.UintValue(x)
	case float32:
		return message.Float32Value(x)
	case float64:
		return message.Float64Value(x)
	case string:
		return message.TextValue(strings.TrimPrefix(x, "."))
	case []byte:
		return message.TextValue(string(x))
	case refusal:
		return message.BadValue(x.Error())
	}
	switch v.Type {
	case gosnmp.NoSuchObject:
		return noObject
	case gosnmp.NoSuchInstance:
		return noInstance
	}
	return message.BadValue(fmt.Sprintf("the agent sent %v, with no value that can be read", v.Type))
}

// isText reports whether a string is for reading, and not bytes such as a MAC address.
func isText(s string) bool {
	binary := func(r rune) bool { return unicode.IsControl(r) && !strings.ContainsRune("\t\r\n", r) }
	return utf8.ValidString(s) && !strings.ContainsFunc(strings.TrimRight(s, "\x00"), binary)
}

// decoder gives values their points' types and scales. It serves one goroutine.
type decoder struct{ source payload.Source }

func newDecoder() *decoder {
	d := &decoder{}
	d.source.Named.Add(valueName, message.IntValue(0))
	return d
}

func (d *decoder) decode(f *field, raw message.Value) message.Value {
	if !raw.Good() {
		return raw
	}
	if raw.Kind() == message.Text && f.selector.As == "" && !isText(raw.Text()) {
		return notText
	}
	d.source.Named.Values[0] = raw
	v, _ := f.selector.Read(&d.source) // with an error v is bad, and says why
	if v.Kind() == message.Absent {
		return message.BadValue(fmt.Sprintf("%.40q does not fit `match`", raw.String()))
	}
	return v
}
