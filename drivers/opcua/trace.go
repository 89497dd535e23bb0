//go:build !slim

package opcua

import (
	"fmt"
	"strings"

	"github.com/gopcua/opcua/ua"
)

// The trace shows messages and not bytes, which are encrypted, or else may hold a password.

func messageName(m any) string { return strings.TrimPrefix(fmt.Sprintf("%T", m), "*ua.") }

func (c *channel) traceRequest(request ua.Request) {
	if c.trace == nil {
		return
	}
	c.tracef("> %s", messageName(request))
	switch r := request.(type) {
	case *ua.ReadRequest:
		for _, node := range r.NodesToRead {
			c.tracef(">   %.200q %v", node.NodeID.String(), node.AttributeID)
		}
	case *ua.WriteRequest:
		for _, node := range r.NodesToWrite {
			c.tracef(">   %.200q %s", node.NodeID.String(), describeValue(node.Value))
		}
	}
}

func (c *channel) traceResponse(response ua.Response, err error) {
	if c.trace == nil {
		return
	}
	if err != nil {
		c.tracef("< %v", err)
		return
	}
	c.tracef("< %s", messageName(response))
	switch r := response.(type) {
	case *ua.ReadResponse:
		for _, result := range r.Results {
			c.tracef("<   %s", describeValue(result))
		}
	case *ua.WriteResponse:
		for _, status := range r.Results {
			c.tracef("<   %s", statusName(status))
		}
	}
}

func describeValue(v *ua.DataValue) string {
	return fmt.Sprintf("%s %s %.200q", statusName(v.Status), typeName(v.Value.Type()), fmt.Sprint(v.Value.Value()))
}
