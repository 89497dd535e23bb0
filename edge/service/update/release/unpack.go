package release

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"regexp"
)

// ErrTooLarge means that a binary is over the limit that Unpack was given.
var ErrTooLarge = errors.New("the release is too large")

// Unpack writes the binary that a package stands for, and returns the signature that came in it, if any. It verifies nothing.
//
// A package is the binary, its gzip, or a patch that makes it from base. The text of a .minisig file may come first.
func Unpack(to io.Writer, from *io.SectionReader, base io.ReaderAt, limit int64) (signature []byte, _ error) {
	signature = LeadingSignature(from)
	start := int64(len(signature))
	body := io.NewSectionReader(from, start, from.Size()-start)
	out := &boundedWriter{to: to, left: limit}
	var err error
	switch {
	case startsWith(body, patchMagic):
		err = applyPatch(out, body, base)
	case startsWith(body, "\x1f\x8b"):
		err = gunzip(out, body)
	default:
		_, err = io.Copy(out, body)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot unpack the release: %w", err)
	}
	return signature, nil
}

// BinaryName returns a file's name without the suffix of a gzip or a patch. The signature is named after that.
func BinaryName(name string) string {
	return regexp.MustCompile(`\.(gz|from-[0-9a-f]{16}\.patch)$`).ReplaceAllString(name, "")
}

func startsWith(file io.ReaderAt, prefix string) bool {
	start := make([]byte, len(prefix))
	_, _ = file.ReadAt(start, 0)
	return string(start) == prefix
}

// LeadingSignature returns the signature at the start of a package, or nil.
func LeadingSignature(file io.ReaderAt) (signature []byte) {
	const lines = 4
	in := bufio.NewReader(io.NewSectionReader(file, 0, MaxSignature))
	for range lines {
		line, _ := in.ReadBytes('\n')
		signature = append(signature, line...)
	}
	if !IsSignature(signature) {
		return nil
	}
	return signature
}

// WithSignature returns the package of a file and its signature.
func WithSignature(signature []byte, file io.Reader) io.Reader {
	text := string(bytes.TrimSpace(signature)) + "\n"
	return io.MultiReader(bytes.NewBufferString(text), file)
}

func gunzip(to io.Writer, from io.Reader) error {
	in, err := gzip.NewReader(from)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, in)
	return err
}

type boundedWriter struct {
	to   io.Writer
	left int64
}

func (w *boundedWriter) Write(p []byte) (int, error) {
	w.left -= int64(len(p))
	if w.left < 0 {
		return 0, ErrTooLarge
	}
	return w.to.Write(p)
}
