package link

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Write is a request that may switch something, even if it is a GET.
type Write struct {
	Method string
	URL    *url.URL
	Header http.Header
	Body   []byte
	// Ready, if set, is called once there is a connection, which may have taken long. If it fails, nothing is sent.
	Ready func() error
	// UsesAnswer says that the answer's body matters, so one that is longer than it says is an error.
	UsesAnswer bool
}

// Write sends w at most once, on a connection of its own, and answers as Do does. ctx must have a deadline.
func (p *Poller) Write(ctx context.Context, w Write) (*Answer, error) {
	request, err := encodeRequest(w.Method, w.URL, w.Header, w.Body, true)
	if err != nil {
		return nil, err
	}
	conn, err := new(Meter).DialURL(ctx, p.server, p.tls)
	if err != nil {
		return nil, withoutSecrets(err)
	}
	socket := Socket(conn)
	defer socket.Close()
	if w.Ready != nil {
		if err := w.Ready(); err != nil {
			return nil, err
		}
	}
	// After an ordinary close, the kernel would go on trying to deliver a write that has timed out.
	_ = socket.SetLinger(0)
	own := newKeptConn(conn)
	own.wantsHeader = true
	stop := context.AfterFunc(ctx, own.interrupt)
	defer stop()
	answer, _, err := own.exchange(request, p.maxAnswer)
	if answer == nil {
		return nil, exchangeError(ctx, err)
	}
	if err == nil && w.UsesAnswer && (len(answer.Body) == 0 || answer.mayGoOn()) {
		err = checkWriteLength(ctx, own)
	}
	_ = socket.SetLinger(-1)
	own.close()
	return answer, exchangeError(ctx, err)
}

// checkWriteLength fails if the answer goes on. The wait ends when the server hangs up, as it was asked to.
func checkWriteLength(ctx context.Context, conn *keptConn) error {
	deadline, _ := ctx.Deadline()
	if conn.goesOn(min(LengthWait, time.Until(deadline)/4)) {
		return errGoesOn
	}
	return ctx.Err() // which may have cut the wait short
}
