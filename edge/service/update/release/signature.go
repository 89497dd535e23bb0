package release

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"aead.dev/minisign"
	"golang.org/x/sys/unix"
)

// MaxSignature bounds a signature file, whose comments minisign limits to less.
const MaxSignature = 16 << 10

// Keys are the public keys that may sign a release.
type Keys []minisign.PublicKey

// ErrNoKeys means that updates are off.
var ErrNoKeys = errors.New("updates are off, since the gateway's local file has no `update.keys`")

var (
	errNotSignature = errors.New("the signature is not one that minisign wrote")
	errMismatch     = errors.New("the file does not match its signature, so it has been changed or cut short")
)

// IsSignature reports whether text has the form of a .minisig file.
func IsSignature(text []byte) bool { return new(minisign.Signature).UnmarshalText(text) == nil }

// Equal reports whether both hold the same keys in the same order.
func (k Keys) Equal(other Keys) bool {
	return slices.EqualFunc(k, other, func(a, b minisign.PublicKey) bool { return a.Equal(b) })
}

// Signer returns the key that a signature claims to be from.
func (k Keys) Signer(signature []byte) (minisign.PublicKey, error) {
	var parsed minisign.Signature
	if len(k) == 0 {
		return minisign.PublicKey{}, ErrNoKeys
	}
	if parsed.UnmarshalText(signature) != nil {
		return minisign.PublicKey{}, errNotSignature
	}
	for _, key := range k {
		if key.ID() == parsed.KeyID {
			return key, nil
		}
	}
	return minisign.PublicKey{}, fmt.Errorf("the signature is by the key %016X, which is not in `update.keys`", parsed.KeyID)
}

// Verify returns nil if one of the keys has signed the whole of a file.
func (k Keys) Verify(file *os.File, signature []byte) error {
	key, err := k.Signer(signature)
	if err != nil {
		return err
	}
	var parsed minisign.Signature
	_ = parsed.UnmarshalText(signature)
	if parsed.Algorithm == minisign.EdDSA {
		return verifyLegacy(file, key, signature)
	}
	hashed := minisign.NewReader(Whole(file))
	if _, err := io.Copy(io.Discard, hashed); err != nil {
		return err
	}
	if !hashed.Verify(key, signature) {
		return errMismatch
	}
	return nil
}

// verifyLegacy needs all the bytes at once. They are mapped, so that the kernel can take the memory back.
func verifyLegacy(file *os.File, key minisign.PublicKey, signature []byte) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() == 0 || info.Size() > MaxSize {
		return errMismatch
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(data) }()
	if !minisign.Verify(key, data, signature) {
		return errMismatch
	}
	return nil
}

// Whole reads a file from its start, to one byte past MaxSize at most.
func Whole(file io.ReaderAt) io.Reader { return io.NewSectionReader(file, 0, MaxSize+1) }

// Sum is a file's SHA-256, in hex.
func Sum(file io.ReaderAt) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, Whole(file))
	return hex.EncodeToString(hash.Sum(nil)), err
}
