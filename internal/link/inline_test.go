package link

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
)

func TestPollingOnAKeptConnection(t *testing.T) {
	answer := func(header, body string) string {
		return fmt.Sprintf("HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s", header, len(body), body)
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, "d")
	_ = packer.Close()
	// The server's answers on each connection in turn. An empty one hangs up.
	connections := [][]string{
		{answer("", "a"), "HTTP/1.1 103 Early Hints\r\n\r\n" + answer("", "b") + answer("", "unasked")},
		{answer("", "c"), ""},
		{answer("Content-Encoding: gzip\r\n", packed.String()), answer("X: "+strings.Repeat("x", maxHeaderBytes)+"\r\n", "e")},
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	defer serving.Wait()
	defer listener.Close()
	serving.Go(func() {
		for _, answers := range connections {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			in := bufio.NewReader(conn)
			for _, text := range answers {
				_, _ = http.ReadRequest(in)
				_, _ = io.WriteString(conn, text)
			}
			_ = conn.Close()
		}
	})
	client := NewHTTP(HTTPOptions{PlainPolls: true})
	defer client.Close()
	request, _ := NewRequest(http.MethodGet, "http://"+listener.Addr().String(), nil)
	for _, want := range []string{"a", "b", "c", "d"} {
		if got, err := client.Do(t.Context(), request); err != nil || string(got.Body) != want {
			t.Fatalf("got %+v (%v), want %s", got, err, want)
		}
	}
	if _, err := client.Do(t.Context(), request); err == nil {
		t.Error("headers past the limit were taken")
	}
}
