package httpdevice

import (
	"cmp"
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/payload"
	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/link"
	"tidegate/internal/message"
)

const (
	formType = "application/x-www-form-urlencoded"
	// MinToken is the length of the shortest token for pushes.
	MinToken = 12
)

type pushSettings struct {
	Listen       string        `yaml:"listen,required" doc:"Address and port to listen at, such as 0.0.0.0:8081."`
	Path         string        `yaml:"path" doc:"Path that the device sends to; by default a slash and its name."`
	Token        conf.Secret   `yaml:"token,required" doc:"What the device gives as a bearer token, a password, or token in the query."`
	Device       payload.Path  `yaml:"device" doc:"JSON path, in a push, of the id of the device that it is from."`
	OfflineAfter time.Duration `yaml:"offline_after" range:"100ms," doc:"Time without a reading after which the device is offline."`
}

func (p *pushSettings) check(n conf.Node, device string) {
	p.Path = cmp.Or(p.Path, "/"+device)
	_, port, _ := net.SplitHostPort(p.Listen)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		n.Get("listen").Errorf("`listen` is an address and a port, such as 0.0.0.0:8081")
	}
	if !strings.HasPrefix(p.Path, "/") || strings.Contains(p.Path, "?") {
		n.Get("path").Errorf("`path` starts with a slash, and has no query")
	}
	if len(p.Token) < MinToken {
		n.Get("token").Errorf("`token` needs at least %d characters", MinToken)
	}
}

// inbox is what a device has pushed.
type inbox struct {
	listener *listener

	mu      sync.Mutex
	closed  bool
	last    *message.Message
	lastAt  time.Time
	senders map[string]*sender // by id; an entry for one device has one, with no id
	arrival chan struct{}      // closed by the next reading
}

func (d *device) openInbox(host *drivers.Host) {
	l, release := drivers.Share(host, listenKey(d.Push.Listen), func() *listener {
		return &listener{address: d.Push.Listen, devices: map[string]*device{}}
	})
	d.inbox = &inbox{listener: l, senders: map[string]*sender{}, arrival: make(chan struct{})}
	if d.Push.Device == nil {
		d.inbox.senders[""] = &sender{feed: d.feed, heard: time.Now()}
	}
	l.add(d)
	d.releases = append(d.releases, d.closeInbox, release)
}

func (d *device) closeInbox() {
	d.inbox.listener.remove(d)
	d.inbox.mu.Lock()
	defer d.inbox.mu.Unlock()
	d.inbox.closed = true
}

// watchPushes keeps trying to open the port, and notices a silent device.
func (d *device) watchPushes(ctx context.Context) {
	checks := time.Tick(min(cmp.Or(d.Push.OfflineAfter/4, time.Second), time.Second))
	for {
		err := d.inbox.listener.start()
		if err == nil && d.Push.Device != nil {
			d.feed.Heard()
		}
		switch {
		case err != nil:
			d.feed.Failed(drivers.LinkFault(err))
		case d.Push.OfflineAfter == 0:
			checks = nil
		default:
			d.checkSilence()
		}
		select {
		case <-checks:
		case <-ctx.Done():
			return
		}
	}
}

var errClosed = errors.New("the device is being reloaded; send it again")

// servePush answers 200 once the reading has been buffered, filtered out or counted as dropped.
func (d *device) servePush(w http.ResponseWriter, r *http.Request) {
	if !d.Push.admits(r) {
		d.feed.Reject(hint.New("a push had no token, or a wrong one", "give the device the token in `push.token`"))
		w.Header().Set("WWW-Authenticate", `Basic realm="tidegate"`)
		http.Error(w, "the token is missing or wrong", http.StatusUnauthorized)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodPost && r.Method != http.MethodPut {
		w.Header().Set("Allow", "GET, POST, PUT")
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	settled := make(chan struct{})
	body, err := d.pushedBody(w, r)
	if err == nil {
		err = d.takePush(body, sync.OnceFunc(func() { close(settled) }))
	}
	if err != nil {
		d.refusePush(w, err)
		return
	}
	select {
	case <-settled:
	case <-r.Context().Done():
		w.WriteHeader(http.StatusAccepted)
	case <-time.After(pushTimeout / 2):
		w.WriteHeader(http.StatusAccepted)
	}
}

func (d *device) refusePush(w http.ResponseWriter, err error) {
	if errors.Is(err, errClosed) {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	status := http.StatusBadRequest
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		status = http.StatusRequestEntityTooLarge
		err = fmt.Errorf("it is over the limit of %d KiB", d.MaxKiB)
	}
	d.feed.Reject(fmt.Errorf("a push: %w", err))
	http.Error(w, hidden([]byte(err.Error())), status)
}

func (p *pushSettings) admits(r *http.Request) bool {
	_, password, _ := r.BasicAuth()
	_, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return slices.ContainsFunc([]string{bearer, password, r.URL.Query().Get("token")}, func(given string) bool {
		return subtle.ConstantTimeCompare([]byte(given), []byte(p.Token)) == 1
	})
}

// pushedBody returns the body of a push. A form, or the query of a push without a body, is given as a JSON object.
func (d *device) pushedBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(d.MaxKiB)<<10))
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("it was cut short")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, fmt.Errorf("it was not whole after %v; its Content-Length may be too large", pushTimeout)
	case err != nil:
		return nil, err
	case r.Header.Get("Content-Encoding") != "":
		return nil, errors.New("it is compressed")
	case isLongerThanStated(r, body):
		return nil, errors.New("it is longer than its Content-Length says, so a value in it may be cut short")
	case len(body) == 0:
		return formAsJSON(r.URL.RawQuery)
	case strings.HasPrefix(r.Header.Get("Content-Type"), formType) && contentType(body) == formType:
		return formAsJSON(strings.TrimSpace(string(body)))
	}
	return body, nil
}

// isLongerThanStated waits for more only if that could change the body's last value.
func isLongerThanStated(r *http.Request, body []byte) bool {
	conn := r.Context().Value(connKey{}).(*pushConn)
	return r.ContentLength > 0 && link.EndsInAWord(body) && conn.goesOn(r.Context(), len(body))
}

func formAsJSON(text string) ([]byte, error) {
	form, err := url.ParseQuery(text)
	if err != nil {
		return nil, errors.New("its query or form is not well formed")
	}
	delete(form, "token")
	object := map[string]any{}
	for key, values := range form {
		if len(values) > 1 {
			return nil, fmt.Errorf("it gives %.40q twice", key)
		}
		object[key] = values[0]
		if _, err := message.ParseNumber(values[0]); err == nil && json.Valid([]byte(values[0])) {
			object[key] = json.RawMessage(values[0])
		}
	}
	return json.Marshal(object)
}

func (d *device) takePush(body []byte, receipt func()) error {
	if d.trace != nil {
		drivers.Tracef(d.trace, "< push %+.1000q", hidden(body))
	}
	in := d.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return errClosed
	}
	if !d.readable() {
		return errors.New("the device has no points that can be read")
	}
	m, err := d.decode(body)
	if err != nil {
		return err
	}
	from, err := d.senderOf(body)
	if err != nil {
		return err
	}
	from.heard = time.Now()
	m.Device = from.feed.Name()
	in.last = copyOf(m)
	in.lastAt = from.heard
	close(in.arrival)
	in.arrival = make(chan struct{})
	m.Receipt = receipt
	from.feed.Report(m, d.attributes)
	return nil
}
