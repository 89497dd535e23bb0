package tbsim

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/eclipse/paho.golang/packets"
)

// Package is firmware or software for the gateway's own device. It has data or a URL.
type Package struct {
	Kind           string // fw or sw
	Title, Version string
	Data           []byte
	URL            string
}

// Assign gives the gateway a package, or with no title takes the one of that kind away.
func (s *Server) Assign(p Package) {
	defer s.lock()()
	values := object{}
	if p.Title != "" {
		values = object{"title": p.Title, "version": p.Version, "tag": p.Title + " " + p.Version}
	}
	if p.URL != "" {
		values["url"] = p.URL
	} else if p.Title != "" {
		values["size"] = len(p.Data)
		values["checksum"] = fmt.Sprintf("%x", sha256.Sum256(p.Data))
		values["checksum_algorithm"] = "SHA256"
	}
	set := object{}
	var deleted []string
	for _, name := range []string{"title", "version", "tag", "url", "size", "checksum", "checksum_algorithm"} {
		key := p.Kind + "_" + name
		if value, ok := values[name]; ok {
			set[key] = value
			s.gateway.shared[key], _ = json.Marshal(value)
		} else if s.gateway.shared[key] != nil {
			deleted = append(deleted, key)
			delete(s.gateway.shared, key)
		}
	}
	if s.packages == nil {
		s.packages = map[string][]byte{}
	}
	s.packages[p.Kind] = p.Data
	if s.session == nil || !s.session.filters["v1/devices/me/attributes"] {
		return
	}
	if len(deleted) > 0 {
		s.session.push("v1/devices/me/attributes", object{"deleted": deleted})
	}
	if len(set) > 0 {
		s.session.push("v1/devices/me/attributes", set)
	}
}

// PackageBytes is how much of its packages the server has sent.
func (s *Server) PackageBytes() int {
	defer s.lock()()
	return s.packageBytes
}

// HangupAfter closes the connection once, when so many bytes of packages have been sent.
func (s *Server) HangupAfter(bytes int) {
	defer s.lock()()
	s.hangupAfter = bytes
}

// download is one request id of a session, which stays with the package and chunk size that it has had.
type download struct {
	data      []byte
	chunkSize int
}

// chunk answers v2/KIND/request/ID/chunk/N.
func (s *session) chunk(topic string, payload []byte) outcome {
	var id, n int
	kind, rest, _ := strings.Cut(strings.TrimPrefix(topic, "v2/"), "/")
	if _, err := fmt.Sscanf(rest, "request/%d/chunk/%d", &id, &n); err != nil || kind != "fw" && kind != "sw" {
		return unknownTopic
	}
	if !s.takeTokens("", "messages", 1) {
		return rateLimited
	}
	if s.downloads == nil {
		s.downloads = map[int]download{}
	}
	d := s.downloads[id]
	if d.data == nil {
		d.data = s.packages[kind]
	}
	if size, _ := strconv.Atoi(string(payload)); size > 0 {
		d.chunkSize = size
	}
	s.downloads[id] = d
	switch {
	case d.chunkSize > s.options.MaxPayload:
		s.fault("a chunk of %d bytes", d.chunkSize)
		return s.packageError("PAYLOAD_TOO_LARGE")
	case d.data == nil:
		return s.packageError("NOT_FOUND")
	}
	data := d.data
	if d.chunkSize > 0 {
		data = data[min(n*d.chunkSize, len(data)):min((n+1)*d.chunkSize, len(data))]
	}
	s.packageBytes += len(data)
	if s.hangupAfter > 0 && s.packageBytes >= s.hangupAfter {
		s.hangupAfter = 0
		s.close()
		return unanswered
	}
	if !s.filters["v2/"+kind+"/response/+/chunk/+"] {
		s.fault("asked for a chunk without a subscription")
	}
	s.pushBytes(fmt.Sprintf("v2/%s/response/%d/chunk/%d", kind, id, n), data)
	return accepted
}

// packageError uses the firmware's topic for software too.
func (s *session) packageError(text string) outcome {
	s.pushBytes("v2/fw/error", []byte(text))
	s.close()
	return unanswered
}

func (s *session) pushBytes(topic string, data []byte) {
	s.lastID = s.lastID%65535 + 1
	s.send(&packets.Publish{Topic: topic, QoS: 1, PacketID: s.lastID, Payload: data, Properties: &packets.Properties{}})
}
