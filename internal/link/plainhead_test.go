package link

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
)

// heads are what follows the status line, each with whether it is plain.
var heads = map[string]bool{
	"Content-Length: 2\r\n\r\n":                                          true,
	"Server: x\r\ncontent-length: 2\r\nConnection: Keep-Alive\r\n\r\n":   true,
	"Content-Length: 2\r\n":                                              false,
	"Content-Length: 2\n\n":                                              false,
	"Server: x\r\n\r\n":                                                  false,
	"Content-Length: +2\r\n\r\n":                                         false,
	"Content-Length: 2\r\nContent-Length: 3\r\n\r\n":                     false,
	"Content-Length: 2\r\n 0: 0\r\n\r\n":                                 false,
	"Content-Length: 2\r\nConnection: close\r\n\r\n":                     false,
	"Content-Length: 2\r\nContent-Encoding: gzip\r\n\r\n":                false,
	"Content-Length: 2\r\nTRANSFER-ENCODING: chunked\r\n\r\n":            false,
	"Content-Length: 2\r\nServer: x\nTransfer-Encoding: chunked\r\n\r\n": false,
}

func TestWhichHeadsArePlain(t *testing.T) {
	for head, want := range heads {
		if _, _, got := plainHead([]byte("HTTP/1.1 200 OK\r\n" + head)); got != want {
			t.Errorf("%q: got %v, want %v", head, got, want)
		}
	}
}

func FuzzPlainHeadAgreesWithGo(f *testing.F) {
	for head := range heads {
		f.Add("HTTP/1.1 200 OK\r\n" + head + "21")
	}
	f.Fuzz(func(t *testing.T, text string) {
		headLength, bodyLength, ok := plainHead([]byte(text))
		if !ok {
			return
		}
		in := bufio.NewReader(strings.NewReader(text))
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		defer response.Body.Close()
		rest, _ := io.ReadAll(in)
		if response.StatusCode != http.StatusOK || response.Close || response.Header.Get("Content-Encoding") != "" ||
			response.ContentLength != int64(bodyLength) || string(rest) != text[headLength:] {
			t.Errorf("%q: a head of %d and a body of %d, where Go has %+v before %q", text, headLength, bodyLength, response, rest)
		}
	})
}
