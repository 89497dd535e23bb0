package release

import (
	"bufio"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"io"
)

// patchMagic begins a file that the stock bsdiff has written. The lengths of its first two
// parts and of the result follow, and then three bzip2 streams: steps, differences and new bytes.
const (
	patchMagic      = "BSDIFF40"
	patchHeaderSize = 32
	// maxSteps bounds the work of a patch whose steps write nothing.
	maxSteps = MaxSize / 16
)

var errBadPatch = errors.New("the patch is damaged")

// PatchSuffix follows a release's name in that of its patch from the binary with a given Sum.
func PatchSuffix(sum string) string { return ".from-" + sum[:16] + ".patch" }

// patcher makes a file from a base in one pass, and holds neither in memory.
type patcher struct {
	out         *bufio.Writer
	base        io.ReaderAt
	position    int64 // in base
	differences io.Reader
	newBytes    io.Reader
	added       []byte
	old         []byte
}

func applyPatch(to io.Writer, patch *io.SectionReader, base io.ReaderAt) error {
	stepsSize, differencesSize, left, err := readNumbers(io.NewSectionReader(patch, int64(len(patchMagic)), patchHeaderSize))
	if err != nil || stepsSize < 0 || differencesSize < 0 || left < 0 {
		return errBadPatch
	}
	part := func(start, size int64) io.Reader {
		return bzip2.NewReader(io.NewSectionReader(patch, patchHeaderSize+start, size))
	}
	p := newPatcher(to, base, part(stepsSize, differencesSize), part(stepsSize+differencesSize, patch.Size()))
	return p.run(part(0, stepsSize), left)
}

func newPatcher(to io.Writer, base io.ReaderAt, differences, newBytes io.Reader) *patcher {
	return &patcher{
		out:         bufio.NewWriterSize(to, 64<<10),
		base:        base,
		differences: differences,
		newBytes:    newBytes,
		added:       make([]byte, 32<<10),
		old:         make([]byte, 32<<10),
	}
}

// run follows the steps until it has written so many bytes.
func (p *patcher) run(steps io.Reader, left int64) error {
	for step := 0; left > 0; step++ {
		add, insert, seek, err := readNumbers(steps)
		if err != nil || add < 0 || insert < 0 || add+insert > left || step > maxSteps {
			return errBadPatch
		}
		if err := p.add(add); err != nil {
			return err
		}
		if _, err := io.CopyN(p.out, p.newBytes, insert); err != nil {
			return err
		}
		p.position += seek
		left -= add + insert
	}
	return p.out.Flush()
}

// add writes the sums of the next differences and the next bytes of the base.
func (p *patcher) add(length int64) error {
	for length > 0 {
		n := min(length, int64(len(p.added)))
		added := p.added[:n]
		if _, err := io.ReadFull(p.differences, added); err != nil {
			return errBadPatch
		}
		if got, _ := p.base.ReadAt(p.old[:n], p.position); int64(got) < n {
			return errors.New("the patch is not for the version that is running")
		}
		for i := range added {
			added[i] += p.old[i]
		}
		if _, err := p.out.Write(added); err != nil {
			return err
		}
		p.position += n
		length -= n
	}
	return nil
}

// readNumbers reads three of bsdiff's numbers, which have a sign bit and a magnitude.
func readNumbers(from io.Reader) (a, b, c int64, _ error) {
	var raw [24]byte
	if _, err := io.ReadFull(from, raw[:]); err != nil {
		return 0, 0, 0, err
	}
	const sign = 1 << 63
	var numbers [3]int64
	for i := range numbers {
		word := binary.LittleEndian.Uint64(raw[8*i:])
		numbers[i] = int64(word &^ sign)
		if numbers[i] > MaxSize {
			return 0, 0, 0, errBadPatch
		}
		if word&sign != 0 {
			numbers[i] = -numbers[i]
		}
	}
	return numbers[0], numbers[1], numbers[2], nil
}
