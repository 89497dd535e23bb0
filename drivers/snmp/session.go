//go:build !slim

package snmp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/gosnmp/gosnmp"

	"tidegate/drivers"
	"tidegate/internal/hint"
)

// session talks to one agent, for one goroutine at a time. After any failure it starts afresh, with
// another port and no memory of the engine: that ends late replies, and follows a new engine id.
type session struct {
	*agent
	trace    io.Writer
	progress func() // is called after each request

	client *gosnmp.GoSNMP
	socket *socket
	// The last reply was made between these times.
	asked, answered time.Time
}

// socket stands between the library and the network.
type socket struct {
	*net.UDPConn
	to      *net.UDPAddr // set if it is not connected
	permit  func() error // if set, is asked before each datagram
	failure error        // of the last read or write
}

// connOnly hides the methods by which the library would go around a socket.
type connOnly struct{ net.Conn }

func (s *socket) Write(b []byte) (n int, err error) {
	if s.permit != nil {
		err = s.permit()
	}
	if err == nil && s.to != nil {
		n, err = s.WriteToUDP(b, s.to)
	} else if err == nil {
		n, err = s.UDPConn.Write(b)
	}
	s.failure = err
	return n, err
}

func (s *socket) Read(b []byte) (int, error) {
	n, err := s.UDPConn.Read(b)
	s.failure = err
	return n, err
}

func (s *session) connect(ctx context.Context) error {
	client := &gosnmp.GoSNMP{
		Target:                  s.host,
		Port:                    s.port,
		Version:                 gosnmp.Version2c,
		Community:               string(s.Community),
		Context:                 ctx,
		Timeout:                 s.Timeout,
		MaxOids:                 1 << 10,
		UseUnconnectedUDPSocket: s.AnySource,
	}
	switch s.Version {
	case "1":
		client.Version = gosnmp.Version1
	case "3":
		s.secure(client)
	}
	var to *net.UDPAddr
	var err error
	if s.AnySource {
		to, err = net.ResolveUDPAddr("udp", s.address())
	}
	if err == nil {
		err = client.Connect()
	}
	if err != nil {
		return hint.Reword(err.Error(), err) // so that a lookup's timeout is not taken for a command's
	}
	s.socket = &socket{UDPConn: client.Conn.(*net.UDPConn), to: to}
	client.Conn = connOnly{s.socket}
	client.Context = context.Background()
	s.client = client
	return nil
}

func (a *agent) secure(client *gosnmp.GoSNMP) {
	client.Version = gosnmp.Version3
	client.SecurityModel = gosnmp.UserSecurityModel
	client.ContextName = a.Context
	if a.Privacy != "" {
		client.MsgFlags = gosnmp.AuthPriv
	} else if a.Auth != "" {
		client.MsgFlags = gosnmp.AuthNoPriv
	}
	client.SecurityParameters = &gosnmp.UsmSecurityParameters{
		UserName:                 a.Username,
		AuthenticationPassphrase: string(a.AuthPassword),
		PrivacyPassphrase:        string(a.PrivacyPassword),
		AuthenticationProtocol: map[string]gosnmp.SnmpV3AuthProtocol{
			"": gosnmp.NoAuth, "md5": gosnmp.MD5, "sha": gosnmp.SHA, "sha224": gosnmp.SHA224,
			"sha256": gosnmp.SHA256, "sha384": gosnmp.SHA384, "sha512": gosnmp.SHA512,
		}[a.Auth],
		PrivacyProtocol: map[string]gosnmp.SnmpV3PrivProtocol{
			"": gosnmp.NoPriv, "des": gosnmp.DES, "aes": gosnmp.AES, "aes192": gosnmp.AES192,
			"aes256": gosnmp.AES256, "aes192c": gosnmp.AES192C, "aes256c": gosnmp.AES256C,
		}[a.Privacy],
	}
}

func (s *session) close() {
	if s.client != nil {
		_ = s.socket.Close()
		s.client = nil
	}
}

// request is one message to the agent.
type request struct {
	verb  string
	names []string
	exact bool // the reply must be about the same objects
	send  func(*gosnmp.GoSNMP) (*gosnmp.SnmpPacket, error)
}

var errForeign = errors.New("the agent's reply is not for the request")

