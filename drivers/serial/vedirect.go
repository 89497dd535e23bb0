package serial

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/drivers/register"
	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
	"tidegate/internal/message"
)

// asText marks the fields of victronFields that are not numbers.
const asText = -1

// victronFields names the fields of Victron's VE.Direct text protocol. places moves the decimal point to reach the unit.
var victronFields = [...]struct {
	label, name, unit string
	places            int
}{
	{"V", "voltage", "V", 3},
	{"V2", "voltage_2", "V", 3},
	{"V3", "voltage_3", "V", 3},
	{"VS", "starter_voltage", "V", 3},
	{"VM", "midpoint_voltage", "V", 3},
	{"DM", "midpoint_deviation", "%", 1},
	{"VPV", "panel_voltage", "V", 3},
	{"PPV", "panel_power", "W", 0},
	{"I", "current", "A", 3},
	{"I2", "current_2", "A", 3},
	{"I3", "current_3", "A", 3},
	{"IL", "load_current", "A", 3},
	{"LOAD", "load", "", 0},
	{"T", "temperature", "°C", 0},
	{"P", "power", "W", 0},
	{"CE", "consumed", "Ah", 3},
	{"SOC", "state_of_charge", "%", 1},
	{"TTG", "time_to_go", "min", 0},
	{"ALARM", "alarm", "", 0},
	{"RELAY", "relay", "", 0},
	{"AR", "alarm_reason", "", 0},
	{"OR", "off_reason", "", 0},
	{"WARN", "warning", "", 0},
	{"ERR", "error", "", 0},
	{"CS", "state", "", 0},
	{"MPPT", "tracker", "", 0},
	{"MODE", "mode", "", 0},
	{"MON", "monitor_mode", "", 0},
	{"H1", "deepest_discharge", "Ah", 3},
	{"H2", "last_discharge", "Ah", 3},
	{"H3", "average_discharge", "Ah", 3},
	{"H4", "cycles", "", 0},
	{"H5", "full_discharges", "", 0},
	{"H6", "total_drawn", "Ah", 3},
	{"H7", "min_voltage", "V", 3},
	{"H8", "max_voltage", "V", 3},
	{"H9", "since_full_charge", "s", 0},
	{"H10", "synchronisations", "", 0},
	{"H11", "low_voltage_alarms", "", 0},
	{"H12", "high_voltage_alarms", "", 0},
	{"H13", "low_starter_alarms", "", 0},
	{"H14", "high_starter_alarms", "", 0},
	{"H15", "min_starter_voltage", "V", 3},
	{"H16", "max_starter_voltage", "V", 3},
	{"H17", "energy_discharged", "kWh", 2},
	{"H18", "energy_charged", "kWh", 2},
	{"H19", "yield_total", "kWh", 2},
	{"H20", "yield_today", "kWh", 2},
	{"H21", "max_power_today", "W", 0},
	{"H22", "yield_yesterday", "kWh", 2},
	{"H23", "max_power_yesterday", "W", 0},
	{"HSDS", "day", "", 0},
	{"AC_OUT_V", "ac_voltage", "V", 2},
	{"AC_OUT_I", "ac_current", "A", 1},
	{"AC_OUT_S", "ac_apparent_power", "VA", 0},
	{"DC_IN_V", "input_voltage", "V", 2},
	{"DC_IN_I", "input_current", "A", 1},
	{"DC_IN_P", "input_power", "W", 0},
	{"PID", "product_id", "", asText},
	{"SER#", "serial_number", "", asText},
	{"FW", "firmware", "", asText},
	{"FWE", "firmware_24", "", asText},
	{"BMV", "model", "", asText},
}

func veDirectFormat() *format {
	f := &format{
		framing:      frame.Framing{Cut: cutVEDirect, Max: 2048},
		newDecoder:   func(decoderOptions) decoder { return decodeVEDirect },
		line:         serialport.Line{Baud: 19200},
		offlineAfter: 10 * time.Second,
		more:         true,
	}
	for _, field := range victronFields {
		f.points = append(f.points, drivers.Point{Name: field.name, Unit: field.unit})
	}
	return f
}

const (
	veFieldStart = "\r\n"
	veChecksum   = "\r\nChecksum\t"
)

