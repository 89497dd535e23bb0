package link

import (
	"bytes"
	"strconv"

	"golang.org/x/net/http/httpguts"
)

// plainHead reads the head of the usual answer to a poll: a 200 that gives its length, is not compressed and keeps
// its connection. It reports false for any other, and if text holds only a part of the head. Unlike
// http.ReadResponse it builds no map of the headers, which is about a fifteenth of the CPU of a small poll.
func plainHead(text []byte) (headLength, bodyLength int, ok bool) {
	const lineEnd = "\r\n"
	rest, ok := bytes.CutPrefix(text, []byte("HTTP/1.1 200 OK"+lineEnd))
	if !ok {
		return 0, 0, false
	}
	bodyLength = -1
	for !bytes.HasPrefix(rest, []byte(lineEnd)) {
		line, after, whole := bytes.Cut(rest, []byte(lineEnd))
		name, value, named := bytes.Cut(line, []byte(": "))
		if !whole || !named || !httpguts.ValidHeaderFieldName(string(name)) || !httpguts.ValidHeaderFieldValue(string(value)) {
			return 0, 0, false
		}
		switch {
		case isWord(name, "Content-Length"):
			length, err := strconv.ParseUint(string(value), 10, 30)
			if err != nil || bodyLength >= 0 {
				return 0, 0, false
			}
			bodyLength = int(length)
		case isWord(name, "Connection") && !isWord(value, "keep-alive"),
			isWord(name, "Transfer-Encoding"),
			isWord(name, "Content-Encoding"):
			return 0, 0, false
		}
		rest = after
	}
	return len(text) - len(rest) + len(lineEnd), bodyLength, bodyLength >= 0
}

func isWord(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}