// exchange sends r, and returns a reply that belongs to it, whatever its error status.
func (s *session) exchange(ctx context.Context, r request) (*gosnmp.SnmpPacket, error) {
	if s.client == nil {
		if err := s.connect(ctx); err != nil {
			return nil, err
		}
	}
	if s.trace != nil {
		drivers.Tracef(s.trace, "%s > %s %v", s.address(), r.verb, r.names)
	}
	socket := s.socket
	stopWatching := context.AfterFunc(ctx, func() { _ = socket.Close() })
	s.asked = time.Now()
	reply, err := r.send(s.client)
	s.answered = time.Now()
	interrupted := !stopWatching()
	s.progress()
	switch {
	case err != nil && interrupted:
		err = ctx.Err()
	case err != nil:
		err = s.explain(err)
	case !r.answeredBy(reply):
		err = errForeign
	}
	if err != nil || interrupted {
		s.close()
	}
	s.traceReply(reply, err)
	return reply, err
}

// answeredBy makes up for the library, which takes a request id of 0 for any, and does not look at the OIDs.
func (r request) answeredBy(reply *gosnmp.SnmpPacket) bool {
	if reply.PDUType != gosnmp.GetResponse || reply.RequestID == 0 {
		return false
	}
	same := func(v gosnmp.SnmpPDU, name string) bool { return v.Name == name }
	return !r.exact || reply.Error != gosnmp.NoError || slices.EqualFunc(reply.Variables, r.names, same)
}

func (s *session) explain(err error) error {
	switch failure := s.socket.failure; {
	case errors.Is(failure, os.ErrDeadlineExceeded):
		advice := "check the address, `version` and `community`, since an agent ignores a wrong one"
		if s.Version == "3" {
			advice = "check the address, `privacy`, `privacy_password` and `context`, since an agent ignores a wrong one"
		}
		return hint.With(fmt.Errorf("no reply from %s in %v", s.address(), s.Timeout), advice)
	case failure != nil:
		return failure
	case s.Version == "3":
		return hint.With(fmt.Errorf("the login failed: %.200s", err.Error()),
			"check `username`, `auth`, `privacy` and the passwords")
	}
	return fmt.Errorf("bad reply: %.200s", err.Error())
}

func (s *session) traceReply(reply *gosnmp.SnmpPacket, err error) {
	switch {
	case s.trace == nil:
	case err != nil:
		drivers.Tracef(s.trace, "%s < %v", s.address(), err)
	case reply.Error != gosnmp.NoError:
		drivers.Tracef(s.trace, "%s < %v at object %d", s.address(), reply.Error, reply.ErrorIndex)
	default:
		for _, v := range reply.Variables {
			drivers.Tracef(s.trace, "%s < %s %v %q", s.address(), v.Name, v.Type, valueOf(v).String())
		}
	}
}

// read is exchange with retries. The library has none, since it would repeat a set too.
func (s *session) read(ctx context.Context, r request) (*gosnmp.SnmpPacket, error) {
	retries := s.Retries
	if s.Version == "3" && s.client != nil {
		retries = max(retries, 1) // the engine may have changed
	}
	for {
		reply, err := s.exchange(ctx, r)
		if err == nil || retries == 0 || ctx.Err() != nil {
			return reply, err
		}
		retries--
	}
}

// refusal is the error status of a reply.
type refusal gosnmp.SNMPError

func (r refusal) Error() string { return fmt.Sprintf("the agent answered %v", gosnmp.SNMPError(r)) }

// get returns a variable for each name. An object that voids the reply, as a missing one does
// in version 1, has a refusal for its value, and the rest are asked for again.
func (s *session) get(ctx context.Context, names []string) ([]gosnmp.SnmpPDU, error) {
	send := func(client *gosnmp.GoSNMP) (*gosnmp.SnmpPacket, error) { return client.Get(names) }
	reply, err := s.read(ctx, request{verb: "get", names: names, exact: true, send: send})
	if err != nil {
		return nil, err
	}
	if reply.Error == gosnmp.NoError {
		return reply.Variables, nil
	}
	at := int(reply.ErrorIndex) - 1
	if reply.Error == gosnmp.TooBig || reply.Error == gosnmp.AuthorizationError || at < 0 || at >= len(names) {
		return nil, refusal(reply.Error)
	}
	voided := gosnmp.SnmpPDU{Name: names[at], Value: refusal(reply.Error)}
	if reply.Error == gosnmp.NoSuchName {
		voided = gosnmp.SnmpPDU{Name: names[at], Type: gosnmp.NoSuchObject}
	}
	var rest []gosnmp.SnmpPDU
	if len(names) > 1 {
		rest, err = s.get(ctx, slices.Concat(names[:at], names[at+1:]))
		if err != nil {
			return nil, err
		}
	}
	return slices.Insert(rest, at, voided), nil
}
