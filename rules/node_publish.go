package rules

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
)

// publishIdle is how long, at least, a connection to a broker is kept for the next message.
const publishIdle = time.Minute

type publishSettings struct {
	URL link.URL `yaml:"url,required" doc:"Address of the MQTT broker."`
	mqttconn.Settings
	Topic   string        `yaml:"topic,required" doc:"The topic; a template whose results cannot hold /, + or #."`
	Retain  bool          `yaml:"retain" doc:"Has the broker keep the message."`
	Body    string        `yaml:"body" enum:"record,values" doc:"What to send; the message's values if left out."`
	Timeout time.Duration `yaml:"timeout" range:"1ms,1m" doc:"The limit on each try."`
	retrySettings
}

// publishNode is an http node whose requests are publications, with the topic
// as their path, so that they wait, retry and are simulated in the same way.
type publishNode struct {
	httpNode
	broker  link.URL
	retain  bool
	options mqttconn.Options
}

func parsePublish(d *draft, at conf.Node) step {
	s := publishSettings{Body: "values", Timeout: 10 * time.Second, retrySettings: retrySettings{Backoff: time.Second}}
	if !at.Decode(&s) {
		return nil
	}
	s.URL.CheckScheme(at.Get("url"), mqttconn.Schemes...)
	path := d.template(at.Get("topic"), "/"+s.Topic)
	for i, text := range path.Texts {
		if strings.ContainsAny(text, "+#\x00") {
			at.Get("topic").Errorf("a topic cannot hold `+` or `#`")
		}
		path.Texts[i] = strings.ReplaceAll(url.PathEscape(text), "%2F", "/")
		if i == 0 {
			path.Texts[0] = "http://" + s.URL.Host + path.Texts[0]
		}
	}
	d.describe("%s %s", s.URL.Host, s.Topic)
	settings := httpSettings{Method: http.MethodPost, Body: s.Body, Timeout: s.Timeout, Burst: 1, retrySettings: s.retrySettings}
	return &publishNode{
		httpNode: httpNode{httpSettings: settings, url: path, check: checkTopic},
		broker:   s.URL, retain: s.Retain, options: s.Options(at, "tidegate"+rand.Text()[:15]),
	}
}

func checkTopic(u *url.URL) error {
	if strings.ContainsAny(u.Path, "+#\x00") || strings.Contains(u.EscapedPath(), "%2F") || u.Path == "/" {
		return errors.New("a value in the topic is empty, or holds `/`, `+` or `#`")
	}
	return nil
}

// start gives the node its connection, which lasts through reloads that leave the node alone.
func (n *publishNode) start(w *worker, in *instance) {
	n.httpNode.start(w, in)
	if in.own != nil {
		return
	}
	p := &publisher{node: n, dialling: make(chan struct{}, 1)}
	p.retired, p.retire = context.WithCancel(context.Background())
	in.own = p
	p.watch(w, in)
}

// publisher is an http.RoundTripper that publishes at QoS 1.
type publisher struct {
	node     *publishNode
	retired  context.Context // ends with a stop, or a reload that changes the node
	retire   context.CancelFunc
	dialling chan struct{} // holds one for whoever may dial

	mu    sync.Mutex
	conn  *mqttconn.Conn
	users int
	used  bool // since the last look
}

// watch closes the connection when it has been idle for a period, or when the node ends.
func (p *publisher) watch(w *worker, in *instance) {
	w.at(w.now.Mono+publishIdle.Milliseconds(), in, func(w *worker, early bool) {
		if early {
			p.retire()
		} else {
			p.watch(w, in)
		}
		if conn := p.takeIdle(); conn != nil {
			w.launch(func(context.Context) func(*worker) {
				conn.Close()
				return func(*worker) {}
			})
		}
	})
}

// takeIdle returns the connection if it is to be closed.
func (p *publisher) takeIdle() (conn *mqttconn.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users == 0 && (!p.used || p.retired.Err() != nil) {
		conn = p.conn
		p.conn = nil
	}
	p.used = false
	return conn
}

func (p *publisher) RoundTrip(request *http.Request) (*http.Response, error) {
	p.use(1)
	defer func() {
		p.use(-1)
		if p.retired.Err() == nil {
			return
		}
		if conn := p.takeIdle(); conn != nil {
			conn.Close()
		}
	}()
	conn, err := p.connect(request.Context())
	if err != nil {
		return nil, err
	}
	payload, _ := io.ReadAll(request.Body)
	err = conn.PublishWait(request.Context(), mqttconn.Publication{Topic: request.URL.Path[1:], Payload: payload, Retain: p.node.retain})
	if err == nil {
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	}
	if _, refused := errors.AsType[*mqttconn.Refusal](err); !refused {
		conn.Abort()
	}
	return nil, err
}

// use counts the publications under way, and returns the connection that they have.
func (p *publisher) use(more int) *mqttconn.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users += more
	p.used = true
	return p.conn
}

func (p *publisher) connect(ctx context.Context) (*mqttconn.Conn, error) {
	select {
	case p.dialling <- struct{}{}:
		defer func() { <-p.dialling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if conn := p.use(0); conn != nil && conn.Err() == nil {
		return conn, nil
	}
	conn, err := mqttconn.Dial(ctx, p.node.broker, p.node.options)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn = conn
	return conn, nil
}
