package link

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// pipedServer is a scripted server in memory, so that time can be faked.
type pipedServer struct {
	client      *HTTP
	scheme      string
	header      http.Header
	connections atomic.Int32
}

// withPipedServer runs a test for each scheme, on fake time.
func withPipedServer(t *testing.T, script func(peer), test func(*testing.T, *pipedServer)) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	trust := certified.Client().Transport.(*http.Transport).TLSClientConfig
	bothSchemes(t, func(t *testing.T, scheme string) {
		synctest.Test(t, func(t *testing.T) {
			s := &pipedServer{scheme: scheme, header: http.Header{}}
			var serving sync.WaitGroup
			defer serving.Wait()
			s.client = newHTTP(HTTPOptions{TLS: trust}, func(context.Context, string) (net.Conn, error) {
				near, far := net.Pipe()
				if scheme == "https" {
					far = tls.Server(far, certified.TLS)
				}
				p := peer{Conn: far, in: bufio.NewReader(far), number: s.connections.Add(1)}
				serving.Go(func() {
					defer p.Close()
					script(p)
				})
				return near, nil
			})
			defer s.client.Close()
			test(t, s)
		})
	})
}

// ask makes requests for /1, /2 and so on, and returns the bodies, with ! for an error.
func (s *pipedServer) ask(method string, count int) string {
	var bodies []string
	for n := 1; n <= count; n++ {
		request, _ := NewRequest(method, fmt.Sprintf("%s://127.0.0.1/%d", s.scheme, n), nil)
		request.Header = s.header
		answer, err := s.client.Do(context.Background(), request)
		if err != nil {
			bodies = append(bodies, "!")
		} else {
			bodies = append(bodies, string(answer.Body))
		}
	}
	return strings.Join(bodies, " ")
}

// echoes answers each request with its path, and then calls after, until that reports false.
func echoes(after func(p peer, answer string, count int) bool) func(peer) {
	return func(p peer) {
		// A pipe has no buffer, so one goroutine reads while another writes.
		paths := make(chan string, 10)
		go func() {
			defer close(paths)
			for {
				request, err := http.ReadRequest(p.in)
				if err != nil {
					return
				}
				paths <- request.URL.Path[1:]
			}
		}()
		count := 0
		for path := range paths {
			count++
			_, _ = io.WriteString(p, okAnswer(path))
			if !after(p, okAnswer(path), count) {
				return
			}
		}
	}
}

func repeatsAfter(delay time.Duration) func(peer) {
	return echoes(func(p peer, answer string, _ int) bool {
		time.Sleep(delay)
		_, _ = io.WriteString(p, answer)
		return true
	})
}

var answersOnce = echoes(func(peer, string, int) bool { return true })

func TestAClientTakesNoCopyOfAnAnswerForTheNext(t *testing.T) {
	for _, c := range []struct {
		delay        time.Duration
		method, want string
	}{
		{time.Millisecond, http.MethodPost, "1 2 3 4"},
		{probation * 3 / 2, http.MethodGet, "1 2 3 4"},
		{probation * 3 / 2, http.MethodPost, "1 ! 3 4"},
	} {
		withPipedServer(t, repeatsAfter(c.delay), func(t *testing.T, s *pipedServer) {
			if got := s.ask(c.method, 4); got != c.want {
				t.Errorf("%s with copies after %v gave %q, want %q", c.method, c.delay, got, c.want)
			}
		})
	}
}

func TestASoundServerKeepsItsConnectionAndHasOneProbation(t *testing.T) {
	withPipedServer(t, answersOnce, func(t *testing.T, s *pipedServer) {
		began := time.Now()
		got := s.ask(http.MethodPost, 5)
		if took := time.Since(began); got != "1 2 3 4 5" || took != 2*probation || s.connections.Load() != 1 {
			t.Errorf("got %q in %v on %d connections", got, took, s.connections.Load())
		}
	})
}

func TestAServerThatHangsUpOnProbationIsNotDistrusted(t *testing.T) {
	// The first connection ends after one answer, and the second after two.
	script := echoes(func(p peer, _ string, count int) bool { return p.number > 2 || count < int(p.number) })
	withPipedServer(t, script, func(t *testing.T, s *pipedServer) {
		if got := s.ask(http.MethodPost, 6); got != "1 2 3 4 5 6" || s.connections.Load() != 3 {
			t.Errorf("got %q on %d connections", got, s.connections.Load())
		}
	})
}

func TestAClientThatAsksToCloseUsesNoConnectionAgain(t *testing.T) {
	withPipedServer(t, answersOnce, func(t *testing.T, s *pipedServer) {
		s.header.Set("Connection", "close")
		if got := s.ask(http.MethodPost, 3); got != "1 2 3" || s.connections.Load() != 3 {
			t.Errorf("got %q on %d connections", got, s.connections.Load())
		}
	})
}
