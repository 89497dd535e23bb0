package dbc

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tidegate/internal/message"
)

const (
	extendedFlag = 1 << 31
	// unplacedID is that of the message in which editors keep the signals that are in no frame.
	unplacedID = 1 << 30
)

type parser struct {
	File
	byID    map[uint64][]*Message // a file may define an id twice
	current *Message              // that the next SG_ belongs to
	signals int

	formats  []string // the choices of VFrameFormat
	defaults Message  // of the attributes
}

// Parse reads a file. Its error names the line.
func Parse(data []byte) (*File, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	p := parser{byID: map[uint64][]*Message{}}
	s := scanner{rest: text, line: 1}
	for s.rest != "" {
		st, err := s.next()
		if err != nil {
			return nil, err
		}
		// The file's header lists keywords with nothing after them.
		if len(st.tokens) > 1 {
			p.statement(st)
		}
		if st.err != nil {
			return nil, st.err
		}
	}
	for _, m := range p.Messages {
		p.finish(m)
	}
	file := p.File
	return &file, nil
}

// decodeText takes Windows-1252, in which the format's own editor saves, as well as Unicode.
func decodeText(data []byte) (string, error) {
	var unmarked transform.Transformer = transform.Nop
	if !utf8.Valid(data) {
		unmarked = charmap.Windows1252.NewDecoder()
	}
	text, _, err := transform.String(unicode.BOMOverride(unmarked), string(data))
	if strings.ContainsRune(text, 0) {
		return "", errors.New("it is not a text file")
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(text), err
}

func (p *parser) statement(st *statement) {
	switch st.any() {
	case "BO_":
		p.message(st)
	case "SG_":
		p.signal(st)
	case "SIG_VALTYPE_":
		p.valueType(st)
	case "SG_MUL_VAL_":
		p.multiplexing(st)
	case "VAL_":
		p.names(st)
	case "BA_DEF_":
		p.attributeChoices(st)
	case "BA_DEF_DEF_":
		p.attributeDefault(st)
	case "BA_":
		p.attribute(st)
	case "CM_":
	default:
		// It may be a mistyped BO_, whose signals must not join the message before it.
		p.current = nil
	}
}

// messageID supplies the flag that many files leave off a long id.
func messageID(st *statement) uint64 {
	id := st.whole("a message's id, in decimal", 32)
	if id > MaxStandardID {
		id |= extendedFlag
	}
	return id
}

func (p *parser) message(st *statement) {
	id := messageID(st)
	m := &Message{ID: uint32(id & MaxExtendedID), Extended: id&extendedFlag != 0, Cycle: -1}
	m.Name = st.name()
	st.expect(":")
	m.Length = int(st.whole("the message's length", 16))
	p.current = m
	if id&^extendedFlag == unplacedID {
		return
	}
	if len(p.Messages) == maxSignals || len(p.byID[id]) == maxNesting {
		st.err = fmt.Errorf("line %d: there are too many messages", st.line)
	}
	p.Messages = append(p.Messages, m)
	p.byID[id] = append(p.byID[id], m)
}

func (p *parser) signal(st *statement) {
	p.signals++
	if p.current == nil {
		st.err = fmt.Errorf("line %d: this SG_ does not follow a BO_", st.line)
		return
	}
	if p.signals > maxSignals || len(p.current.Signals) == maxMessageSignals {
		st.err = fmt.Errorf("line %d: a file may have %d signals, and a message %d", st.line, maxSignals, maxMessageSignals)
		return
	}
	s := &Signal{Name: st.name(), Line: st.line}
	s.shortName = s.Name
	if !st.skip(":") {
		s.readRole(st)
		st.expect(":")
	}
	s.Start = int(st.whole("the start bit", 16))
	st.expect("|")
	s.Bits = int(st.whole("the number of bits", 16))
	st.expect("@")
	s.readOrderAndSign(st)
	st.expect("(")
	s.Factor = st.number("the factor")
	st.expect(",")
	s.Offset = st.number("the offset")
	st.expect(")")
	if st.skip("[") {
		s.readRange(st)
	}
	if unit := st.peek(); unit.quoted {
		s.Unit = strings.Clone(st.takeIf(!strings.Contains(unit.text, "\n"), "a unit with its closing quote"))
	}
	p.current.Signals = append(p.current.Signals, s)
}

// readRole takes M for a multiplexer, m3 for a signal that a multiplexer's 3 selects, and m3M for both.
func (s *Signal) readRole(st *statement) {
	role := st.peek().text
	selector, multiplexes := strings.CutSuffix(role, "M")
	digits, selected := strings.CutPrefix(selector, "m")
	n, err := strconv.ParseUint(digits, 10, 64)
	if selected && err == nil {
		s.selectedBy = []Range{{n, n}}
	}
	s.multiplexes = multiplexes || role == "m"
	st.takeIf(s.selectedBy != nil || role == "M" || role == "m", "`:`")
}

func (s *Signal) readOrderAndSign(st *statement) {
	const expected = "1+, 1-, 0+ or 0-"
	text := st.takeIf(strings.HasPrefix(st.peek().text, "0") || strings.HasPrefix(st.peek().text, "1"), expected)
	if len(text) == 1 {
		text += st.takeIf(st.peek().text == "+" || st.peek().text == "-", expected)
	}
	if st.err == nil && text[1:] != "+" && text[1:] != "-" {
		st.err = fmt.Errorf("line %d: expected %s, not %.40q", st.line, expected, text)
	}
	s.BigEndian = strings.HasPrefix(text, "0")
	s.Signed = strings.HasSuffix(text, "-")
}

// readRange takes bounds that no float can hold, and [0|0], as no range.
func (s *Signal) readRange(st *statement) {
	low, _ := message.ParseNumber(st.any())
	st.expect("|")
	high, _ := message.ParseNumber(st.any())
	st.expect("]")
	if low.Float() < high.Float() {
		s.Min = low
		s.Max = high
	}
}

// referredSignals reads a message's id and a signal's name.
func (p *parser) referredSignals(st *statement) (signals []*Signal) {
	id := messageID(st)
	name := st.name()
	for _, m := range p.byID[id] {
		if s := m.signal(name); s != nil {
			signals = append(signals, s)
		}
	}
	return signals
}

func (p *parser) valueType(st *statement) {
	signals := p.referredSignals(st)
	st.skip(":")
	float := st.whole("the type: 0, 1 or 2", 2) != 0
	for _, s := range signals {
		s.Float = float
	}
}

func (p *parser) multiplexing(st *statement) {
	signals := p.referredSignals(st)
	multiplexer := st.name()
	var text strings.Builder
	for st.more() {
		text.WriteString(st.any())
	}
	var ranges []Range
	for span := range strings.SplitSeq(text.String(), ",") {
		from, to, _ := strings.Cut(span, "-")
		low, lowErr := strconv.ParseUint(from, 10, 64)
		high, highErr := strconv.ParseUint(to, 10, 64)
		if st.err == nil && (lowErr != nil || highErr != nil || low > high) {
			st.err = fmt.Errorf("line %d: expected a range such as 2-5, not %.40q", st.line, span)
		}
		ranges = append(ranges, Range{low, high})
	}
	for _, s := range signals {
		if s.multiplexer != multiplexer {
			s.selectedBy = nil
		}
		s.multiplexer = multiplexer
		s.selectedBy = append(s.selectedBy, ranges...)
	}
}

// names keeps what it can read. The same keyword also names the values of things that are not signals.
func (p *parser) names(st *statement) {
	signals := p.referredSignals(st)
	names := map[int64]string{}
	for st.more() {
		number, err := strconv.ParseInt(st.any(), 10, 64)
		if st.peek().quoted {
			if name := strings.TrimSpace(st.any()); err == nil && name != "" {
				names[number] = name
			}
		}
	}
	for _, s := range signals {
		s.Names = names
	}
	st.err = nil
}

func (p *parser) attributeChoices(st *statement) {
	if st.skip("BO_") && st.more() && st.any() == "VFrameFormat" && st.skip("ENUM") {
		p.formats = nil
		for st.more() {
			p.formats = append(p.formats, st.any())
			st.skip(",")
		}
	}
}

func (p *parser) attributeDefault(st *statement) {
	name := st.any()
	value := st.any()
	if name == "ProtocolType" && p.Protocol == "" {
		p.Protocol = value
	}
	p.defaults.setAttribute(name, value)
	st.err = nil
}

func (p *parser) attribute(st *statement) {
	switch name := st.any(); {
	case name == "ProtocolType":
		p.Protocol = st.any()
	case st.skip("BO_"):
		messages := p.byID[messageID(st)]
		value := st.any()
		for _, m := range messages {
			m.setAttribute(name, value)
		}
	case name == "SystemSignalLongSymbol" && st.skip("SG_"):
		signals := p.referredSignals(st)
		if long := st.any(); long != "" && len(signals) > 0 {
			signals[0].Name = long
		}
	}
	st.err = nil
}

func (m *Message) setAttribute(name, value string) {
	switch name {
	case "VFrameFormat":
		m.Format = value
	case "SystemMessageLongSymbol":
		if value != "" {
			m.Name = value
		}
	case "GenMsgCycleTime":
		if cycle, err := time.ParseDuration(value + "ms"); err == nil && cycle >= 0 && cycle <= 24*time.Hour {
			m.Cycle = cycle
		}
	}
}

// finish fills in the defaults of attributes, which may come anywhere in the file.
func (p *parser) finish(m *Message) {
	if m.Cycle < 0 {
		m.Cycle = p.defaults.Cycle
	}
	if m.Format == "" {
		m.Format = p.defaults.Format
	}
	if choice, err := strconv.ParseUint(m.Format, 10, 8); err == nil {
		m.Format = p.formatName(int(choice))
	}
	m.resolve()
}

// formatName knows the usual numbers, for a file that does not list the choices.
func (p *parser) formatName(choice int) string {
	if choice < len(p.formats) {
		return p.formats[choice]
	}
	return map[int]string{3: "J1939PG", 14: "StandardCAN_FD", 15: "ExtendedCAN_FD"}[choice]
}
