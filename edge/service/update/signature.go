package update

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"tidegate/edge/service/update/release"
	"tidegate/edge/uplink"
)

const signatureSuffix = ".minisig"

var errUnsigned = errors.New("the release is not signed: it has no .minisig file beside it, and none at its start")

// findSignature ends a job before data is spent on a release that is unsigned, signed by an unknown key, or the one that runs.
func (u *updater) findSignature(ctx context.Context, j *job) error {
	if err := u.keepTrying(ctx, j, u.lookBeside); err != nil {
		return err
	}
	if j.Signature == nil {
		if err := u.keepTrying(ctx, j, u.lookAtStart); err != nil {
			return err
		}
	}
	j.Looked = true
	return u.save(j)
}

func (u *updater) lookBeside(ctx context.Context, j *job, from source) error {
	text, err := from.start(ctx, signatureSuffix)
	if err != nil && !errors.Is(err, uplink.ErrNoFile) {
		return err
	}
	if !release.IsSignature(text) {
		return nil
	}
	j.Signature = text
	return u.checkSignature(text)
}

func (u *updater) lookAtStart(ctx context.Context, j *job, from source) error {
	start, err := from.start(ctx, "")
	if err != nil {
		return err
	}
	if signature := release.LeadingSignature(bytes.NewReader(start)); signature != nil {
		return u.checkSignature(signature)
	}
	if bytes.HasPrefix(start, []byte("untrusted comment:")) {
		return nil // the server's parts are shorter than the signature, so the installer will read it
	}
	if name := j.Request.URL + j.Request.Release; release.BinaryName(name) != name {
		return final{errors.New("no signature was found for that name; name the binary itself, without .gz or .from-SUM.patch")}
	}
	return final{errUnsigned}
}

// start returns as much of a file as a signature can take up.
func (s source) start(ctx context.Context, suffix string) (text []byte, _ error) {
	err := s.read(ctx, suffix, 0, release.MaxSignature, func(part uplink.FilePart) (err error) {
		text, err = io.ReadAll(io.LimitReader(part.Body, release.MaxSignature))
		return err
	})
	return text, err
}

// checkSignature returns nil if a signature is by one of the keys, and is not of the running program.
func (u *updater) checkSignature(signature []byte) error {
	keys, err := u.host.Keys()
	if err != nil {
		return final{err}
	}
	if _, err := keys.Signer(signature); err != nil {
		return final{err}
	}
	own, err := os.Open(ownBinary)
	if err != nil {
		return final{err}
	}
	defer own.Close()
	if keys.Verify(own, signature) != nil {
		return nil
	}
	sum, err := release.Sum(own)
	if err != nil {
		return final{err}
	}
	u.renewSignature(sum, signature)
	return final{errRunning}
}

// renewSignature gives the accepted slot a newly verified signature, so that the key of its first one can be retired.
func (u *updater) renewSignature(sum string, signature []byte) {
	if slot := u.record.Current; slot != nil && slot.Sum == sum {
		slot.Signature = signature
	}
}
