package link

import "bytes"

// LengthWait is how long to listen for more of a body that may be longer than its Content-Length says.
const LengthWait = probation

// EndsInAWord reports whether more bytes could change the body's last value, as from 21 to 21.5.
func EndsInAWord(body []byte) bool {
	return len(body) > 0 && !bytes.ContainsAny(body[len(body)-1:], "}]> \r\n")
}

// ContinuesAWord reports whether the bytes that follow such a body belong to its last value. A blank or a line end does not.
func ContinuesAWord(more []byte) bool { return len(more) > 0 && more[0] > ' ' }

// mayGoOn reports whether too small a Content-Length could have cut the answer's last value.
func (a *Answer) mayGoOn() bool { return a.sized && EndsInAWord(a.Body) }
