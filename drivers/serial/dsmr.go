package serial

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/checksum"
	"tidegate/drivers/payload"
	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
	"tidegate/internal/message"
)

// dsmrHeader and dsmrEvents are the objects of a P1 telegram that have a name, beside those in obis.
var dsmrHeader = []namedObject{
	{"1-3:0.2.8", "version", ""},
	{"0-0:96.1.4", "version_be", ""},
	{"0-0:1.0.0", "time", ""},
	{"0-0:96.1.1", "meter_id", ""},
	{"0-0:96.14.0", "tariff", ""},
}

var dsmrEvents = []namedObject{
	{"1-0:32.32.0", "sags_l1", ""},
	{"1-0:52.32.0", "sags_l2", ""},
	{"1-0:72.32.0", "sags_l3", ""},
	{"1-0:32.36.0", "swells_l1", ""},
	{"1-0:52.36.0", "swells_l2", ""},
	{"1-0:72.36.0", "swells_l3", ""},
	{"0-0:96.7.21", "power_failures", ""},
	{"0-0:96.7.9", "long_power_failures", ""},
	{"0-0:96.3.10", "breaker", ""},
}

func dsmrFormat() *format {
	named := slices.Concat(dsmrHeader, obis, dsmrEvents)
	return &format{
		framing: frame.Framing{Cut: cutDSMR, Max: 8192},
		newDecoder: func(options decoderOptions) decoder {
			return dsmr{decoderOptions: options, named: named, submeters: newSubmeters(options.sources)}.decode
		},
		line:         serialport.Line{Baud: 115200},
		offlineAfter: 35 * time.Second,
		points:       append([]drivers.Point{{Name: "gas", Unit: "m³"}, {Name: "gas_time"}}, pointsOf(named)...),
		more:         true,
		isName:       isDSMRName,
	}
}

// isDSMRName reports whether name is a code or a submeter, or the time of one.
func isDSMRName(name string) bool {
	name = strings.TrimSuffix(name, "_time")
	return isOBIS(name) || slices.Contains([]string{"gas", "water", "heat", "mbus"}, strings.TrimRight(name, "0123456789"))
}

// cutDSMR finds a telegram: from a slash to an exclamation mark, neither of
// which may be used within it, and then a CRC unless it is older than DSMR 4.
func cutDSMR(b []byte, idle bool) (int, frame.Frame, error) {
	if n, found, err := frame.Seek(b, []byte("/"), idle); !found {
		return n, frame.Frame{}, err
	}
	body, trailer, _ := bytes.Cut(b[1:], []byte("!"))
	trailer = trailer[:min(len(trailer), 5)]
	digits := bytes.IndexAny(trailer, "\r\n")
	switch {
	case bytes.IndexByte(body, '/') >= 0, digits < 0 && (idle || len(trailer) == 5):
		return 1, frame.Frame{}, frame.ErrIncomplete
	case digits < 0:
		return 0, frame.Frame{}, nil
	}
	end := len(body) + 2
	crc, _ := checksum.Named("crc16-arc")
	given, err := strconv.ParseUint(string(trailer[:digits]), 16, 16)
	switch {
	case digits == 0 && (bytes.Contains(body, []byte("1-3:0.2.8(")) || bytes.Contains(body, []byte("0-0:96.1.4("))):
		return 1, frame.Frame{}, fmt.Errorf("%w: this version of telegram must have one", frame.ErrChecksum)
	case digits > 0 && (err != nil || uint32(given) != crc.Sum(b[:end])):
		return 1, frame.Frame{}, fmt.Errorf("%w: the telegram says %q and sums to %04X",
			frame.ErrChecksum, trailer[:digits], crc.Sum(b[:end]))
	}
	return end + digits, frame.Frame{Raw: b[:end+digits], Body: body}, nil
}

func isOBIS(code string) bool {
	code = strings.TrimSuffix(code, "*255")
	return len(code) >= 9 && len(code) <= 24 && code[1] == '-' && code[3] == ':' && strings.Trim(code, "0123456789-:.") == ""
}

type dsmr struct {
	decoderOptions
	named     []namedObject
	submeters *submeters
}

func (d dsmr) decode(f frame.Frame, row *payload.Row) error {
	protected := f.Raw[len(f.Raw)-1] != '!'
	objects, err := parseTelegram(f.Body, isOBIS)
	values := meterRow{Row: row}
	var now time.Time
	for _, o := range objects {
		known, named := findObject(d.named, o.code)
		value, _ := o.measured()
		switch {
		case known.name == "time":
			now = meterTime(value)
			row.Set(known.name, timeValue(now))
		case known.name == "meter_id":
			row.Set(known.name, message.TextValue(unhex(value)))
		case named:
			values.addQuantity(known.name, value, known.unit)
		}
		switch {
		case isSubmeterReading(o) && d.declared:
			submeterOf(o).addTo(&values, o.code)
		case isSubmeterReading(o):
		case d.declared, !named && o.isMeasurement():
			values.addByCode(o)
		}
	}
	d.submeters.add(objects, now, &values)
	return d.handleDamage(cmp.Or(err, values.damage), protected && len(objects) > 0)
}

// unhex returns the text that the hex digits spell, if they do.
func unhex(digits string) string {
	if text, err := hex.DecodeString(digits); err == nil && printable(text) {
		return string(text)
	}
	return digits
}
