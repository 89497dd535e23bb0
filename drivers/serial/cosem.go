package serial

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/drivers/register"
	"tidegate/internal/message"
)

// The telegrams of IEC 62056-21, and those of DSMR, which is built on it, are lists of objects that go by OBIS codes.

type namedObject struct{ code, name, unit string }

// obis names the measurements that most electricity meters have.
var obis = []namedObject{
	{"1-0:1.8.0", "energy_import", "kWh"},
	{"1-0:1.8.1", "energy_import_t1", "kWh"},
	{"1-0:1.8.2", "energy_import_t2", "kWh"},
	{"1-0:2.8.0", "energy_export", "kWh"},
	{"1-0:2.8.1", "energy_export_t1", "kWh"},
	{"1-0:2.8.2", "energy_export_t2", "kWh"},
	{"1-0:1.7.0", "power_import", "kW"},
	{"1-0:21.7.0", "power_import_l1", "kW"},
	{"1-0:41.7.0", "power_import_l2", "kW"},
	{"1-0:61.7.0", "power_import_l3", "kW"},
	{"1-0:2.7.0", "power_export", "kW"},
	{"1-0:22.7.0", "power_export_l1", "kW"},
	{"1-0:42.7.0", "power_export_l2", "kW"},
	{"1-0:62.7.0", "power_export_l3", "kW"},
	{"1-0:32.7.0", "voltage_l1", "V"},
	{"1-0:52.7.0", "voltage_l2", "V"},
	{"1-0:72.7.0", "voltage_l3", "V"},
	{"1-0:31.7.0", "current_l1", "A"},
	{"1-0:51.7.0", "current_l2", "A"},
	{"1-0:71.7.0", "current_l3", "A"},
}

func findObject(table []namedObject, code string) (namedObject, bool) {
	i := slices.IndexFunc(table, func(o namedObject) bool { return o.code == code })
	if i < 0 {
		return namedObject{}, false
	}
	return table[i], true
}

func pointsOf(table []namedObject) (points []drivers.Point) {
	for _, o := range table {
		points = append(points, drivers.Point{Name: o.name, Unit: o.unit})
	}
	return points
}

// cosem is an object of a telegram: code(value)(value)...
type cosem struct {
	code   string
	values []string
}

// parseTelegram takes a telegram without its slash and exclamation mark. With an
// error it also returns the objects of the lines that were understood.
func parseTelegram(body []byte, isCode func(string) bool) (objects []cosem, err error) {
	// An object may go on in the next line, as the gas reading does before DSMR 4.
	text := strings.ReplaceAll(strings.ReplaceAll(string(body), "\r", ""), ")\n(", ")(")
	maker, text, _ := strings.Cut(text, "\n")
	if !printable([]byte(maker)) || strings.Contains(maker, ")") {
		err = fmt.Errorf("the telegram has a damaged first line: %.40q", maker)
	}
	for line := range strings.SplitSeq(text, "\n") {
		found, ok := parseLine(line, isCode)
		if !ok {
			err = cmp.Or(err, fmt.Errorf("the telegram has a damaged line: %.40q", line))
		}
		for _, o := range found {
			if slices.ContainsFunc(objects, func(other cosem) bool { return other.code == o.code }) {
				err = cmp.Or(err, fmt.Errorf("the telegram has %s twice", o.code))
			} else {
				objects = append(objects, o)
			}
		}
	}
	if len(objects) == 0 {
		return nil, cmp.Or(err, errors.New("the telegram is empty"))
	}
	return objects, err
}

func parseLine(line string, isCode func(string) bool) (objects []cosem, ok bool) {
	if !printable([]byte(line)) {
		return nil, false
	}
	for line != "" {
		part, rest, closed := strings.Cut(line, ")")
		code, value, opened := strings.Cut(part, "(")
		switch {
		case !opened || !closed || strings.Contains(value, "("):
			return nil, false
		case code == "" && len(objects) > 0:
			last := &objects[len(objects)-1]
			last.values = append(last.values, value)
		case isCode(code):
			// A billing period of 255 stands for the present one.
			objects = append(objects, cosem{code: strings.TrimSuffix(code, "*255"), values: []string{value}})
		default:
			return nil, false
		}
		line = rest
	}
	return objects, true
}

// group is the first number of the code after its medium and channel, which says what kind of object it is.
func (o cosem) group() string {
	group, _, _ := strings.Cut(o.code[strings.IndexByte(o.code, ':')+1:], ".")
	return group
}

