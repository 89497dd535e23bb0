// Package mqttconn is one MQTT connection, of version 5 or 3.1.1, with a clean
// session. It never reconnects or resends, so a success of Publish, which uses
// QoS 1, always means that the broker acknowledged.
package mqttconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	paho3 "github.com/eclipse/paho.mqtt.golang"

	"tidegate/internal/conf"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

const connectTimeout = 20 * time.Second

// Schemes are the URL schemes that Dial takes.
var Schemes = []string{"mqtt", "mqtts", "ws", "wss"}

// Settings are the keys that every MQTT connection has. Embed them.
type Settings struct {
	Username  string        `yaml:"username" doc:"User name."`
	Password  conf.Secret   `yaml:"password" doc:"Password."`
	ClientID  string        `yaml:"client_id" doc:"Client id, which must be unique on the broker."`
	Version   string        `yaml:"version" enum:"auto,5,3.1.1" doc:"MQTT version; auto tries 5 and falls back to 3.1.1."`
	Keepalive time.Duration `yaml:"keepalive" range:"1s,18h" doc:"Longest silence before the link is tested."`
	TLS       link.TLS      `yaml:"tls" doc:"Certificates for mqtts:// and wss://."`
}

// Options returns the options for decoded settings, and records problems at n.
func (s Settings) Options(n conf.Node, defaultClientID string) Options {
	if s.ClientID == "" {
		s.ClientID = defaultClientID
	}
	if s.Keepalive == 0 {
		s.Keepalive = time.Minute
	}
	return Options{Settings: s, TLSConfig: s.TLS.Config(n.Get("tls")), stretch: &stretch{}}
}

// Options say how to connect.
type Options struct {
	Settings
	TLSConfig *tls.Config
	Will      *Publication
	Meter     *link.Meter
	// NextWill, if set, gives the will of each attempt to log in, of which one Dial may make several.
	NextWill func() Publication
	// Echoes, if set, gets the messages that it asks for, in place of Handle.
	Echoes EchoReader
	// WillOnClose has Close ask an MQTT 5 broker to send the will all the same.
	WillOnClose bool
	// RetainedMeansStored has Incoming.Retained mark only what the broker had stored before the subscription.
	// Otherwise MQTT 5 also marks a live message that was published to be retained.
	RetainedMeansStored bool
	// Commands says that what arrives may move equipment. The link is then tested every minute, whatever Keepalive is.
	Commands bool
	// Handle gets incoming messages in order. It must not block.
	Handle func(Incoming)

	stretch        *stretch // shared by the copies of these options
	extraKeepalive time.Duration
}

var (
	errNotVersion5 = errors.New("the broker does not speak MQTT 5")
	errHungUp      = errors.New("the broker hung up without answering")
	errRefused     = errors.New("the broker refused to connect")
	errNoRetain    = fmt.Errorf("%w: it does not retain messages", errRefused)
	errNoQoS1      = errors.New("the broker does not support QoS 1, so it cannot confirm delivery; raise its `max_qos`")
)

// Dial connects and logs in.
func Dial(ctx context.Context, u link.URL, o Options) (*Conn, error) {
	c, err := dialAnyVersion(ctx, u, o)
	switch {
	case errors.Is(err, errHungUp):
		return nil, hint.With(err, "check the login, and whether the port needs TLS, as mqtts:// has")
	case errors.Is(err, errRefused):
		return nil, hint.With(err, "check the login and the client id")
	}
	return c, err
}

func dialAnyVersion(ctx context.Context, u link.URL, o Options) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if o.Meter == nil {
		o.Meter = &link.Meter{}
	}
	o.extraKeepalive = o.stretch.take()
	if o.Will != nil {
		noteWillTopic(o.Will.Topic)
	}
	if o.Version == "3.1.1" {
		return dial3(ctx, u, o)
	}
	c, err := dial5(ctx, u, o)
	if errors.Is(err, errHungUp) {
		// Some older brokers say no this way, but once may be the link.
		c, err = dial5(ctx, u, o)
	}
	if o.Version != "5" && (errors.Is(err, errNotVersion5) || errors.Is(err, errHungUp)) {
		return dial3(ctx, u, o)
	}
	return c, err
}

func (o Options) retainsWill() bool { return o.Will != nil && o.Will.Retain }

func dial5(ctx context.Context, u link.URL, o Options) (*Conn, error) {
	c, err := dial(ctx, u, o, connect5)
	if errors.Is(err, errNoRetain) && o.retainsWill() {
		return dialUnretained(ctx, u, o, connect5)
	}
	return c, err
}

// dial3 copes with a broker that does not retain, which in MQTT 3.1.1 can only hang up on a retained will.
func dial3(ctx context.Context, u link.URL, o Options) (*Conn, error) {
	c, err := dial(ctx, u, o, connect3)
	if !errors.Is(err, errHungUp) || !o.retainsWill() {
		return c, err
	}
	control, err := dialUnretained(ctx, u, o, connect3)
	if err != nil {
		return nil, err
	}
	control.Close()
	// The link may have come back between the two, so the will is blamed only if it fails again.
	c, err = dial(ctx, u, o, connect3)
	if errors.Is(err, errHungUp) {
		return dialUnretained(ctx, u, o, connect3)
	}
	return c, err
}

type connector func(context.Context, *Conn, Options) error

// dialUnretained returns a connection on which nothing is retained, not even the will.
func dialUnretained(ctx context.Context, u link.URL, o Options, connect connector) (*Conn, error) {
	will := *o.Will
	will.Retain = false
	o.Will = &will
	c, err := dial(ctx, u, o, connect)
	if err != nil {
		return nil, err
	}
	c.Limits.NoRetain = true
	return c, nil
}

func dial(ctx context.Context, u link.URL, o Options, connect connector) (*Conn, error) {
	raw, err := open(ctx, u, o)
	if err != nil {
		return nil, err
	}
	return login(ctx, raw, o, connect)
}

func login(ctx context.Context, raw net.Conn, o Options, connect connector) (*Conn, error) {
	if o.NextWill != nil {
		o.Will = new(o.NextWill())
		noteWillTopic(o.Will.Topic)
	}
	c := newConn(raw, o.Handle)
	c.wire.echoes.reader = o.Echoes
	defer context.AfterFunc(ctx, func() { c.fail(ctx.Err()) })()
	if err := connect(ctx, c, o); err != nil {
		c.fail(err)
		return nil, err
	}
	c.slots = make(chan struct{}, c.Limits.InFlight)
	period := c.pingPeriod(o)
	c.wire.lag.setKeepalive(period)
	c.workers.Go(func() {
		c.keepAlive(period)
		o.stretch.note(c.Progress, o.Keepalive)
	})
	return c, nil
}

func open(ctx context.Context, u link.URL, o Options) (net.Conn, error) {
	if u.Scheme == "ws" || u.Scheme == "wss" {
		return openWebsocket(ctx, u, o)
	}
	return o.Meter.DialURL(ctx, u, o.TLSConfig)
}

// openWebsocket gives a context to a dial that takes none.
func openWebsocket(ctx context.Context, u link.URL, o Options) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	opened := make(chan result)
	go func() {
		conn, err := paho3.NewWebsocket(u.String(), o.TLSConfig, connectTimeout, nil, nil)
		select {
		case opened <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case r := <-opened:
		if r.err != nil {
			return nil, r.err
		}
		return o.Meter.Count(r.conn), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
