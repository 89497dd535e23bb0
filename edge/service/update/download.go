package update

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"tidegate/edge/service"
	"tidegate/edge/service/update/release"
	"tidegate/edge/uplink"
	"tidegate/internal/link"
)

const (
	// A file is asked for in parts, one at a time, so that little of it is ever queued ahead of an alarm's acknowledgement.
	smallestPart = 4 << 10
	largestPart  = 1 << 20
	// partTime is how long a part may occupy the link.
	partTime = 500 * time.Millisecond
	// silenceLimit is how long a server may send nothing.
	silenceLimit = time.Minute
	maxInstalls  = 3
)

var (
	errSilent = fmt.Errorf("the server sent nothing for %v", silenceLimit)
	errCut    = errors.New("the connection to the server was cut, and will be tried again")
)

// final is an error of a download that trying again cannot mend.
type final struct{ error }

func (e final) Unwrap() error { return e.error }

// fetchAndInstall carries a stored job as far as the change-over, from wherever it had got to.
func (u *updater) fetchAndInstall(ctx context.Context, j *job) {
	u.setFetching(&j.Request)
	defer u.setFetching(nil)
	err := u.tryForms(ctx, j)
	if err == nil || ctx.Err() != nil && cancellation(ctx) == nil {
		return
	}
	u.fail(j, cmp.Or(cancellation(ctx), err))
}

// tryForms installs from the smallest form of the release that the server has and that turns out good.
func (u *updater) tryForms(ctx context.Context, j *job) error {
	if !j.Looked {
		if err := u.findSignature(ctx, j); err != nil {
			return err
		}
	}
	suffixes := []string{""}
	if j.Signature != nil {
		own, err := ownSum()
		if err != nil {
			return err
		}
		suffixes = []string{release.PatchSuffix(own), ".gz", ""}
	}
	failure := uplink.ErrNoFile
	for j.Form < len(suffixes) {
		err := u.keepTrying(ctx, j, func(ctx context.Context, j *job, from source) error {
			return u.download(ctx, j, from, suffixes[j.Form])
		})
		if err == nil {
			err = u.countedInstall(ctx, j)
		}
		_, bad := errors.AsType[badFile](err)
		if !bad && !errors.Is(err, uplink.ErrNoFile) {
			return err
		}
		if bad {
			u.env.Log.Warn("a form of the release is bad", "suffix", suffixes[j.Form], "reason", err)
			u.setStatus(Status{State: Downloading})
		}
		if bad || errors.Is(failure, uplink.ErrNoFile) {
			failure = err
		}
		u.removeDownload()
		j.Form++
		j.Size = 0
		if err := u.save(j); err != nil {
			return err
		}
	}
	return failure
}

func (u *updater) countedInstall(ctx context.Context, j *job) error {
	if j.Installs >= maxInstalls {
		return fmt.Errorf("the gateway died %d times while it was checking the release", j.Installs)
	}
	j.Installs++
	if err := u.save(j); err != nil {
		return err
	}
	err := u.install(ctx, j)
	if err != nil {
		j.Installs = 0
		_ = u.save(j)
	}
	return err
}

// source is where a job's files are, for one attempt.
type source struct {
	service.Link
	name string
}

// keepTrying repeats a step until it succeeds, or fails in a way that waiting cannot mend.
func (u *updater) keepTrying(ctx context.Context, j *job, step func(context.Context, *job, source) error) error {
	backoff := link.Backoff{Min: time.Second, Max: 15 * time.Minute}
	told := false
	for {
		before := u.currentStatus().Bytes
		err := u.attempt(ctx, j, step)
		_, isFinal := errors.AsType[final](err)
		if err == nil || isFinal || errors.Is(err, uplink.ErrNoFile) || ctx.Err() != nil {
			return err
		}
		s := u.currentStatus()
		if s.Bytes > before {
			backoff.Reset()
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errCut
		}
		s.Reason = clip(err.Error())
		u.setStatus(s)
		if !told && !errors.Is(err, uplink.ErrNotConnected) {
			told = true
			u.announce(j, s)
		}
		if !backoff.Wait(ctx) {
			return ctx.Err()
		}
	}
}

