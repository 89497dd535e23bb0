package serial

import (
	"bytes"
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/checksum"
	"tidegate/drivers/payload"
	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
	"tidegate/internal/hint"
	"tidegate/internal/message"
)

const (
	stx = 0x02
	etx = 0x03
)

func iecFormat() *format {
	return &format{
		framing:      frame.Framing{Cut: cutIEC, Max: 16384},
		newDecoder:   func(options decoderOptions) decoder { return options.decodeIEC },
		line:         serialport.Line{Baud: 9600, DataBits: 7, Parity: "even"},
		offlineAfter: 2 * time.Minute,
		points:       append(pointsOf(obis), drivers.Point{Name: "meter_id"}, drivers.Point{Name: "error_code"}),
		more:         true,
		isName:       func(name string) bool { return isIECCode(strings.TrimSuffix(name, "_time")) },
	}
}

// identification begins a telegram: three letters for the maker, and a character for the speed.
// A slash alone does not, since it may be a part of a unit.
var identification = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`/[A-Za-z]{3}[0-9A-I]`) })

// cutIEC finds a telegram: from a slash to an exclamation mark and the end of its line. If the
// data begins with STX, then ETX and a check byte follow, which is the XOR of all after STX.
func cutIEC(b []byte, idle bool) (int, frame.Frame, error) {
	if n, found, err := frame.Seek(b, []byte("/"), idle); !found {
		return n, frame.Frame{}, err
	}
	body, _, ended := bytes.Cut(b[1:], []byte("!"))
	start := bytes.IndexByte(body, stx)
	trailer := "\r\n"
	if start >= 0 {
		trailer = "\r\n\x03?"
	}
	end := len(body) + 2 + len(trailer)
	whole := ended && len(b) >= end
	switch {
	case identification().Match(body), !whole && idle:
		return 1, frame.Frame{}, frame.ErrIncomplete
	case !whole:
		return 0, frame.Frame{}, nil
	case !bytes.HasPrefix(b[len(body)+2:], []byte(strings.TrimSuffix(trailer, "?"))):
		return 1, frame.Frame{},
			hint.New("a telegram does not end as IEC 62056-21 has it",
				"if a CRC follows its `!`, use `format: dsmr`")
	}
	xor, _ := checksum.Named("xor8")
	if start >= 0 && xor.Sum(b[start+2:end]) != 0 {
		return 1, frame.Frame{}, frame.ErrChecksum
	}
	return end, frame.Frame{Raw: b[:end], Body: body}, nil
}

// isIECCode allows for the parts of an OBIS code that a meter may leave out, as in 1.8.0, and for letters, as in F.F.
func isIECCode(code string) bool {
	return len(code) <= 32 && strings.Contains(code, ".") && strings.Trim(code, "0123456789-:.*&CFLP") == ""
}

var (
	idCodes    = []string{"0.0.0", "96.1.0", "96.1.255", "C.1.0", "C.1"}
	errorCodes = []string{"F.F", "F.F.0", "97.97.0"}
)

func (options decoderOptions) decodeIEC(f frame.Frame, row *payload.Row) error {
	data := bytes.Replace(f.Body, []byte{stx}, nil, 1)
	protected := len(data) < len(f.Body)
	objects, err := parseTelegram(data, isIECCode)
	values := meterRow{Row: row}
	for _, o := range objects {
		named := addIECObject(o, &values)
		if options.declared || !named && o.isMeasurement() {
			values.addByCode(o)
		}
	}
	return options.handleDamage(cmp.Or(err, values.damage), protected && len(objects) > 0)
}

// addIECObject reports whether o has a name. A measurement has one only if its unit is known to fit that.
func addIECObject(o cosem, row *meterRow) bool {
	code := o.code
	if !strings.Contains(code, ":") {
		code = "1-0:" + code
	}
	_, short, _ := strings.Cut(code, ":")
	switch {
	case slices.Contains(idCodes, short):
		if row.Get("meter_id").Kind() == message.Absent {
			row.Set("meter_id", message.TextValue(strings.TrimSpace(o.values[0])))
		}
		return true
	case slices.Contains(errorCodes, short):
		row.Set("error_code", message.TextValue(o.values[0]))
		return true
	}
	known, ok := findObject(obis, code)
	value, _ := o.measured()
	if _, err := quantity(value, known.unit); !ok || errors.Is(err, errOtherUnit) {
		return false
	}
	row.addQuantity(known.name, value, known.unit)
	return true
}

// handleDamage gives up the whole of a damaged telegram that has no check, since the grammar is
// then all that shows damage. In one that has passed its check, the rest is as the meter sent it.
func (options decoderOptions) handleDamage(damage error, checked bool) error {
	if damage == nil || !checked {
		return damage
	}
	options.reject(hint.With(damage, "its other values were taken"))
	return nil
}
