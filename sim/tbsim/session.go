package tbsim

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

var grantable = []string{
	"v1/gateway/attributes", "v1/gateway/attributes/response", "v1/gateway/rpc", "v1/devices/me/attributes",
	"v1/devices/me/attributes/response/+", "v1/devices/me/rpc/request/+", "v1/devices/me/rpc/response/+", "/provision/response",
	"v2/fw/response/+/chunk/+", "v2/sw/response/+/chunk/+", "v2/fw/error", "v2/sw/error",
}

// session is one connection. All but serve is called with the server locked.
type session struct {
	*Server
	conn         net.Conn
	filters      map[string]bool
	heard        map[string]time.Time // when each connected child was last active
	provisioning bool
	closed       bool
	lastID       uint16
	lagging      []*Call
	downloads    map[int]download
}

type counter struct {
	*bufio.Reader
	n int
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.n += n
	return n, err
}

func (s *session) serve() {
	defer s.conn.Close()
	in := &counter{Reader: bufio.NewReader(s.conn)}
	for {
		in.n = 0
		p, err := packets.ReadPacket(in)
		s.mu.Lock()
		switch {
		case err != nil:
			s.close()
		case s.closed:
		case in.n > s.options.MaxPayload:
			s.fault("a packet of %d bytes", in.n)
			s.disconnect(0x81)
		default:
			s.handle(p)
		}
		s.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// has reports whether the device is connected. A silent child lapses without notice.
func (s *session) has(name string) bool {
	if name == "" {
		return !s.closed
	}
	heard, ok := s.heard[name]
	return ok && time.Since(heard) <= s.options.Inactivity
}

// close ends the session and its children's. It reads on for a moment, so that the last answer is not lost to a reset.
func (s *session) close() {
	if s.session == s {
		s.session = nil
	}
	for range s.heard {
		s.shared["messages"].take(1)
	}
	clear(s.heard)
	s.closed = true
	if conn, ok := s.conn.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite()
	}
	_ = s.conn.SetReadDeadline(time.Now().Add(time.Second))
}

func (s *session) send(p packets.Packet) {
	var b bytes.Buffer
	_, _ = p.WriteTo(&b)
	_, _ = s.conn.Write(b.Bytes())
}

func (s *session) disconnect(reason byte) {
	s.send(&packets.Disconnect{ReasonCode: reason, Properties: &packets.Properties{}})
	s.close()
}

func (s *session) push(topic string, payload any) {
	data, _ := json.Marshal(payload)
	s.pushBytes(topic, data)
}

func (s *session) deliver(name string, c *Call) {
	if name != "" {
		s.push("v1/gateway/rpc", object{"device": name, "data": object{"id": c.id, "method": c.method, "params": c.params}})
	} else if s.filters["v1/devices/me/rpc/request/+"] {
		s.push("v1/devices/me/rpc/request/"+strconv.Itoa(int(c.id)), object{"method": c.method, "params": c.params})
	}
}

func (s *session) handle(packet *packets.ControlPacket) {
	if _, first := packet.Content.(*packets.Connect); !first && s.session != s && !s.provisioning {
		s.fault("%s before CONNACK", packet.PacketType())
		s.close()
		return
	}
	switch p := packet.Content.(type) {
	case *packets.Connect:
		s.connect(p)
	case *packets.Subscribe:
		s.subscribe(p)
	case *packets.Publish:
		s.publish(p)
	case *packets.Pingreq:
		s.send(&packets.Pingresp{})
	case *packets.Disconnect:
		s.close()
	}
}

func (s *session) connect(p *packets.Connect) {
	if p.ProtocolVersion != 5 {
		s.fault("MQTT version %d, on which an acknowledgement can mean a refusal", p.ProtocolVersion)
	}
	s.provisioning = p.Username == "provision" || p.ClientID == "provision"
	if !s.provisioning {
		if !s.admits(p) {
			s.send(&packets.Connack{ReasonCode: 0x87, Properties: &packets.Properties{}})
			s.close()
			return
		}
		if s.session != nil {
			s.session.disconnect(0x8E)
		}
		s.session = s
		s.logins++
	}
	s.send(&packets.Connack{Properties: &packets.Properties{}})
}

func (s *session) admits(p *packets.Connect) bool {
	want := s.options.Login
	if conn, ok := s.conn.(*tls.Conn); ok && len(conn.ConnectionState().PeerCertificates) > 0 {
		return bytes.Equal(conn.ConnectionState().PeerCertificates[0].Raw, want.Certificate)
	}
	return want.ClientID+want.Username != "" && want.Username == p.Username && want.Password == string(p.Password) &&
		(want.ClientID == "" || want.ClientID == p.ClientID)
}

func (s *session) subscribe(p *packets.Subscribe) {
	if s.provisioning && s.options.NoSuback {
		return
	}
	ack := &packets.Suback{PacketID: p.PacketID, Properties: &packets.Properties{}}
	for _, sub := range p.Subscriptions {
		reason := min(sub.QoS, 1)
		s.filters[sub.Topic] = slices.Contains(grantable, sub.Topic)
		if !s.filters[sub.Topic] {
			s.fault("subscribed to %s", sub.Topic)
			reason = 0x8F
		}
		ack.Reasons = append(ack.Reasons, reason)
	}
	s.send(ack)
	for _, sub := range p.Subscriptions {
		if sub.Topic == "v1/devices/me/rpc/request/+" {
			// The real server passes these through a queue, so they can lag behind its own answers.
			time.AfterFunc(20*time.Millisecond, func() {
				defer s.lock()()
				s.redeliver()
			})
			s.lagging = slices.Clone(s.gateway.pending)
		}
	}
}

func (s *session) redeliver() {
	for _, c := range s.lagging {
		if !s.closed {
			s.deliver("", c)
		}
	}
	s.lagging = nil
}

func (s *session) provision(payload []byte) {
	var r struct {
		ProvisionDeviceKey, ProvisionDeviceSecret, DeviceName, CredentialsType string
		Token, ClientID, Username, Password, Hash                              string
		Gateway                                                                bool
	}
	_ = json.Unmarshal(payload, &r)
	login := &s.options.Login
	answer := object{"status": "SUCCESS", "credentialsType": r.CredentialsType}
	certificate, _ := pem.Decode([]byte(r.Hash))
	switch key := s.options.ProvisionKey; {
	case key == "" || r.ProvisionDeviceKey != key || r.ProvisionDeviceSecret != key:
		answer = object{"status": "NOT_FOUND", "errorMsg": "Provision data was not found!"}
	case s.options.Prepared && !s.provisioned && login.Password == "":
		answer["credentialsType"] = "ACCESS_TOKEN"
		answer["credentialsValue"] = login.Username
	case s.options.Prepared && !s.provisioned:
		answer["credentialsType"] = "MQTT_BASIC"
		answer["credentialsValue"] = object{"clientId": nil, "userName": login.Username, "password": login.Password}
	case login.Username != "" || login.Certificate != nil || r.DeviceName == "":
		answer = object{"status": "FAILURE", "errorMsg": "Failed to provision device!"}
	case r.CredentialsType == "MQTT_BASIC":
		*login = Login{ClientID: r.ClientID, Username: r.Username, Password: r.Password}
		answer["credentialsValue"] = object{"clientId": r.ClientID, "userName": r.Username, "password": r.Password}
	case r.CredentialsType == "X509_CERTIFICATE" && certificate != nil:
		login.Certificate = certificate.Bytes
		answer["credentialsValue"] = r.Hash
	default:
		login.Username = r.Token
		answer["credentialsValue"] = r.Token
	}
	if answer["status"] == "SUCCESS" {
		s.provisioned = true
		if !s.options.Prepared {
			s.options.Name = r.DeviceName
			s.options.NotGateway = !r.Gateway
		}
	}
	if s.ignoredTopic == "/provision/response" {
		s.close()
	} else {
		s.push("/provision/response", answer)
	}
}
