package link

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const patience = 30 * time.Second

func okAnswer(body string) string {
	return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

// scriptedServer hands its connections to a function, and counts them.
type scriptedServer struct {
	t           *testing.T
	poller      *Poller
	get         Poll
	connections atomic.Int32
}

// peer is the server's end of a connection. number counts from 1.
type peer struct {
	net.Conn
	in     *bufio.Reader
	number int32
}

// reply waits for a request, and sends the text. It reports false if the poller has hung up.
func (p peer) reply(text string) bool {
	if _, err := http.ReadRequest(p.in); err != nil {
		return false
	}
	_, _ = io.WriteString(p, text)
	return true
}

func newScriptedServer(t *testing.T, scheme string, script func(peer)) *scriptedServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var config *tls.Config
	if scheme == "https" {
		certified := httptest.NewTLSServer(nil)
		certified.Close()
		listener = tls.NewListener(listener, certified.TLS)
		config = certified.Client().Transport.(*http.Transport).TLSClientConfig
	}
	var address URL
	if err := address.UnmarshalText([]byte(scheme + "://" + listener.Addr().String())); err != nil {
		t.Fatal(err)
	}
	s := &scriptedServer{t: t, poller: NewPoller(address, config, 1000)}
	s.get, err = NewPoll(http.MethodGet, &address.URL, http.Header{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.poller.Close)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			p := peer{Conn: conn, in: bufio.NewReader(conn), number: s.connections.Add(1)}
			go func() {
				defer conn.Close()
				script(p)
			}()
		}
	}()
	return s
}

// poll returns the body, or the error as text.
func (s *scriptedServer) poll() string {
	answer, err := s.poller.Do(s.t.Context(), time.Now().Add(patience), s.get)
	if err != nil {
		return err.Error()
	}
	return string(answer.Body)
}

func (s *scriptedServer) want(body string, connections int32) {
	s.t.Helper()
	if got := s.poll(); got != body || s.connections.Load() != connections {
		s.t.Errorf("got %q on connection %d, want %q on %d", got, s.connections.Load(), body, connections)
	}
}

// watchNow spares a test the wait for the watch.
func (s *scriptedServer) watchNow() {
	if s.poller.kept.watchTimer.Stop() {
		go s.poller.kept.watch()
	}
}

func bothSchemes(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) { test(t, scheme) })
	}
}

func gzipAnswer(body string) string {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(packer, body)
	_ = packer.Close()
	return strings.Replace(okAnswer(packed.String()), "\r\n", "\r\nContent-Encoding: gzip\r\n", 1)
}

func TestAPollerKeepsItsConnectionOnlyAfterAWholeAnswer(t *testing.T) {
	const chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	const tooLarge = "the answer is over the limit of 1000 bytes"
	full := strings.Repeat("1", 1000)
	cases := map[string]struct {
		answer, want string
		kept         bool
	}{
		"a length":            {okAnswer("21.5"), "21.5", true},
		"chunks":              {chunked + "2\r\n21\r\n2\r\n.5\r\n0\r\nNote: x\r\n\r\n", "21.5", true},
		"gzip":                {gzipAnswer(full), full, true},
		"an interim answer":   {"HTTP/1.1 103 Early Hints\r\n\r\n" + okAnswer("21.5"), "21.5", true},
		"an error":            {"HTTP/1.1 500 Oops\r\nContent-Length: 1\r\n\r\n7", "the server answered 500 Internal Server Error", true},
		"asked to close":      {"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 1\r\n\r\n7", "7", false},
		"answered twice":      {okAnswer("21.5") + okAnswer("old"), "21.5", false},
		"too large":           {okAnswer(full + okAnswer("old")), tooLarge, false},
		"too large, unpacked": {gzipAnswer(full + "1"), tooLarge, false},
		"broken chunks":       {chunked + "2\r\n21xx" + okAnswer("old"), "malformed chunked encoding", false},
		"endless headers": {"HTTP/1.1 200 OK\r\n" + strings.Repeat("A: b\r\n", 20_000),
			"the answer's headers are over the limit of 65536 bytes", false},
		"endless interim answers": {strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", 5000),
			"the answer's headers are over the limit of 65536 bytes", false},
	}
	bothSchemes(t, func(t *testing.T, scheme string) {
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				s := newScriptedServer(t, scheme, func(p peer) {
					if p.number == 1 {
						p.reply(c.answer)
					}
					p.reply(okAnswer("next"))
				})
				s.want(c.want, 1)
				if c.kept {
					s.want("next", 1)
				} else {
					s.want("next", 2)
				}
			})
		}
	})
}

