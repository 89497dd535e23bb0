//go:build !slim

package opcua

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gopcua/opcua/ua"

	"tidegate/internal/message"
)

// nodeName is a node's id as a config gives it. It becomes a NodeID only with a session's namespaces.
type nodeName struct {
	uri        string     // of its namespace, if given by nsu=
	index      uint16     // of its namespace, if given by ns=
	identifier *ua.NodeID // in namespace 0; nil if the name is unset
}

var errNodeName = errors.New("expected a node's id, such as nsu=urn:press;s=Speed, nsu=urn:press;i=1001 or i=2258")

// UnmarshalText implements encoding.TextUnmarshaler, for the form of OPC 10000-6, 5.1.12.
func (n *nodeName) UnmarshalText(text []byte) error {
	rest := string(text)
	namespace, identifier, _ := strings.Cut(rest, ";")
	if uri, ok := strings.CutPrefix(namespace, "nsu="); ok && uri != "" {
		n.uri = strings.ReplaceAll(uri, "%3B", ";")
		rest = identifier
	} else if digits, ok := strings.CutPrefix(namespace, "ns="); ok {
		index, err := strconv.ParseUint(digits, 10, 16)
		if err != nil {
			return errNodeName
		}
		n.index = uint16(index)
		rest = identifier
	}
	n.identifier = parseIdentifier(rest)
	if n.identifier == nil {
		return errNodeName
	}
	return nil
}

// parseIdentifier returns nil for a mistake. gopcua's parser would take most mistakes for a string id.
func parseIdentifier(text string) *ua.NodeID {
	kind, value, _ := strings.Cut(text, "=")
	if value == "" {
		return nil
	}
	switch kind {
	case "s":
		return ua.NewStringNodeID(0, value)
	case "i":
		if number, err := strconv.ParseUint(value, 10, 32); err == nil {
			return standardNode(uint32(number))
		}
	case "g":
		if ua.NewGUID(value) != nil {
			return ua.NewGUIDNodeID(0, value)
		}
	case "b":
		if bytes, err := base64.StdEncoding.DecodeString(value); err == nil && len(bytes) > 0 {
			return ua.NewByteStringNodeID(0, bytes)
		}
	}
	return nil
}

func standardNode(number uint32) *ua.NodeID { return ua.NewNumericNodeID(0, number) }

// nodeID returns the node that a name stands for in this session.
func (s *session) nodeID(n nodeName) (*ua.NodeID, error) {
	index := int(n.index)
	if n.uri != "" {
		index = slices.Index(s.namespaces, n.uri)
	}
	switch {
	case index < 0:
		return nil, fmt.Errorf("the server has no namespace %q", n.uri)
	case index >= len(s.namespaces):
		return nil, fmt.Errorf("the server has no namespace %d", index)
	}
	id := *n.identifier
	return &id, id.SetNamespace(uint16(index))
}

// checkNamespace returns an error if an index has another namespace than when the device first used it.
func (f *finder) checkNamespace(index uint16) error {
	name := fmt.Sprintf("%s ns=%d", f.session.server.access.URL.Host, index)
	present := f.session.namespaces[index]
	first := f.sources.Recall(name)
	if !first.Good() {
		f.sources.Record(name, message.TextValue(present))
	} else if first.Text() != present {
		return fmt.Errorf("ns=%d was %.80q and has become %.80q; name the right one with nsu=", index, first.Text(), present)
	}
	return nil
}

// nameOf is the text by which a config finds a node in any session.
func (s *session) nameOf(id *ua.NodeID) string {
	index := int(id.Namespace())
	if index == 0 || index >= len(s.namespaces) {
		return id.String()
	}
	_, identifier, _ := strings.Cut(id.String(), ";")
	return "nsu=" + strings.ReplaceAll(s.namespaces[index], ";", "%3B") + ";" + identifier
}
