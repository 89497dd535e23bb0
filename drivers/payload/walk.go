package payload

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"tidegate/internal/message"
)

// walk goes through a text that is known to be a valid JSON object.
type walk struct {
	text []byte
	at   int
}

// walk reports false if the body is not strictly such an object, or if a document has been built or set for it.
func (src *Source) walk() (_ walk, ok bool) {
	text := bytes.TrimLeft(src.Body, " \t\r\n")
	ok = !src.parsed && bytes.HasPrefix(text, []byte("{")) && utf8.Valid(text) && json.Valid(text)
	return walk{text: text}, ok
}

// skipValue passes over the value that begins here.
func (w *walk) skipValue() {
	for depth := 0; ; {
		switch w.text[w.at] {
		case '{', '[':
			depth++
			w.at++
		case '}', ']':
			depth--
			w.at++
		case '"':
			w.skipString()
		default:
			w.skipLiteral()
		}
		if depth == 0 {
			return
		}
		w.skipSeparators()
	}
}

func (w *walk) skipLiteral() {
	for c := w.text[w.at]; c > ' ' && c != ',' && c != '}' && c != ']'; c = w.text[w.at] {
		w.at++
	}
}

func (w *walk) key() []byte {
	start := w.at
	if escaped := w.skipString(); escaped {
		return []byte(valueOf(w.text[start:w.at]).Text())
	}
	return w.text[start+1 : w.at-1]
}

func (w *walk) skipString() (escaped bool) {
	for w.at++; w.text[w.at] != '"'; w.at++ {
		if w.text[w.at] == '\\' {
			escaped = true
			w.at++
		}
	}
	w.at++
	return escaped
}

func (w *walk) skipSeparators() {
	for c := w.text[w.at]; c <= ' ' || c == ',' || c == ':'; c = w.text[w.at] {
		w.at++
	}
}

func isNumber(text []byte) bool { return text[0] == '-' || text[0] >= '0' && text[0] <= '9' }

// valueOf reads one valid JSON value.
func valueOf(text []byte) message.Value {
	var document any
	switch first := text[0]; {
	case isNumber(text):
		return numberValue(string(text))
	case first == 't' || first == 'f':
		return message.BoolValue(first == 't')
	case first == '"' && !bytes.ContainsRune(text, '\\'):
		return message.TextValue(string(text[1 : len(text)-1]))
	default:
		document, _ = parseStrictJSON(text)
	}
	return Path{}.Value(document)
}