func TestWhatComesBetweenPollsIsNotTakenForAnAnswer(t *testing.T) {
	bothSchemes(t, func(t *testing.T, scheme string) {
		for _, watched := range []bool{false, true} {
			polled := make(chan struct{})
			sent := make(chan struct{})
			s := newScriptedServer(t, scheme, func(p peer) {
				if p.number == 1 {
					p.reply(okAnswer("first"))
					<-polled
					_, _ = io.WriteString(p, okAnswer("old"))
					close(sent)
				}
				p.reply(okAnswer("next"))
			})
			s.want("first", 1)
			if watched {
				s.watchNow()
			}
			close(polled)
			<-sent
			s.want("next", 2)
		}
	})
}

// gathered sends all that is written to it in one packet.
type gathered struct {
	net.Conn
	held *bytes.Buffer // nil while writes pass
}

func (g *gathered) Write(p []byte) (int, error) {
	if g.held == nil {
		return g.Conn.Write(p)
	}
	return g.held.Write(p)
}

func TestASecondAnswerInTheBufferOfTLSIsNotTaken(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	s := newScriptedServer(t, "http", func(p peer) {
		raw := &gathered{Conn: p.Conn}
		p.Conn = tls.Server(raw, certified.TLS)
		p.in = bufio.NewReader(p.Conn)
		if p.number == 1 {
			p.reply("")
			raw.held = new(bytes.Buffer)
			_, _ = io.WriteString(p, okAnswer("first"))
			_, _ = io.WriteString(p, okAnswer("old"))
			_, _ = raw.held.WriteTo(raw.Conn)
			raw.held = nil
		}
		p.reply(okAnswer("next"))
	})
	s.poller.server.Scheme = "https"
	s.poller.tls = certified.Client().Transport.(*http.Transport).TLSClientConfig
	s.want("first", 1)
	s.want("next", 2)
}

func TestAServerThatSendsMoreSoonAfterItsAnswerGetsAConnectionForEachPoll(t *testing.T) {
	for _, more := range []string{okAnswer("old"), "\r\n"} {
		s := newScriptedServer(t, "http", func(p peer) {
			for p.reply(okAnswer(fmt.Sprint(p.number))) {
				time.Sleep(time.Millisecond)
				_, _ = io.WriteString(p, more)
			}
		})
		for poll := int32(1); poll <= 4; poll++ {
			s.want(fmt.Sprint(poll), poll)
		}
	}
}

func TestALateCopyIsKnownByTheAnswerThatFollowsIt(t *testing.T) {
	s := newScriptedServer(t, "http", func(p peer) {
		p.reply(okAnswer(fmt.Sprint(p.number)))
		p.reply(okAnswer("old"))
		_, _ = io.WriteString(p, okAnswer("real"))
	})
	for poll := int32(1); poll <= 3; poll++ {
		s.want(fmt.Sprint(poll), poll)
	}
}

func TestWhatCrossesARequestAndCannotBeItsAnswerIsPassedOver(t *testing.T) {
	for _, crossing := range []string{"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n", "\r\n" + okAnswer("7")} {
		s := newScriptedServer(t, "http", func(p peer) {
			p.reply(okAnswer(fmt.Sprint(p.number)))
			p.reply(crossing)
		})
		for poll := int32(1); poll <= 3; poll++ {
			s.want(fmt.Sprint(poll), poll)
		}
	}
}

func TestARequestToCloseIsKeptWhateverTheServerSays(t *testing.T) {
	s := newScriptedServer(t, "http", func(p peer) {
		for p.reply(okAnswer("7")) {
		}
	})
	s.get, _ = NewPoll(http.MethodGet, &s.poller.server.URL, http.Header{"Connection": {"close"}}, nil)
	s.want("7", 1)
	s.want("7", 2)
}

func TestAWatchedConnectionIsUsedAgain(t *testing.T) {
	bothSchemes(t, func(t *testing.T, scheme string) {
		s := newScriptedServer(t, scheme, func(p peer) {
			for p.reply(okAnswer("7")) {
			}
		})
		for range 20 {
			s.want("7", 1)
			s.watchNow()
		}
	})
}

func TestAPollerHangsUpWhenTheServerDoes(t *testing.T) {
	ended := make(chan error, 1)
	s := newScriptedServer(t, "http", func(p peer) {
		p.reply(okAnswer("7"))
		_ = p.Conn.(*net.TCPConn).CloseWrite()
		_ = p.SetDeadline(time.Now().Add(patience))
		_, err := p.in.ReadByte()
		ended <- err
	})
	s.want("7", 1)
	s.watchNow()
	if err := <-ended; !errors.Is(err, io.EOF) {
		t.Errorf("the server saw %v, and no end", err)
	}
}

func TestAPollIsSentAgainOnlyOnceAndOnlyFromAKeptConnection(t *testing.T) {
	s := newScriptedServer(t, "http", func(p peer) {
		if p.number <= 2 {
			p.reply(okAnswer("7"))
		}
		p.reply("")
	})
	s.want("7", 1)
	s.want("7", 2)
	s.want("the server hung up without an answer", 3)
	s.want("the server hung up without an answer", 4)
}

