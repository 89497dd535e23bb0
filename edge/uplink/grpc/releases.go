package grpc

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"tidegate/edge/uplink"
	pb "tidegate/internal/wire/tidegatev1"
)

// maxPart fits in the connection's window, beside the acknowledgements.
const maxPart = window / 2

// ReadRelease implements uplink.ReleaseReader, on the connection that the stream uses.
func (t *transport) ReadRelease(ctx context.Context, name string, offset, length int64) (uplink.FilePart, error) {
	c := t.latest.Load()
	if c == nil || c.Err() != nil {
		return uplink.FilePart{}, uplink.ErrNotConnected
	}
	request := &pb.ReadReleaseRequest{Name: name, Offset: uint64(offset), Length: uint32(min(length, maxPart))}
	response, err := c.client.ReadRelease(metadata.NewOutgoingContext(ctx, c.proof), request)
	switch code := status.Code(err); {
	case code == codes.NotFound:
		return uplink.FilePart{}, uplink.ErrNoFile
	case code == codes.Unimplemented:
		return uplink.FilePart{}, fmt.Errorf("%w: it is of a version that holds no releases", uplink.ErrNoFile)
	case err != nil:
		return uplink.FilePart{}, fmt.Errorf("the hub did not send the file: %s", quote(status.Convert(err).Message()))
	}
	body := io.NopCloser(bytes.NewReader(response.Data))
	return uplink.FilePart{Body: body, Offset: offset, Size: int64(min(response.Size, 1<<62)), Tag: quote(response.Digest)}, nil
}
