package command

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"

	"tidegate/internal/state"
)

const (
	journalName = "commands.jsonl"
	// reservedBytes is kept allocated past the end of a journal file, so that some hundreds of commands fit on a full disk.
	reservedBytes = 128 << 10
)

// journalFile is records as lines of JSON. A later line replaces an earlier one of the same key.
type journalFile struct {
	path  string   // empty if there is nowhere to keep it
	file  *os.File // nil until it is opened
	lines int
}

var errNowhere = errors.New("there is no folder for it")

func (f *journalFile) read() (records []*record, _ error) {
	data, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range bytes.Lines(data) {
		// A power cut can tear the last line, whose command had then not begun or not been answered.
		if r := new(record); json.Unmarshal(line, r) == nil {
			records = append(records, r)
		}
	}
	f.lines = len(records)
	return records, err
}

func (f *journalFile) open() error {
	if f.file != nil {
		return nil
	}
	if f.path == "" {
		return errNowhere
	}
	if _, err := os.Stat(f.path); errors.Is(err, fs.ErrNotExist) {
		if err := state.WriteFile(f.path, nil); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(f.path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if err := endLine(file); err != nil {
		return errors.Join(err, file.Close())
	}
	f.file = file
	reserve(file)
	return nil
}

// endLine keeps a torn line from spoiling the next.
func endLine(file *os.File) error {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	var last [1]byte
	if _, err := file.ReadAt(last[:], info.Size()-1); err != nil || last[0] == '\n' {
		return err
	}
	_, err = file.WriteString("\n")
	return err
}

func (f *journalFile) append(r *record, sync bool) error {
	if err := f.open(); err != nil {
		return err
	}
	_, err := f.file.Write(r.line())
	if err == nil && sync {
		err = f.file.Sync()
		reserve(f.file)
	}
	if err != nil {
		f.close()
	}
	f.lines++
	return err
}

// replace leaves the file as it was if it fails.
func (f *journalFile) replace(records []*record) error {
	lines := make([][]byte, len(records))
	for i, r := range records {
		lines[i] = r.line()
	}
	if err := state.WriteFile(f.path, slices.Concat(lines...)); err != nil {
		return err
	}
	f.close()
	f.lines = len(lines)
	return f.open()
}

func (f *journalFile) remove() {
	f.close()
	f.lines = 0
	_ = os.Remove(f.path)
}

func (f *journalFile) close() {
	if f.file != nil {
		_ = f.file.Close()
		f.file = nil
	}
}

func (r *record) line() []byte {
	data, _ := json.Marshal(r)
	return append(data, '\n')
}
