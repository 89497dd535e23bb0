package http

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"tidegate/edge/uplink"
	"tidegate/edge/uplink/shape"
	"tidegate/internal/hint"
	"tidegate/internal/inert"
	"tidegate/internal/link"
	"tidegate/internal/secret"
	"tidegate/internal/version"
)

const (
	// gzipFrom is the size from which compression saves more than its own header costs.
	gzipFrom = 512
	// plainPeriod is how long bodies go uncompressed to a server that may not understand gzip.
	plainPeriod = time.Hour
	// longestWait bounds Retry-After, so that one wrong header cannot silence a site for days.
	longestWait = time.Hour
	// reasonPeriod is how long the words of one refusal stand for the next ones with its status.
	reasonPeriod = time.Minute
)

// compression is what is known of a server's support for gzip, which HTTP has no way to ask about.
type compression struct {
	proven     bool
	plainUntil time.Time
	writer     *gzip.Writer
	buffer     bytes.Buffer
}

func (z *compression) compress(body []byte) []byte {
	z.buffer.Reset()
	if z.writer == nil {
		z.writer, _ = gzip.NewWriterLevel(&z.buffer, gzip.BestSpeed)
	}
	z.writer.Reset(&z.buffer)
	// Writing to memory cannot fail.
	_, _ = z.writer.Write(body)
	_ = z.writer.Close()
	return z.buffer.Bytes()
}

// post returns nil, a Refusal, or why there was no answer.
func (c *conn) post(part shape.Part, began time.Time) error {
	z := &c.compression
	compress := len(part.Body) >= gzipFrom && time.Now().After(z.plainUntil) && (c.Gzip == nil || *c.Gzip)
	answer, err := c.request(part, compress, began)
	if compress && c.Gzip == nil && !z.proven && answer != nil {
		switch answer.Code {
		case http.StatusBadRequest, http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
			answer, err = c.request(part, false, began)
			if taken(answer) {
				z.plainUntil = time.Now().Add(plainPeriod)
			}
		case http.StatusInternalServerError:
			z.plainUntil = time.Now().Add(plainPeriod) // it may have choked on the body
		default:
			z.proven = taken(answer)
		}
	}
	switch {
	case answer == nil:
		return err
	case taken(answer):
		return nil
	default:
		return c.refusal(answer, err)
	}
}

func taken(a *link.Answer) bool { return a != nil && a.Code/100 == 2 }

func (c *conn) request(part shape.Part, compress bool, began time.Time) (*link.Answer, error) {
	body := part.Body
	if compress {
		body = c.compression.compress(body)
	}
	// A server may answer while net/http is still reading the body, whose memory is used again.
	request, err := link.NewRequest(c.Method, target(c.server, part.Address), bytes.Clone(body))
	if err != nil {
		return nil, &uplink.Refusal{Reason: "its path does not make a URL", Permanent: true}
	}
	request.Header.Set("User-Agent", "tidegate/"+version.Version)
	request.Header.Set("Content-Type", "application/json")
	if part.Text {
		request.Header.Set("Content-Type", "text/plain; charset=utf-8")
	} else if c.shape == nil {
		request.Header.Set("Tidegate-Gateway", link.Escape(c.gateway)) // records do not name it
	}
	if compress {
		request.Header.Set("Content-Encoding", "gzip")
	}
	// An empty key is not sent. It lets net/http try again if the server has just closed a kept connection.
	request.Header["Idempotency-Key"] = nil
	maps.Copy(request.Header, c.header)
	request.Host = c.header.Get("Host")

	c.progress.Sending(len(body), began)
	defer c.progress.Answered(began)
	return c.client.Do(c.ctx, request)
}

// serverFailure is a refusal with a status of 500 or more.
type serverFailure struct{ error }

func (f serverFailure) Unwrap() error { return f.error }

// reason is the words of a recent permanent refusal. Reports are summed
// up by their reason, so it must not vary with each message.
type reason struct {
	code int
	text string
	at   time.Time
}

// refusal takes an answer that is not 2xx, and the error that came with it.
func (c *conn) refusal(answer *link.Answer, err error) error {
	text := err.Error()
	if words := strings.Join(strings.Fields(secret.Hide(string(answer.Body))), " "); words != "" {
		text += ": " + inert.Text(fmt.Sprintf("%.300s", words))
	}
	if contentIsAtFault(answer.Code) {
		if c.reason.code != answer.Code || time.Since(c.reason.at) > reasonPeriod {
			c.reason = reason{code: answer.Code, text: text, at: time.Now()}
		}
		return &uplink.Refusal{Reason: c.reason.text, Permanent: true}
	}
	refusal := &uplink.Refusal{Reason: text, After: min(answer.RetryAfter(), longestWait)}
	switch code := answer.Code; {
	case code == http.StatusTooManyRequests:
		// Where requests are rationed, each must be a full batch.
		refusal.After = max(refusal.After, time.Second)
		return hint.With(refusal, "set `linger` or `max_rate` to make fewer requests")
	case code >= 500:
		return serverFailure{refusal}
	case answer.TryLater():
		return refusal
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return hint.With(refusal, "check the login, and that it may write")
	case code/100 == 3:
		return hint.With(refusal, "redirects are not followed, so give the final address as `url`")
	default:
		return hint.With(refusal, "check the URL's path and query, and the method")
	}
}

// contentIsAtFault tells "never" from all that time or an operator can mend.
func contentIsAtFault(code int) bool {
	switch code {
	case http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge,
		http.StatusRequestURITooLong, http.StatusUnprocessableEntity:
		return true
	}
	return false
}