// isList reports whether o is a log or a history.
func (o cosem) isList() bool { return slices.Contains([]string{"98", "99", "L", "P"}, o.group()) }

// isMeasurement is false for ids, settings, messages and lists, whose digits need not be a number.
func (o cosem) isMeasurement() bool {
	if o.isList() {
		return false
	}
	if slices.ContainsFunc(o.values, hasUnit) {
		return true
	}
	return !strings.HasPrefix(o.code, "0-") && !slices.Contains([]string{"0", "94", "96", "97", "C", "F"}, o.group())
}

func hasUnit(value string) bool { return strings.Contains(value, "*") }

// measured returns the value that is the measurement, and the time that is given beside it, if any.
func (o cosem) measured() (value, at string) {
	i := slices.IndexFunc(o.values, hasUnit)
	if i < 0 {
		i = len(o.values) - 1
	}
	if len(o.values) == 2 {
		at = o.values[1-i]
	}
	return o.values[i], at
}

// meterRow gathers the values of one telegram.
type meterRow struct {
	*payload.Row
	damage error // about the first measurement that was not what it should be
}

// addByCode adds a measurement in the unit that it came in, and anything else as text.
func (r *meterRow) addByCode(o cosem) {
	value, at := o.measured()
	withUnit := 0
	for _, v := range o.values {
		if hasUnit(v) {
			withUnit++
		}
	}
	if !o.isMeasurement() || withUnit > 1 {
		r.Set(o.code, message.TextValue(strings.Join(o.values, " ")))
		return
	}
	_, unit, _ := strings.Cut(value, "*")
	if _, err := message.ParseNumber(value); err != nil && unit == "" && value != "" {
		r.Set(o.code, message.TextValue(value)) // a maker's own status, say
		return
	}
	r.addQuantity(o.code, value, unit)
	if at != "" {
		r.Set(o.code+"_time", timeValue(meterTime(at)))
	}
}

func (r *meterRow) addQuantity(name, text, unit string) {
	v, err := quantity(text, unit)
	if err != nil {
		v = message.BadValue(err.Error())
		r.damage = cmp.Or(r.damage, fmt.Errorf("the telegram is damaged at %s: %w", name, err))
	}
	r.Set(name, v)
}

var errOtherUnit = errors.New("it is in another unit")

// quantity reads 001.19*kW in the wanted unit. Some meters count in W and Wh, or in MW and MWh.
func quantity(text, want string) (message.Value, error) {
	digits, unit, _ := strings.Cut(text, "*")
	v, err := message.ParseNumber(strings.TrimSpace(digits))
	switch {
	case digits == "":
		return register.NoValue, nil
	case err != nil || v.Kind() != message.Int && v.Kind() != message.Decimal:
		return v, fmt.Errorf("%.40q is not a number", digits)
	case strings.EqualFold(unit, want):
		return v, nil
	case unit != "" && strings.EqualFold("k"+unit, want) && v.Places()+3 <= message.MaxPlaces:
		return message.DecimalValue(v.Int(), v.Places()+3), nil
	case strings.HasPrefix(unit, "M") && strings.EqualFold("k"+unit[1:], want) && v.Places() >= 3:
		return message.DecimalValue(v.Int(), v.Places()-3), nil
	case strings.HasPrefix(unit, "M") && strings.EqualFold("k"+unit[1:], want) && math.Abs(v.Float()) < 1e12:
		return message.DecimalValue(v.Int()*1000, v.Places()), nil
	}
	return v, fmt.Errorf("%w: %.10q, not %q", errOtherUnit, unit, want)
}

// meterTime is local time, since a telegram tells summer from winter but does not give its zone.
// It is zero for what meters write where they have no time, such as 1970 or a 25th month.
func meterTime(text string) time.Time {
	layout := "060102150405"
	text = strings.TrimRight(text, "SW")
	switch len(text) {
	case 11, 13: // the first digit is the season
		text = text[1:]
	case 14, 17:
		layout = "06-01-02 15:04:05"
	}
	t, err := time.Parse(layout[:min(len(layout), max(len(text), 10))], text)
	if err != nil || t.Year() <= 2000 {
		return time.Time{}
	}
	return t
}

func timeValue(t time.Time) message.Value {
	if t.IsZero() {
		return register.NoValue
	}
	return message.TextValue(t.Format("2006-01-02T15:04:05"))
}
