package serial

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"time"

	"tidegate/drivers"
	"tidegate/drivers/dialin"
	"tidegate/drivers/serialport"
	"tidegate/internal/hint"
	"tidegate/internal/link"
)

// networkPatience is how long connecting, or delivering what was sent, may take.
const networkPatience = 5 * time.Second

// remote is a port on the network. Its zero value stands for a local one.
type remote struct {
	network string // tcp or udp
	address string
	caller  *dialin.Caller // set if it connects to us
}

// parseRemote reads a `port` that is a URL.
func (s *spec) parseRemote(d *drivers.Declaration) {
	var u link.URL
	err := u.UnmarshalText([]byte(s.Port))
	address, ok := drivers.AddressOf(u, 0)
	if err != nil || !ok || u.Scheme != "tcp" && u.Scheme != "udp" {
		d.Settings.Get("port").Errorf("a `port` on the network is tcp://host:port or udp://host:port")
		return
	}
	s.remote.network = u.Scheme
	s.remote.address = address
	s.Port = s.remote.network + "://" + s.remote.address
	if s.RS485 != (serialport.RS485{}) {
		d.Settings.Get("rs485").Errorf("`rs485` is for a local serial port")
	}
	if s.DialIn != nil {
		s.remote.caller = dialin.Settings{Peers: *s.DialIn}.Caller(d, s.remote.network, s.remote.address)
		s.Port += " from " + s.remote.caller.Name()
	}
}

// connector opens the port of one device on the network.
type connector struct {
	*spec
	station *dialin.Station // nil unless it dials in
	release func()
	reject  func(error)
	trace   io.Writer
}

func (s *spec) newConnector(host *drivers.Host, feed *drivers.Feed) *connector {
	c := &connector{spec: s, release: func() {}, reject: feed.Reject, trace: host.Trace}
	if s.remote.caller != nil {
		c.station, c.release = s.remote.caller.Open(host)
	}
	return c
}

func (c *connector) connect(ctx context.Context) (wire, error) {
	w := wire{trace: c.trace, charTime: c.CharTime(), patience: networkPatience}
	var conn net.Conn
	var err error
	switch {
	case c.station == nil:
		conn, err = (&net.Dialer{Timeout: networkPatience}).DialContext(ctx, c.remote.network, c.remote.address)
	case c.remote.network == "udp":
		w.port = newDatagramPort(c.station, c.reject)
		return w, nil
	case c.streams():
		conn, err = c.station.Next(ctx, max(c.offlineAfter, time.Second))
	default:
		conn, err = c.station.Newest(ctx, c.Timeout)
	}
	if err != nil && c.station == nil {
		// The cause is flattened, so that a dial's timeout is not taken for a command's.
		err = cmp.Or(drivers.Expired(ctx), hint.Reword(err.Error(), err))
	}
	if err != nil {
		return wire{}, err
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		// Whether it is closed or the process is killed, the socket must not go on delivering a write.
		_ = tcp.SetLinger(0)
	}
	w.port = &socket{systemConn: conn.(systemConn)}
	return w, nil
}

// bufferSize is how much is read at once.
func (r remote) bufferSize() int {
	if r.network == "udp" {
		return maxDatagram
	}
	return 4096
}

// datagramsAreFrames reports whether each datagram ends a frame, as a pause would on a line.
func (s *spec) datagramsAreFrames() bool { return s.remote.network == "udp" && s.framing.SilenceEnds }

// keepConnected listens to a device on the network until ctx ends.
func (d *stream) keepConnected(ctx context.Context) {
	backoff := serialport.Backoff()
	for ctx.Err() == nil {
		began := time.Now()
		err := d.listenOnce(ctx)
		if station := d.connector.station; station != nil {
			if station.Dropped() > 0 {
				d.feed.Reject(errors.New("the device sent faster than it could be read"))
			}
			// Such a device may hang up between readings.
			if errors.Is(err, errHungUp) || errors.Is(err, dialin.ErrAbsent) && d.offlineAfter == 0 {
				continue
			}
		}
		if ctx.Err() == nil {
			d.fail(err)
		}
		if time.Since(began) > backoff.Max {
			backoff.Reset()
		}
		backoff.Wait(ctx)
	}
}

func (d *stream) listenOnce(ctx context.Context) error {
	began := time.Now()
	w, err := d.connector.connect(ctx)
	if err != nil {
		return err
	}
	defer w.Close()
	defer context.AfterFunc(ctx, func() { _ = w.Close() })()
	// What a converter is in the middle of takes a round trip to come.
	var quiet time.Duration
	if d.remote.caller == nil && !d.WholeFrames {
		quiet = d.startQuiet() + 2*time.Since(began)
	}
	return d.follow(ctx, w, quiet)
}