func (u *updater) attempt(ctx context.Context, j *job, step func(context.Context, *job, source) error) error {
	from := source{Link: u.host.Link(j.Request.Uplink), name: j.Request.Release}
	if j.Request.URL != "" {
		client := link.NewHTTP(link.HTTPOptions{Meter: from.Meter, TLS: u.tls})
		defer client.Close()
		from.Releases = &webFiles{client: client, url: j.Request.URL}
	}
	if from.Releases == nil {
		return final{errors.New("the uplink that has the release is not in the config any more")}
	}
	return step(ctx, j, from)
}

// read asks for a part, and has take read it. It gives up on a server that goes silent, however slow the link.
func (s source) read(ctx context.Context, suffix string, offset, length int64, take func(uplink.FilePart) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	defer silence.Stop()
	part, err := s.Releases.ReadRelease(ctx, s.name+suffix, offset, length)
	if err == nil {
		defer part.Body.Close()
		part.Body = watchedBody{ReadCloser: part.Body, silence: silence}
		err = take(part)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

type watchedBody struct {
	io.ReadCloser
	silence *time.Timer
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(silenceLimit)
	return b.ReadCloser.Read(p)
}

// transfer is the download of one file. What is on disk is what has been fetched.
type transfer struct {
	*updater
	job  *job
	file *os.File
	held int64
	size int64 // -1 until it is known
}

func (u *updater) download(ctx context.Context, j *job, from source, suffix string) error {
	file, err := os.OpenFile(u.dir.File(downloadFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return final{err}
	}
	defer file.Close()
	t := &transfer{updater: u, job: j, file: file, size: -1}
	t.held, err = file.Seek(0, io.SeekEnd)
	if err != nil {
		return final{err}
	}
	pace := pacer{length: smallestPart}
	for t.held != t.size {
		from.Yield(ctx)
		if err := from.Allowed(max(pace.length, j.Size-t.held)); err != nil {
			return err
		}
		began := time.Now()
		if err := from.read(ctx, suffix, t.held, pace.length, t.take); err != nil {
			return err
		}
		pace.took(time.Since(began))
	}
	return nil
}

// take writes a part at its place.
func (t *transfer) take(part uplink.FilePart) error {
	room := t.room()
	switch {
	case part.Size > release.MaxSize:
		return final{release.ErrTooLarge}
	case part.Size-t.held > room:
		return final{noRoom(room)}
	case part.Offset > t.held || part.Offset < 0:
		return final{errors.New("the server sent another part of the file than was asked for")}
	case part.Offset > 0 && (part.Tag != t.job.Tag || part.Offset > part.Size):
		return t.cut(0) // the file has been replaced
	}
	if err := t.cut(part.Offset); err != nil {
		return err
	}
	if part.Tag != t.job.Tag || part.Size != t.job.Size {
		t.job.Tag = part.Tag
		t.job.Size = part.Size
		if err := t.save(t.job); err != nil {
			return err
		}
	}
	n, err := t.copyWithinRoom(t.file, part.Body, t.held)
	t.held += n
	t.size = part.Size
	err = cmp.Or(err, t.file.Sync())
	if err == nil && part.Size < 0 {
		t.size = t.held
	}
	t.showProgress()
	switch {
	case err != nil:
		return err
	case t.held > t.size, n == 0 && t.held < t.size:
		return final{errors.New("the file is not of the size that the server gives")}
	}
	return nil
}

func (t *transfer) cut(length int64) error {
	t.held = length
	t.size = -1
	return t.file.Truncate(length)
}

// showProgress tells the cloud of each further tenth.
func (t *transfer) showProgress() {
	last := t.currentStatus()
	now := Status{State: Downloading, Bytes: t.held, Size: max(0, t.size)}
	if now.Size > 0 && now.Bytes < now.Size && 10*now.Bytes/now.Size > 10*last.Bytes/now.Size {
		t.announce(t.job, now)
		return
	}
	t.setStatus(now)
}

// pacer chooses the length of parts, so that each takes about partTime more than the link's round trip.
type pacer struct {
	length  int64
	fastest time.Duration
}

func (p *pacer) took(d time.Duration) {
	p.fastest = min(cmp.Or(p.fastest, d), d)
	switch busy := d - p.fastest; {
	case busy < partTime/2 && d < 4*partTime:
		p.length = min(2*p.length, largestPart)
	case busy > partTime:
		p.length = max(p.length/2, smallestPart)
	}
}
