package serial

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/checksum"
	"tidegate/drivers/payload"
	"tidegate/drivers/register"
	"tidegate/drivers/serial/frame"
	"tidegate/drivers/serialport"
	"tidegate/internal/message"
)

func nmeaFormat() *format {
	xor, _ := checksum.Named("xor8")
	sum := &frame.Checksum{Algorithm: xor, From: 1, Skip: 1, Hex: true}
	return &format{
		// The standard's limit is 82 bytes, which makers' own sentences go far past.
		framing:      frame.Rules{Start: []byte("$"), Lines: true, Checksum: sum, Max: 2048}.Framing(),
		seal:         sum.Seal,
		newDecoder:   func(decoderOptions) decoder { return new(receiver).decode },
		line:         serialport.Line{Baud: 9600},
		offlineAfter: 10 * time.Second,
		scattered:    true,
		points: []drivers.Point{
			{Name: "fix"},
			{Name: "latitude", Unit: "°"},
			{Name: "longitude", Unit: "°"},
			{Name: "altitude", Unit: "m"},
			{Name: "speed", Unit: "km/h"},
			{Name: "course", Unit: "°"},
			{Name: "satellites"},
			{Name: "hdop"},
			{Name: "time"},
			{Name: "heading", Unit: "°"},
			{Name: "heading_magnetic", Unit: "°"},
			{Name: "depth", Unit: "m"},
			{Name: "water_temp", Unit: "°C"},
			{Name: "wind_angle", Unit: "°"},
			{Name: "wind_speed", Unit: "m/s"},
			{Name: "true_wind_angle", Unit: "°"},
			{Name: "true_wind_speed", Unit: "m/s"},
		},
	}
}

const kmhPerKnot = 1.852

// sentence is the fields of an NMEA 0183 sentence, where 0 is its address, and the values found in them.
type sentence struct {
	fields   []string
	row      *payload.Row
	receiver *receiver
	void     bool // its position and motion are not to be trusted
	err      error
}

// decode takes sentences from any talker. Those of other kinds are valid, and hold no values.
func (r *receiver) decode(f frame.Frame, row *payload.Row) error {
	s := sentence{fields: strings.Split(string(f.Body), ","), row: row, receiver: r}
	if f.Raw[len(f.Body)+1] != '*' || !printable(f.Body) {
		return errors.New("not an NMEA sentence")
	}
	address := s.fields[0]
	if len(address) != 5 || address[0] == 'P' {
		return nil
	}
	if !s.satellite(address[2:]) {
		s.instrument(address[2:])
	}
	if s.err != nil {
		return fmt.Errorf("%s: %w", address, s.err)
	}
	return nil
}

func (s *sentence) instrument(kind string) {
	switch kind {
	case "HDT":
		s.row.Add("heading", s.number(1))
	case "HDM":
		s.row.Add("heading_magnetic", s.number(1))
	case "DPT":
		s.row.Add("depth", s.number(1))
	case "DBT":
		if s.get(3) == "" {
			s.row.Add("depth", times(s.number(1), 0.3048)) // from feet
		} else {
			s.row.Add("depth", s.number(3))
		}
	case "MTW":
		s.row.Add("water_temp", s.number(1))
	case "MWV":
		prefix := ""
		if s.get(2) == "T" {
			prefix = "true_"
		}
		angle := s.number(1)
		speed := s.windSpeed()
		if s.get(5) != "A" {
			angle = register.NoValue
			speed = register.NoValue
		}
		s.row.Add(prefix+"wind_angle", angle)
		s.row.Add(prefix+"wind_speed", speed)
	}
}

func (s *sentence) get(i int) string {
	if i < len(s.fields) {
		return s.fields[i]
	}
	return ""
}

// measured reads a mode field, which sentences before version 2.3 lack.
func (s *sentence) measured(i int) bool {
	return s.get(i) == "" || strings.ContainsAny(s.get(i), measuredModes)
}

func (s *sentence) number(i int) message.Value {
	switch {
	case s.void:
		return noFix
	case s.get(i) == "":
		return register.NoValue
	}
	v, err := message.ParseNumber(s.get(i))
	if err != nil {
		s.err = err
	}
	return v
}

// degrees converts dddmm.mmmm, to nine places: a tenth of a millimetre.
func (s *sentence) degrees(i int, limit float64, positive, negative string) message.Value {
	v := s.number(i)
	if !v.Good() {
		return v
	}
	whole := math.Floor(v.Float() / 100)
	minutes := v.Float() - 100*whole
	side := s.get(i + 1)
	angle := whole + minutes/60
	if whole < 0 || minutes < 0 || minutes >= 60 || angle > limit || side != positive && side != negative {
		s.err = fmt.Errorf("%.20q is not a position", s.get(i)+","+side)
		return noFix
	}
	if side == negative {
		angle = -angle
	}
	return rounded(angle, 9)
}

func (s *sentence) motion(speed message.Value, course int) {
	s.row.Add("speed", speed)
	// A receiver at rest leaves its course out, which is no fault.
	if s.void || s.get(course) != "" {
		s.row.Add("course", s.number(course))
	}
}

func (s *sentence) quality(i int) {
	if n, err := strconv.ParseUint(s.get(i), 10, 16); err == nil {
		s.row.Add("satellites", message.UintValue(n))
	}
	s.row.Add("hdop", s.number(i+1))
	altitude := s.number(i + 2)
	if altitude.Good() && strings.EqualFold(s.get(i+3), "F") {
		altitude = rounded(altitude.Float()*0.3048, 3) // feet
	}
	if altitude.Good() && s.receiver.flat {
		altitude = noHeight
	}
	s.row.Add("altitude", altitude)
}

// windSpeed is in metres a second.
func (s *sentence) windSpeed() message.Value {
	switch s.get(4) {
	case "M":
		return times(s.number(3), 1)
	case "K":
		return times(s.number(3), 1/3.6)
	case "N":
		return times(s.number(3), kmhPerKnot/3.6)
	case "S":
		return times(s.number(3), 0.44704)
	}
	return register.NoValue
}

func (s *sentence) time(clock, date string) {
	t, err := time.Parse("020106 150405", date+" "+clock)
	switch {
	case s.void: // the receiver's clock may then be a guess
		s.row.Add("time", noFix)
	case err != nil:
		s.row.Add("time", register.NoValue)
	default:
		s.row.Add("time", message.TextValue(t.Format(time.RFC3339Nano)))
	}
}

func times(v message.Value, factor float64) message.Value {
	if !v.IsNumber() {
		return v
	}
	return rounded(v.Float()*factor, 3)
}

func rounded(x float64, places int) message.Value {
	if math.Abs(x) > 1e9 {
		return register.NoValue
	}
	return message.DecimalValue(int64(math.Round(x*math.Pow10(places))), places)
}

func printable(b []byte) bool {
	for _, c := range b {
		if c < ' ' || c > '~' {
			return false
		}
	}
	return true
}
