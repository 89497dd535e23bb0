package nodes

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"tidegate/internal/conf"
	"tidegate/internal/link"
	"tidegate/internal/mqttconn"
	"tidegate/rules"
	"tidegate/rules/formula"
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
	rules.Retry
}

type publishNode struct {
	publishSettings
	topic   formula.Template
	options mqttconn.Options
}

// wildcards are what no topic of a publication may hold.
const wildcards = "+#\x00"

func buildPublish(b *rules.Builder, at conf.Node) rules.Step {
	s := publishSettings{Body: "values", Timeout: 10 * time.Second, Retry: rules.Retry{Backoff: time.Second}}
	if !at.Decode(&s) {
		return nil
	}
	s.URL.CheckScheme(at.Get("url"), mqttconn.Schemes...)
	n := &publishNode{publishSettings: s, topic: b.Template(at.Get("topic"), s.Topic)}
	if strings.ContainsAny(strings.Join(n.topic.Texts, ""), wildcards) {
		at.Get("topic").Errorf("a topic cannot hold `+` or `#`")
	}
	n.options = s.Options(at, "tidegate"+rand.Text()[:15])
	b.Describe("%s %s", s.URL.Host, s.Topic)
	return newOutbox(n, 1, s.Timeout, s.Retry)
}

// Start gives the node its publisher, which lasts through reloads that leave the node alone.
func (n *publishNode) Start(node *rules.Node) {
	p := rules.PerNode[publisher](node)
	if p.retired != nil {
		return
	}
	p.broker = n.URL
	p.options = n.options
	p.dialling = make(chan struct{}, 1)
	p.retired, p.retire = context.WithCancel(context.Background())
	p.watch(node)
}

func (n *publishNode) topicFor(msg *rules.Message) (string, error) {
	var values string
	topic, err := msg.Expand(n.topic, func(value string) string {
		values += value
		return value
	})
	if err == nil && (topic == "" || strings.ContainsAny(values, "/"+wildcards)) {
		err = errors.New("a value in the topic is empty, or holds `/`, `+` or `#`")
	}
	return topic, err
}

func (n *publishNode) prepare(node *rules.Node, msg *rules.Message) (sendFunc, error) {
	topic, err := n.topicFor(msg)
	if err != nil {
		return nil, err
	}
	publication := mqttconn.Publication{Topic: topic, Retain: n.Retain}
	if n.Body == "record" {
		publication.Payload = msg.AppendJSON(nil)
	} else {
		publication.Payload = valuesJSON(msg)
	}
	p := rules.PerNode[publisher](node)
	return func(ctx context.Context) func() rules.Outcome {
		err := node.Retry(p.retired, n.Retry, func() (again bool, _ error) {
			if peers := node.Peers(); peers != nil {
				return true, peers.Publish(n.URL.Host, topic, publication.Payload)
			}
			ctx, cancel := context.WithTimeout(ctx, n.Timeout)
			defer cancel()
			return true, p.publish(ctx, publication)
		})
		return func() rules.Outcome {
			if err == nil {
				setStatus(msg, http.StatusOK)
			}
			return rules.Failed(err)
		}
	}, nil
}

func (*publishNode) unsent(_ *rules.Node, _ *rules.Message, err error) rules.Outcome {
	return rules.Failed(err)
}

// publisher is one node's connection to its broker, which is made when it is needed.
type publisher struct {
	broker   link.URL
	options  mqttconn.Options
	retired  context.Context // ends with a stop, or a reload that changes the node
	retire   context.CancelFunc
	dialling chan struct{} // holds one for whoever may dial

	mu    sync.Mutex
	conn  *mqttconn.Conn
	users int
	used  bool // since the last look
}

// watch closes the connection when it has been idle for a period, or when the node ends.
func (p *publisher) watch(node *rules.Node) {
	node.At(node.Now().Mono+publishIdle.Milliseconds(), func(early bool) {
		if early {
			p.retire()
		} else {
			p.watch(node)
		}
		if conn := p.takeIdle(); conn != nil {
			node.Go(func(context.Context) func() {
				conn.Close()
				return func() {}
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

// publish sends at QoS 1, and waits for the acknowledgement.
func (p *publisher) publish(ctx context.Context, publication mqttconn.Publication) error {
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
	conn, err := p.connect(ctx)
	if err != nil {
		return err
	}
	err = conn.PublishWait(ctx, publication)
	if _, refused := errors.AsType[*mqttconn.Refusal](err); err != nil && !refused {
		conn.Abort()
	}
	return err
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
	conn, err := mqttconn.Dial(ctx, p.broker, p.options)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conn = conn
	return conn, nil
}
