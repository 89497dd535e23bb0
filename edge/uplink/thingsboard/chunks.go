package thingsboard

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"tidegate/edge/uplink"
	"tidegate/internal/mqttconn"
)

const (
	// topicPackageError serves software too. The server hangs up after it.
	topicPackageError = "v2/fw/error"
	topicPackages     = "v2/"
)

// chunks reads packages on one connection, a chunk at a time.
type chunks struct {
	answers chan mqttconn.Incoming

	// Only the update service reads, one chunk at a time.
	id      int    // of the requests; the server ties it to the package that it first had
	reading string // the name of that package
}

// take does not block. An answer that nobody awaits is dropped.
func (r *chunks) take(m mqttconn.Incoming) {
	select {
	case r.answers <- m:
	default:
	}
}

// ReadRelease implements uplink.ReleaseReader. The server has no file but the packages that are assigned to the gateway.
func (t *transport) ReadRelease(ctx context.Context, name string, offset, length int64) (uplink.FilePart, error) {
	c := t.latest.Load()
	if c == nil || c.Err() != nil || c.packages.list() == nil {
		return uplink.FilePart{}, uplink.ErrNotConnected
	}
	kind, _, _ := strings.Cut(name, "-")
	p := c.packages.list()[kind]
	if p.name() != name || p.url != "" {
		return uplink.FilePart{}, fmt.Errorf("%w: the package is not assigned to the gateway", uplink.ErrNoFile)
	}
	size := chunkSize(offset, min(length, int64(c.limits.Load().Payload-packetOverhead), mqttconn.MaxPayload))
	data, err := c.readChunk(ctx, p, offset/size, size)
	body := io.NopCloser(bytes.NewReader(data))
	return uplink.FilePart{Body: body, Offset: offset / size * size, Size: p.size, Tag: name}, err
}

// chunkSize is a power of two, and if possible one that has a chunk begin at the offset. Chunks are asked for by number.
func chunkSize(offset, most int64) int64 {
	size := int64(256)
	for 2*size <= most && offset%(2*size) == 0 {
		size *= 2
	}
	return size
}

func (c *conn) readChunk(ctx context.Context, p otaPackage, number, size int64) ([]byte, error) {
	r := &c.chunks
	if r.reading != p.name() {
		if err := c.subscribeToChunks(ctx, p.Kind); err != nil {
			return nil, err
		}
		r.id++
		r.reading = p.name()
	}
	which := fmt.Sprintf("/%d/chunk/%d", r.id, number)
	c.ask("", topicPackages+p.Kind+"/request"+which, strconv.AppendInt(nil, size, 10))
	for {
		select {
		case m := <-r.answers:
			if m.Topic == topicPackageError {
				return nil, fmt.Errorf("ThingsBoard did not send the package: %.200q", m.Payload)
			}
			if m.Topic == topicPackages+p.Kind+"/response"+which {
				return m.Payload, nil
			}
		case <-c.ctx.Done():
			return nil, uplink.ErrNotConnected
		case <-ctx.Done():
			// A late answer could pass for a chunk of the same number and another size, so the id is not used again.
			r.reading = ""
			return nil, ctx.Err()
		}
	}
}

func (c *conn) subscribeToChunks(ctx context.Context, kind string) error {
	for _, filter := range []string{topicPackages + kind + "/response/+/chunk/+", topicPackageError} {
		if err := c.gateway.spend(ctx, oneMessage); err != nil {
			return err
		}
		if err := c.client.Subscribe(ctx, filter); err != nil {
			return err
		}
	}
	return nil
}
