package serial

import (
	"strings"

	"tidegate/internal/message"
)

// Of the mode letters, E is dead reckoning, M is typed in, S is simulated and N is no fix.
const measuredModes = "ADFPR"

var (
	noFix    = message.BadValue("no fix")
	noHeight = message.BadValue("the fix has only two dimensions")
)

// ofTheFix are the values that hold only while there is a fix, and that some of the sentences with a position lack.
var ofTheFix = [...]string{"speed", "course", "altitude", "hdop", "time"}

// receiver is what a satellite receiver has said so far. It spreads one fix over several
// sentences, not all of which say whether that fix is valid.
type receiver struct {
	judged   bool   // a sentence has said whether there is a fix, or it is clear that none will
	lost     bool   // the last one said that there is not
	lostAt   string // the talker and the time of that sentence
	flat     bool   // the last run of GSA sentences gave two dimensions, and none gave three
	solid    bool   // one of that run gave three
	lastKind string
	standing [len(ofTheFix)]bool // the last value that was given of each is good
}

// satellite reports whether the sentence is of a receiver's.
func (s *sentence) satellite(kind string) bool {
	switch kind {
	case "RMC":
		s.position(3, 1, s.get(2) == "A" && s.measured(12))
		s.motion(times(s.number(7), kmhPerKnot), 8)
		s.time(s.get(1), s.get(9))
	case "GGA":
		s.position(2, 1, len(s.get(6)) == 1 && strings.Contains("123459", s.get(6)))
		s.quality(7)
	case "GNS":
		s.position(2, 1, strings.ContainsAny(s.get(6), measuredModes))
		s.quality(7)
	case "GLL":
		s.position(1, 5, (s.get(6) == "A" || len(s.fields) < 7) && s.measured(7))
	case "VTG":
		s.track()
	case "GSA":
		s.dimensions()
	default:
		return false
	}
	s.receiver.lastKind = kind
	s.carryValidity()
	return true
}

// position takes the fields of the latitude and of the time. One sentence that denies a fix outweighs the others of its time.
func (s *sentence) position(i, timeField int, valid bool) {
	r := s.receiver
	moment := s.fields[0][:2] + s.get(timeField)
	denied := r.lost && r.lostAt == moment && s.get(timeField) != ""
	s.void = !valid || denied || s.get(i) == "" || s.get(i+2) == ""
	r.judged = true
	r.lost = s.void
	r.lostAt = moment
	s.row.Add("fix", message.BoolValue(!s.void))
	s.row.Add("latitude", s.degrees(i, 90, "N", "S"))
	s.row.Add("longitude", s.degrees(i+2, 180, "E", "W"))
}

// track reads VTG, which before version 2.3 does not say whether there is a fix.
func (s *sentence) track() {
	r := s.receiver
	if s.get(9) == "" && !r.judged {
		r.judged = true // by the next VTG, a sentence with a position has come, if the receiver sends any
		return
	}
	s.void = r.lost || !s.measured(9)
	knots := 5
	kmh := 7
	if len(s.fields) == 5 { // the oldest form has no letters for the units
		knots = 3
		kmh = 4
	}
	if s.get(knots) == "" {
		s.motion(s.number(kmh), 1)
	} else {
		s.motion(times(s.number(knots), kmhPerKnot), 1)
	}
}

// dimensions reads GSA, of which there is one for each constellation.
func (s *sentence) dimensions() {
	r := s.receiver
	if r.lastKind != "GSA" {
		r.flat = false
		r.solid = false
	}
	r.solid = r.solid || s.get(2) == "3"
	r.flat = !r.solid && (r.flat || s.get(2) == "2")
}

// carryValidity ends the values that other sentences gave, once the fix is lost.
func (s *sentence) carryValidity() {
	r := s.receiver
	for i, name := range ofTheFix {
		if r.lost && r.standing[i] {
			s.row.Set(name, noFix)
		}
		if v := s.row.Get(name); v.Kind() != message.Absent {
			r.standing[i] = v.Good()
		}
	}
}
