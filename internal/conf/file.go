package conf

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ReadFile reads a file of at most MaxBytes, if there is the memory for it.
func ReadFile(path string) ([]byte, error) { return read(path, transform.Nop) }

// ReadText is ReadFile for text, which Windows may have saved with a byte order mark or as UTF-16.
func ReadText(path string) ([]byte, error) { return read(path, unicode.BOMOverride(transform.Nop)) }

func read(path string, decoder transform.Transformer) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	overLimit := fmt.Errorf("%s is larger than the limit of %d MiB", path, MaxBytes>>20)
	size := info.Size()
	if size > MaxBytes {
		return nil, overLimit
	}
	// Whatever is made of a file takes as much again.
	if free := freeMemory(2 * size); size > pieceBytes && free < 2*size {
		return nil, fmt.Errorf("%s is %s", path, tooLarge(free))
	}
	limited := &io.LimitedReader{R: f, N: MaxBytes + 1} // a pipe has no size
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = data.ReadFrom(transform.NewReader(limited, decoder))
	if limited.N == 0 {
		return nil, overLimit
	}
	return data.Bytes(), err
}
