package hub

import (
	"net"
	"sync/atomic"
	"time"

	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"tidegate/internal/link"
)

// progressCredentials give each connection a link.Progress, and otherwise change nothing.
type progressCredentials struct {
	grpccredentials.TransportCredentials
}

// connection is a stream's peer.AuthInfo.
type connection struct {
	grpccredentials.AuthInfo
	progress *link.Progress
	streams  atomic.Int32
}

func (c progressCredentials) ServerHandshake(socket net.Conn) (net.Conn, grpccredentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(socket)
	if err != nil {
		return nil, nil, err
	}
	return conn, &connection{AuthInfo: info, progress: link.NewProgress(socket)}, nil
}

func connectionOf(p *peer.Peer) *connection { return p.AuthInfo.(*connection) }

// moved is when data last arrived in bulk. Behind a proxy that shares the connection, that says nothing of any one gateway.
func (c *connection) moved() time.Time {
	if c.streams.Load() > 1 {
		return time.Time{}
	}
	return c.progress.Moved()
}
