// Package dbc reads DBC files, which say where the signals of a CAN bus lie in its frames.
//
// It is strict about the statements that decide a value, and passes over all others, however they are written.
package dbc

import (
	"time"

	"tidegate/internal/message"
)

// Limits on a file.
const (
	MaxBytes          = 1785 // of a message, as J1939 can carry it in several frames
	maxSignals        = 50_000
	maxMessageSignals = 4096
	maxNesting        = 16 // of multiplexers
)

// The highest ids of the two formats of frame.
const (
	MaxStandardID = 1<<11 - 1
	MaxExtendedID = 1<<29 - 1
)

// File is what a DBC file says about decoding.
type File struct {
	Protocol string // the attribute ProtocolType, if it has one
	Messages []*Message
}

// Message is one kind of frame.
type Message struct {
	Name     string
	ID       uint32
	Extended bool
	Length   int           // in bytes
	Format   string        // the attribute VFrameFormat, such as J1939PG or StandardCAN_FD, if it has one
	Cycle    time.Duration // how often it is sent, if the file says
	Signals  []*Signal
}

// Signal is one value in a message. It is raw × Factor + Offset.
type Signal struct {
	Layout
	Name           string
	Line           int
	Signed, Float  bool
	Factor, Offset message.Value
	Min, Max       message.Value // Absent if the file gives no range
	Unit           string
	Names          map[int64]string // of raw numbers
	When           []Condition      // of its multiplexers, the outermost first
	Problem        string           // if set, why it cannot be decoded

	shortName   string // by which other statements refer to it
	multiplexes bool
	multiplexer string  // as SG_MUL_VAL_ names it
	selectedBy  []Range // nil if it is in every frame
}

func (m *Message) signal(shortName string) *Signal {
	for _, s := range m.Signals {
		if s.shortName == shortName {
			return s
		}
	}
	return nil
}

// resolve gives each signal its conditions, or its problem.
func (m *Message) resolve() {
	var multiplexers []*Signal
	for _, s := range m.Signals {
		if s.multiplexes {
			multiplexers = append(multiplexers, s)
		}
	}
	for _, s := range m.Signals {
		switch {
		case s.Bits == 0:
			s.Problem = "it has no bits"
		case s.End() > MaxBytes:
			s.Problem = "it lies past the end of any message"
		case s.Float && s.Bits != 32 && s.Bits != 64:
			s.Problem = "it is a float of neither 32 nor 64 bits"
		case s.Bits > 64 && (!s.WholeBytes() || s.Bits > 8*250):
			s.Problem = "it is too long for a number, and is not up to 250 whole bytes"
		case s.Factor.Float() == 0:
			s.Problem = "its factor is 0"
		default:
			s.When, s.Problem = m.conditions(s, multiplexers)
		}
	}
}

func (m *Message) conditions(s *Signal, multiplexers []*Signal) (when []Condition, problem string) {
	for s.selectedBy != nil {
		var parent *Signal
		switch {
		case s.multiplexer != "":
			parent = m.signal(s.multiplexer)
		case len(multiplexers) == 1 && multiplexers[0] == s:
			return when, ""
		case len(multiplexers) == 1:
			parent = multiplexers[0]
		case len(multiplexers) > 1:
			return nil, "its message has several multiplexers, and no SG_MUL_VAL_ says which selects it"
		}
		if parent == nil || parent.Bits == 0 || parent.Bits > 64 {
			return nil, "it is multiplexed, and its message lacks the multiplexer"
		}
		if len(when) == maxNesting {
			return nil, "its multiplexers select each other"
		}
		when = append([]Condition{{Layout: parent.Layout, Ranges: s.selectedBy}}, when...)
		s = parent
	}
	return when, ""
}
