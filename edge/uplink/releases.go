package uplink

import (
	"context"
	"errors"
	"io"

	"tidegate/internal/link"
)

// ErrNoFile means that a server does not have a file, so that asking again cannot help.
var ErrNoFile = errors.New("the server has no such file")

// ErrNotConnected means that a file cannot be read until the uplink is back.
var ErrNotConnected = errors.New("the uplink is not connected")

// ReleaseReader is a Transport, or any other source, whose server holds software releases.
type ReleaseReader interface {
	// ReadRelease asks for about length bytes of a file, from an offset. Any error but ErrNoFile may pass.
	ReadRelease(ctx context.Context, name string, offset, length int64) (FilePart, error)
}

// FilePart is a piece of a file.
type FilePart struct {
	Body   io.ReadCloser
	Offset int64  // where Body begins, which may be before the place that was asked for
	Size   int64  // of the whole file; -1 if Body is all of it, and its length is not known
	Tag    string // changes if the file does
}

// Releases returns the reader of the server's releases, or nil if the protocol has none.
func (d *Delivery) Releases() ReleaseReader {
	reader, _ := d.transport.(ReleaseReader)
	return reader
}

// Meter counts the uplink's bytes. What else is dialled through it counts as the uplink's.
func (d *Delivery) Meter() *link.Meter { return d.env.Meter }
