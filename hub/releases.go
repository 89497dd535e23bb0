package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/status"

	pb "tidegate/internal/wire/tidegatev1"
)

const (
	releaseBucket = "TIDEGATE_RELEASES"
	// MaxReleaseBytes bounds one file.
	MaxReleaseBytes = 128 << 20
	// cachedBytes bounds the files that a hub holds in memory, since the store cannot be read from an offset.
	cachedBytes = 2 * MaxReleaseBytes
	maxPart     = 256 << 10
	loadTimeout = time.Minute
)

// ReleaseFile is a file that gateways can download.
type ReleaseFile struct {
	Name  string
	Size  uint64
	Added time.Time
}

// AddRelease stores a file, in place of any of that name. A hub does not check it; gateways do.
func (f *Fleet) AddRelease(ctx context.Context, name string, file io.Reader) error {
	store, err := f.js.ObjectStore(ctx, releaseBucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		store, err = f.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{
			Bucket:      releaseBucket,
			Description: "Software releases for Tidegate gateways",
			Replicas:    f.registry.CachedInfo().Config.Replicas,
		})
	}
	if err != nil {
		return err
	}
	_, err = store.Put(ctx, jetstream.ObjectMeta{Name: name}, file)
	return err
}

// Releases lists the stored files by name.
func (f *Fleet) Releases(ctx context.Context) ([]ReleaseFile, error) {
	var objects []*jetstream.ObjectInfo
	store, err := f.js.ObjectStore(ctx, releaseBucket)
	if err == nil {
		objects, err = store.List(ctx)
	}
	if err != nil && !isMissing(err) {
		return nil, err
	}
	var files []ReleaseFile
	for _, o := range objects {
		files = append(files, ReleaseFile{Name: o.Name, Size: o.Size, Added: o.ModTime})
	}
	slices.SortFunc(files, func(a, b ReleaseFile) int { return strings.Compare(a.Name, b.Name) })
	return files, nil
}

// OpenRelease reads a stored file.
func (f *Fleet) OpenRelease(ctx context.Context, name string) (io.ReadCloser, error) {
	store, _, err := f.findRelease(ctx, name)
	if err != nil {
		return nil, err
	}
	return store.Get(ctx, name)
}

// RemoveRelease deletes a file.
func (f *Fleet) RemoveRelease(ctx context.Context, name string) error {
	store, _, err := f.findRelease(ctx, name)
	if isMissing(err) {
		return fmt.Errorf("the hub has no file %q", name)
	}
	if err != nil {
		return err
	}
	return store.Delete(ctx, name)
}

func (f *Fleet) findRelease(ctx context.Context, name string) (jetstream.ObjectStore, *jetstream.ObjectInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, natsTimeout)
	defer cancel()
	store, err := f.js.ObjectStore(ctx, releaseBucket)
	if err != nil {
		return nil, nil, err
	}
	info, err := store.GetInfo(ctx, name)
	return store, info, err
}

func isMissing(err error) bool {
	return errors.Is(err, jetstream.ErrBucketNotFound) ||
		errors.Is(err, jetstream.ErrObjectNotFound) ||
		errors.Is(err, jetstream.ErrNoObjectsFound) ||
		errors.Is(err, jetstream.ErrNameRequired)
}

// ReadRelease implements the protocol's method of that name.
func (h *Hub) ReadRelease(ctx context.Context, request *pb.ReadReleaseRequest) (*pb.ReadReleaseResponse, error) {
	_ = grpc.SetSendCompressor(ctx, encoding.Identity)
	id, err := identify(ctx)
	if err != nil {
		return nil, status.Error(codes.Unauthenticated, err.Error())
	}
	if _, _, err := h.authenticate(ctx, id); err != nil {
		return nil, err
	}
	store, info, err := h.fleet.findRelease(ctx, request.Name)
	if isMissing(err) || err == nil && info.Size > MaxReleaseBytes {
		return nil, status.Error(codes.NotFound, "the hub has no such file")
	}
	if err != nil {
		return nil, unavailable(err)
	}
	data, err := h.releases.get(ctx, store, info)
	if err != nil {
		return nil, unavailable(err)
	}
	rest := data[min(request.Offset, uint64(len(data))):]
	part := rest[:min(len(rest), int(min(request.Length, maxPart)))]
	return &pb.ReadReleaseResponse{Data: part, Size: uint64(len(data)), Digest: info.Digest}, nil
}

// releaseCache holds the files that were read last. It is only a copy, found by digest, so it is never stale.
type releaseCache struct {
	turn  *semaphore.Weighted // so that a fleet that asks at once causes one load
	files []cachedFile        // the latest to be read comes last
}

type cachedFile struct {
	digest string
	data   []byte
}

func (c *releaseCache) get(ctx context.Context, store jetstream.ObjectStore, info *jetstream.ObjectInfo) ([]byte, error) {
	if err := c.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.turn.Release(1)
	file := cachedFile{digest: info.Digest}
	if i := slices.IndexFunc(c.files, func(f cachedFile) bool { return f.digest == info.Digest }); i >= 0 {
		file = c.files[i]
		c.files = slices.Delete(c.files, i, i+1)
	} else {
		var err error
		file.data, err = loadRelease(ctx, store, info)
		if err != nil {
			return nil, err
		}
	}
	c.files = append(c.files, file)
	for c.size() > cachedBytes {
		c.files = slices.Delete(c.files, 0, 1)
	}
	return file.data, nil
}

func (c *releaseCache) size() (bytes int) {
	for _, f := range c.files {
		bytes += len(f.data)
	}
	return bytes
}

func loadRelease(ctx context.Context, store jetstream.ObjectStore, wanted *jetstream.ObjectInfo) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	object, err := store.Get(ctx, wanted.Name)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	if info, err := object.Info(); err != nil || info.Digest != wanted.Digest {
		return nil, errors.New("the file is being replaced")
	}
	return io.ReadAll(object)
}