func TestALateAnswerIsNotTakenForTheNext(t *testing.T) {
	for want, timeout := range map[error]time.Duration{context.DeadlineExceeded: 50 * time.Millisecond, context.Canceled: patience} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s := newScriptedServer(t, "http", func(p peer) {
			if p.number > 1 {
				p.reply(okAnswer("next"))
				return
			}
			p.reply(okAnswer("first"))
			p.reply("")
			if timeout == patience {
				cancel()
			}
			p.reply(okAnswer("late"))
		})
		s.want("first", 1)
		s.poller.proven = true
		if _, err := s.poller.Do(ctx, time.Now().Add(timeout), s.get); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		s.want("next", 2)
	}
}

func TestAContextEndsOnlyItsOwnPoll(t *testing.T) {
	earlier, cancelEarlier := context.WithCancel(t.Context())
	own, cancelOwn := context.WithCancel(t.Context())
	watched := func(p *Poller) int {
		p.interrupter.mu.Lock()
		defer p.interrupter.mu.Unlock()
		return len(p.interrupter.watches)
	}
	asked := make(chan struct{})
	answer := make(chan struct{})
	s := newScriptedServer(t, "http", func(p peer) {
		p.reply(okAnswer("first"))
		p.reply("")
		close(asked)
		<-answer
		_, _ = io.WriteString(p, okAnswer("second"))
		p.reply("")
		cancelOwn()
		p.reply("")
	})
	s.poller.proven = true
	go func() {
		<-asked
		cancelEarlier()
		for watched(s.poller) > 1 {
			time.Sleep(time.Millisecond)
		}
		close(answer)
	}()
	for _, ctx := range []context.Context{earlier, own} {
		if _, err := s.poller.Do(ctx, time.Now().Add(patience), s.get); err != nil {
			t.Fatal(err)
		}
	}
	deadline := time.Now().Add(patience)
	if _, err := s.poller.Do(own, deadline, s.get); !errors.Is(err, context.Canceled) || time.Now().After(deadline) {
		t.Errorf("got %v with %v to go, want it canceled at once", err, time.Until(deadline))
	}
	if got := s.connections.Load(); got != 1 {
		t.Errorf("it took %d connections", got)
	}
}

func TestAnAnswerThatIsLongerThanItSaysIsRefused(t *testing.T) {
	const closing = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n"
	refused := errGoesOn.Error()
	for name, c := range map[string]struct{ first, later, want string }{
		"at once":             {okAnswer("21") + ".5", "", refused},
		"a moment later":      {okAnswer("21"), ".5", refused},
		"before a close":      {closing + "21", ".5", refused},
		"only by a line end":  {okAnswer("21.5") + "\r\n", "", "21.5"},
		"after a whole value": {okAnswer("[21.5]") + "x", "", "[21.5]"},
	} {
		t.Run(name, func(t *testing.T) {
			bothSchemes(t, func(t *testing.T, scheme string) {
				s := newScriptedServer(t, scheme, func(p peer) {
					for p.reply(c.first) {
						_, _ = io.WriteString(p, c.later)
					}
				})
				s.want(c.want, 1)
				s.want(c.want, 2)
			})
		})
	}
}

func TestAPostHasAConnectionOfItsOwnAndIsSentOnce(t *testing.T) {
	bodies := make(chan string, 10)
	s := newScriptedServer(t, "http", func(p peer) {
		if p.number == 1 {
			p.reply(okAnswer("first"))
		}
		if request, err := http.ReadRequest(p.in); err == nil {
			body, _ := io.ReadAll(request.Body)
			bodies <- string(body)
		}
	})
	s.want("first", 1)
	var err error
	s.get, err = NewPoll(http.MethodPost, &s.poller.server.URL, http.Header{}, []byte("what=all"))
	if err != nil {
		t.Fatal(err)
	}
	s.want("the server hung up without an answer", 2)
	if got := <-bodies; got != "what=all" || len(bodies) > 0 {
		t.Errorf("the server got %q, and %d more", got, len(bodies))
	}
}

func TestALengthWithASpaceBeforeItsColonIsNamedAtTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		go peer{Conn: far, in: bufio.NewReader(far)}.reply("HTTP/1.1 200 OK\r\ncontent-length : 4\r\n\r\n21.5")
		p := &Poller{kept: newKeptConn(near), maxAnswer: 1000}
		defer p.Close()
		_, err := p.ask(t.Context(), time.Now().Add(time.Second), Poll{text: []byte("GET / HTTP/1.1\r\n\r\n")})
		if err == nil || !strings.Contains(err.Error(), "`Content-Length` has a space before the colon") {
			t.Errorf("got %v", err)
		}
	})
}
