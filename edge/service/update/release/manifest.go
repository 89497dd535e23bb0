// Package release reads and checks a release: a tidegate binary and its minisign signature.
// Nothing here runs the binary or trusts where it came from.
package release

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"tidegate/internal/version"
)

// MaxSize bounds a binary, and anything that is downloaded to make one.
const MaxSize = 128 << 20

// The generations of the state directory's formats. A version must be able to go back to the one before it,
// so a change that an earlier version cannot read takes two releases: one raises readsState, and the next writesState.
const (
	readsState  = 1
	writesState = 1
)

const maxLabel = 100

// Manifest is what a binary says about itself.
type Manifest struct {
	Version     string `json:"version"`
	Platform    string `json:"platform"` // such as linux/arm64 or linux/armv6
	Build       string `json:"build"`    // full or slim
	ReadsState  byte   `json:"reads_state"`
	WritesState byte   `json:"writes_state"`
}

var (
	platform = runtime.GOOS + "/" + runtime.GOARCH + armLevel
	build    = buildName
)

// stamp puts the manifest into the binary's data, where ReadManifest finds it by its mark. It points to
// the version, since only the linker knows that, and Go's own build information leaves it out under -trimpath.
// Installed gateways read this layout, so fields may only be added at its end.
var stamp = struct {
	mark   [22]byte
	reads  byte
	writes byte
	labels [3]*string
}{
	mark: [22]byte{
		0xff, 'T', 'i', 'd', 'e', 'g', 'a', 't', 'e', ' ',
		'm', 'a', 'n', 'i', 'f', 'e', 's', 't', ' ', '1', 0, 0xfe,
	},
	reads:  readsState,
	writes: writesState,
	labels: [3]*string{&version.Version, &platform, &build},
}

// Own is the manifest of the running program.
func Own() Manifest {
	return Manifest{
		Version:     *stamp.labels[0],
		Platform:    *stamp.labels[1],
		Build:       *stamp.labels[2],
		ReadsState:  stamp.reads,
		WritesState: stamp.writes,
	}
}

var errNoManifest = errors.New("the file is not a tidegate binary that can be installed as an update")

// ReadManifest finds the manifest in a binary for any processor.
func ReadManifest(binary io.ReaderAt) (Manifest, error) {
	file, err := elf.NewFile(binary)
	if err != nil {
		return Manifest{}, errNoManifest
	}
	program := image{File: file, wordSize: 8}
	if file.Class == elf.ELFCLASS32 {
		program.wordSize = 4
	}
	rest := program.after(stamp.mark[:])
	if len(rest) < 2+len(stamp.labels)*program.wordSize {
		return Manifest{}, errNoManifest
	}
	m := Manifest{ReadsState: rest[0], WritesState: rest[1]}
	for i, label := range []*string{&m.Version, &m.Platform, &m.Build} {
		*label = program.text(program.word(rest[2:], i))
		if *label == "" || strings.ContainsFunc(*label, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return Manifest{}, errNoManifest
		}
	}
	return m, nil
}

// image is a program as it would lie in memory.
type image struct {
	*elf.File
	wordSize int
}

// after returns the program's data from the end of mark, or nil.
func (p image) after(mark []byte) []byte {
	const maxData = 16 << 20
	for _, segment := range p.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W != 0 {
			_, rest, _ := bytes.Cut(p.read(segment.Vaddr, min(segment.Filesz, maxData)), mark)
			return rest
		}
	}
	return nil
}

// read returns nil unless the file holds all the bytes at an address.
func (p image) read(address, length uint64) []byte {
	for _, segment := range p.Progs {
		if segment.Type != elf.PT_LOAD || address < segment.Vaddr || address-segment.Vaddr >= segment.Filesz {
			continue
		}
		data := make([]byte, length)
		if n, _ := segment.ReadAt(data, int64(address-segment.Vaddr)); n == len(data) {
			return data
		}
	}
	return nil
}

func (p image) word(data []byte, index int) uint64 {
	if p.wordSize == 4 {
		return uint64(p.ByteOrder.Uint32(data[4*index:]))
	}
	return p.ByteOrder.Uint64(data[8*index:])
}

// text returns the string variable at an address, which is a pointer and a length.
func (p image) text(address uint64) string {
	header := p.read(address, uint64(2*p.wordSize))
	if header == nil || p.word(header, 1) > maxLabel {
		return ""
	}
	return string(p.read(p.word(header, 0), p.word(header, 1)))
}

// CanReplace returns why m must not be installed in place of the running version, or nil.
func (m Manifest) CanReplace(running Manifest, allowOlder bool) error {
	const ifMeant = "; if that is meant, ask for it with `allow_older`, or --allow-older on the command line"
	order, known := Compare(m.Version, running.Version)
	switch {
	case m.Platform != running.Platform:
		return fmt.Errorf("the release is for the architecture %s, and this gateway runs %s", m.Platform, running.Platform)
	case m.Build != running.Build:
		return fmt.Errorf("the release is the %s build, and this gateway runs the %s build", m.Build, running.Build)
	case m.WritesState > running.ReadsState:
		return fmt.Errorf("version %s stores its state in a form that %s cannot read, so there would be no way back; "+
			"install a release between the two first", m.Version, running.Version)
	case m.ReadsState < running.WritesState:
		return fmt.Errorf("version %s cannot read the state that %s has stored", m.Version, running.Version)
	case allowOlder:
		return nil
	case !known:
		return fmt.Errorf("version %s has no number, so it may be older than %s%s", m.Version, running.Version, ifMeant)
	case order < 0:
		return fmt.Errorf("version %s is older than %s, which is running%s", m.Version, running.Version, ifMeant)
	}
	return nil
}