// hexMessage is the length of the HEX message at the start of b: a colon, hex
// digits and a line feed. It is 0 if there is none, and -1 if b may hold a part of one.
func hexMessage(b []byte) int {
	if b[0] != ':' {
		return 0
	}
	rest := bytes.TrimLeft(b[1:], "0123456789ABCDEF")
	switch {
	case len(rest) == 0:
		return -1
	case rest[0] == '\n':
		return len(b) - len(rest) + 1
	}
	return 0
}

// cutVEDirect finds a block: fields that each begin with CR LF, the last of
// which has one raw byte that brings the sum to zero. HEX messages may
// interrupt anywhere but before that byte, and are not a part of the sum.
func cutVEDirect(b []byte, idle bool) (int, frame.Frame, error) {
	if n := hexMessage(b); n > 0 || n < 0 && !idle {
		return max(n, 0), frame.Frame{}, nil
	} else if b[0] != '\r' {
		return 1, frame.Frame{}, frame.ErrNoise
	}
	var sum byte
	matched := 0 // bytes of veChecksum just seen
	for i := 0; i < len(b); i++ {
		c := b[i]
		if matched == len(veChecksum) {
			return endBlock(b[:i+1], sum+c)
		}
		if c == ':' {
			if n := hexMessage(b[i:]); n > 0 {
				i += n - 1
				continue
			}
		}
		sum += c
		switch c {
		case veChecksum[matched]:
			matched++
		case '\r':
			matched = 1
		default:
			matched = 0
		}
		if i == 1 && c != '\n' && c != ':' {
			return 1, frame.Frame{}, frame.ErrNoise
		}
	}
	if idle {
		return len(b), frame.Frame{}, frame.ErrIncomplete
	}
	return 0, frame.Frame{}, nil
}

func endBlock(b []byte, sum byte) (int, frame.Frame, error) {
	// A block that was cut short runs into the next, which is known by its first field.
	for _, first := range []string{veFieldStart + "PID\t", veFieldStart + "H1\t"} {
		if i := bytes.LastIndex(b, []byte(first)); i > 0 && (sum != 0 || bytes.Count(b, []byte(first)) > 1) {
			return i, frame.Frame{}, frame.ErrIncomplete
		}
	}
	if sum != 0 {
		// The last byte may be the first of the next block, if the checksum itself was lost.
		return len(b) - 1, frame.Frame{}, frame.ErrChecksum
	}
	return len(b), frame.Frame{Raw: b, Body: b[:len(b)-1]}, nil
}

func decodeVEDirect(f frame.Frame, row *payload.Row) error {
	text := make([]byte, 0, len(f.Body))
	for i := 0; i < len(f.Body); i++ {
		if n := hexMessage(f.Body[i:]); n > 0 {
			i += n - 1
		} else {
			text = append(text, f.Body[i])
		}
	}
	fields, ok := strings.CutPrefix(strings.TrimSuffix(string(text), veChecksum), veFieldStart)
	for field := range strings.SplitSeq(fields, veFieldStart) {
		label, value, found := strings.Cut(field, "\t")
		if !ok || !found || label == "" || len(label) > 16 || !printable([]byte(label+value)) {
			return fmt.Errorf("the block has a damaged field: %.40q", field)
		}
		name, v := victronValue(label, value)
		if row.Get(name).Kind() != message.Absent {
			return fmt.Errorf("the block has %s twice", label)
		}
		row.Add(name, v)
	}
	return nil
}

// victronValue keeps the label and the raw number of a field that is not in the table.
func victronValue(label, text string) (name string, _ message.Value) {
	name = label
	places := 0
	known := false
	for i := range victronFields {
		if f := &victronFields[i]; strings.EqualFold(f.label, label) {
			name = f.name
			places = f.places
			known = true
			break
		}
	}
	digits := text
	base := 10
	if rest, ok := strings.CutPrefix(text, "0x"); ok {
		digits = rest
		base = 16
	}
	n, err := strconv.ParseInt(digits, base, 64)
	switch {
	case places == asText:
		return name, message.TextValue(text)
	case text == "---", label == "TTG" && n == -1:
		return name, register.NoValue
	case strings.EqualFold(text, "ON"), strings.EqualFold(text, "OFF"):
		return name, message.BoolValue(len(text) == 2)
	case err != nil && known:
		return name, message.BadValue(fmt.Sprintf("%.40q is not a number", text))
	case err != nil:
		return name, message.TextValue(text)
	case places == 0:
		return name, message.IntValue(n)
	}
	return name, message.DecimalValue(n, places)
}
