package release

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"aead.dev/minisign"
)

func read(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func unpack(pack, base []byte, limit int64) (program, signature []byte, _ error) {
	var out bytes.Buffer
	signature, err := Unpack(&out, io.NewSectionReader(bytes.NewReader(pack), 0, int64(len(pack))), bytes.NewReader(base), limit)
	return out.Bytes(), signature, err
}

// forms returns testdata/new.bin as it is, compressed, and as the patch that the stock bsdiff makes from old.bin.
func forms(t testing.TB) [][]byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(read(t, "testdata/new.bin"))
	_ = w.Close()
	return [][]byte{read(t, "testdata/new.bin"), packed.Bytes(), read(t, "testdata/new.patch")}
}

func TestEveryFormUnpacksToTheBinary(t *testing.T) {
	base := read(t, "testdata/old.bin")
	want := read(t, "testdata/new.bin")
	_, private, _ := minisign.GenerateKey(rand.Reader)
	signed := minisign.Sign(private, want)
	for i, form := range forms(t) {
		for _, signature := range [][]byte{nil, signed, bytes.ReplaceAll(signed, []byte("\n"), []byte("\r\n"))} {
			got, found, err := unpack(append(bytes.Clone(signature), form...), base, MaxSize)
			if err != nil || !bytes.Equal(got, want) || !bytes.Equal(found, signature) {
				t.Errorf("form %d with %q gave %d bytes, %q and %v", i, signature, len(got), found, err)
			}
		}
		if _, _, err := unpack(form, base, int64(len(want)-1)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("form %d over the limit gave %v", i, err)
		}
		if got, _, err := unpack(form[:len(form)/2], base, MaxSize); err == nil && bytes.Equal(got, want) {
			t.Errorf("half of form %d gave all of the binary", i)
		}
	}
}

func TestAProgramsManifestIsReadFromItsFile(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := ReadManifest(bytes.NewReader(read(t, self))); err != nil || got != Own() {
		t.Errorf("read %+v and %v, want %+v", got, err, Own())
	}
}

func TestVersionsAreOrderedAsThePackagesAre(t *testing.T) {
	rising := []string{"1.2.0-alpha", "v1.2.0-beta2", "1.2.0-rc1", "1.2.0-rc1-4-gabc", "1.2.0-rc10", "v1.2.0",
		"v1.2.0-3-g1234567", "v1.2.0-12-gabc-dirty", "1.2.1", "1.10", "2.0.0"}
	for i, older := range rising {
		for _, newer := range rising[i+1:] {
			if order, known := Compare(older, newer); order >= 0 || !known {
				t.Errorf("%s does not come before %s", older, newer)
			}
		}
	}
}

func TestWhatMayReplaceTheRunningVersion(t *testing.T) {
	running := Manifest{Version: "1.2.0", Platform: "linux/armv6", Build: "full", ReadsState: 2, WritesState: 2}
	for _, c := range []struct {
		change     func(*Manifest)
		allowOlder bool
		refusal    string
	}{
		{func(m *Manifest) { m.Version = "1.10.0" }, false, ""},
		{func(m *Manifest) { m.Version = "1.1.9" }, false, "older"},
		{func(m *Manifest) { m.Version = "1.1.9" }, true, ""},
		{func(m *Manifest) { m.Version = "3951674" }, false, "no number"},
		{func(m *Manifest) { m.Platform = "linux/armv7" }, true, "architecture"},
		{func(m *Manifest) { m.Build = "slim" }, true, "slim build"},
		{func(m *Manifest) { m.ReadsState = 3 }, false, ""},
		{func(m *Manifest) { m.WritesState = 3 }, true, "no way back"},
		{func(m *Manifest) { m.ReadsState = 1 }, true, "cannot read the state"},
	} {
		m := running
		c.change(&m)
		err := m.CanReplace(running, c.allowOlder)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v gave %v, want %q", m, err, c.refusal)
		}
	}
}

func FuzzUnpack(f *testing.F) {
	const limit = 1 << 16
	base := read(f, "testdata/old.bin")
	_, private, _ := minisign.GenerateKey(rand.Reader)
	for _, form := range forms(f) {
		f.Add(form)
		f.Add(append(minisign.Sign(private, form), form...))
	}
	f.Fuzz(func(t *testing.T, pack []byte) {
		if got, _, _ := unpack(pack, base, limit); len(got) > limit {
			t.Errorf("%d bytes were written", len(got))
		}
	})
}

// FuzzPatchSteps goes behind the compression, whose checksums would turn nearly every changed patch away.
func FuzzPatchSteps(f *testing.F) {
	base := read(f, "testdata/old.bin")
	step := make([]byte, 24)
	step[0] = 5
	step[8] = 2
	f.Add(bytes.Repeat(step, 2), []byte("0123456789"), uint16(14))
	f.Fuzz(func(t *testing.T, steps, data []byte, size uint16) {
		var out bytes.Buffer
		p := newPatcher(&out, bytes.NewReader(base), bytes.NewReader(data), bytes.NewReader(data))
		if err := p.run(bytes.NewReader(steps), int64(size)); out.Len() > int(size) || err == nil && out.Len() != int(size) {
			t.Errorf("%d bytes of %d were written, with the error %v", out.Len(), size, err)
		}
	})
}

// smallProgram is a 32-bit ELF file that holds only a manifest.
func smallProgram() []byte {
	const headers, segment = 52, 32
	const labels = headers + segment + 24 + 3*4
	var file bytes.Buffer
	write := func(v any) { _ = binary.Write(&file, binary.LittleEndian, v) }
	write(elf.Header32{
		Ident:     [16]byte{0x7f, 'E', 'L', 'F', 1, 1, 1},
		Version:   1,
		Phoff:     headers,
		Phentsize: segment,
		Phnum:     1,
	})
	write(elf.Prog32{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_W), Filesz: labels + 8 + 3})
	write(stamp.mark)
	write([]byte{2, 1})
	write([]uint32{labels, labels, labels, labels + 8, 3})
	file.WriteString("1.5")
	return file.Bytes()
}

func TestTheManifestOfA32BitProgramIsRead(t *testing.T) {
	want := Manifest{Version: "1.5", Platform: "1.5", Build: "1.5", ReadsState: 2, WritesState: 1}
	if got, err := ReadManifest(bytes.NewReader(smallProgram())); err != nil || got != want {
		t.Errorf("read %+v and %v", got, err)
	}
}

func FuzzManifest(f *testing.F) {
	f.Add(smallProgram())
	f.Fuzz(func(t *testing.T, file []byte) {
		m, err := ReadManifest(bytes.NewReader(file))
		if err == nil && (m.Version == "" || !bytes.Contains(file, []byte(m.Version))) {
			t.Errorf("the version %q is not in the file", m.Version)
		}
	})
}
