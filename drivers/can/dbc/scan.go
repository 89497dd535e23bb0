package dbc

import (
	"fmt"
	"strconv"
	"strings"

	"tidegate/internal/message"
)

const (
	punctuation = ":|@(),[]"
	wordEnds    = punctuation + " \t\n\";"
	maxTokens   = 200_000 // in a statement
)

type token struct {
	text   string
	quoted bool
}

// scanner cuts a file into statements. One ends at a semicolon, or before a line that begins with a keyword.
type scanner struct {
	rest string
	line int
}

// next returns a statement with no tokens at the end of the file.
func (s *scanner) next() (*statement, error) {
	st := &statement{}
	for startsLine := false; s.rest != ""; {
		switch c := s.rest[0]; {
		case c == '\n':
			s.line++
			s.take(1)
			startsLine = true
			continue
		case c == ' ', c == '\t':
			s.take(1)
			continue
		case strings.HasPrefix(s.rest, "//"):
			s.take(s.lengthBefore("\n"))
			continue
		case c == ';':
			s.take(1)
			if len(st.tokens) > 0 {
				return st, nil
			}
			continue
		case startsLine && len(st.tokens) > 0 && (st.takesOneLine() || isKeyword(s.rest[:s.lengthBefore(wordEnds)])):
			return st, nil
		case len(st.tokens) == maxTokens:
			return nil, fmt.Errorf("line %d: the statement is too long", st.line)
		}
		startsLine = false
		if len(st.tokens) == 0 {
			st.line = s.line
		}
		t, err := s.token()
		if err != nil {
			return nil, err
		}
		st.tokens = append(st.tokens, t)
	}
	return st, nil
}

func isKeyword(word string) bool {
	return strings.HasSuffix(word, "_") && word == strings.ToUpper(word)
}

func (s *scanner) take(n int) string {
	taken := s.rest[:n]
	s.rest = s.rest[n:]
	return taken
}

func (s *scanner) lengthBefore(ends string) int {
	if n := strings.IndexAny(s.rest, ends); n >= 0 {
		return n
	}
	return len(s.rest)
}

// endsStatement reports whether text has only a semicolon before the end of its line.
func endsStatement(text string) bool {
	text, found := strings.CutPrefix(strings.TrimLeft(text, " \t"), ";")
	text = strings.TrimLeft(text, " \t")
	return found && (text == "" || text[0] == '\n')
}

// token takes a quote before the end of a statement as a closing one, whatever came before. A comment
// with a lone quote in it, or a backslash at its end, would otherwise swallow the statements after it.
func (s *scanner) token() (token, error) {
	if s.rest[0] != '"' || endsStatement(s.rest[1:]) {
		return token{text: s.take(max(1, s.lengthBefore(wordEnds)))}, nil
	}
	for i := 1; i < len(s.rest); i++ {
		if s.rest[i] == '"' && (s.rest[i-1] != '\\' || endsStatement(s.rest[i+1:])) {
			text := s.take(i + 1)[1:i]
			s.line += strings.Count(text, "\n")
			return token{text: strings.ReplaceAll(text, `\"`, `"`), quoted: true}, nil
		}
	}
	return token{}, fmt.Errorf("line %d: a quote is never closed", s.line)
}

// statement is read from left to right. After a mistake, which err keeps, its methods return zero values.
type statement struct {
	line   int
	tokens []token
	err    error
}

func (st *statement) takesOneLine() bool {
	return st.tokens[0].text == "BO_" || st.tokens[0].text == "SG_"
}

func (st *statement) more() bool { return st.err == nil && len(st.tokens) > 0 }

func (st *statement) peek() token {
	if !st.more() {
		return token{}
	}
	return st.tokens[0]
}

// takeIf consumes the next token if it is ok, and otherwise records what was expected in its place.
func (st *statement) takeIf(ok bool, expected string) string {
	switch {
	case st.err != nil:
	case len(st.tokens) == 0:
		st.err = fmt.Errorf("line %d: expected %s, but the statement ends", st.line, expected)
	case !ok:
		st.err = fmt.Errorf("line %d: expected %s, not %.40q", st.line, expected, st.peek().text)
	default:
		text := st.tokens[0].text
		st.tokens = st.tokens[1:]
		return text
	}
	return ""
}

// any takes a token of any kind, as a copy, so that the file's text can be freed.
func (st *statement) any() string { return strings.Clone(st.takeIf(true, "more")) }

// skip takes the next token if it is the given one.
func (st *statement) skip(text string) bool {
	found := st.peek() == token{text: text}
	if found {
		st.tokens = st.tokens[1:]
	}
	return found
}

func (st *statement) expect(text string) {
	if !st.skip(text) {
		st.takeIf(false, "`"+text+"`")
	}
}

func (st *statement) name() string {
	t := st.peek()
	return strings.Clone(st.takeIf(!t.quoted && !strings.ContainsAny(t.text, punctuation), "a name"))
}

func (st *statement) whole(what string, bits int) uint64 {
	n, err := strconv.ParseUint(st.peek().text, 10, bits)
	st.takeIf(err == nil, what)
	return n
}

func (st *statement) number(what string) message.Value {
	v, err := message.ParseNumber(st.peek().text)
	st.takeIf(err == nil && v.IsNumber(), what)
	return v
}
