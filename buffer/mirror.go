package buffer

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"tidegate/internal/block"
	"tidegate/internal/message"
)

const (
	mirrorFileBytes = 512 << 10
	mirrorRetry     = time.Second
)

// mirrorDir is the folder on tmpfs that belongs to a state directory.
func mirrorDir(stateDir string) string {
	base, _, _ := strings.Cut(os.Getenv("RUNTIME_DIRECTORY"), ":")
	if base == "" {
		base = "/dev/shm"
	}
	path, _ := filepath.Abs(stateDir)
	sum := sha256.Sum256([]byte(path))
	return filepath.Join(base, fmt.Sprintf("tidegate-%d-%x", os.Geteuid(), sum[:8]))
}

// checkPrivate refuses a folder that another user could have made, since anyone can write to /dev/shm.
func checkPrivate(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() || info.Mode().Perm()&0o077 != 0 || int64(info.Sys().(*syscall.Stat_t).Uid) != int64(os.Geteuid()) {
		return fmt.Errorf("%s is not a private folder of this user", dir)
	}
	return nil
}

func makePrivate(dir string) error {
	_ = os.Mkdir(dir, 0o700)
	return checkPrivate(dir)
}

// mirror is a copy of a lane's tail on tmpfs, which outlives a crash of the
// process and costs the card nothing. It is a row of files of records. A record
// is its length, then the format, the epoch on disk, the lane's floor, series
// and a checksum.
type mirror struct {
	dir, name string
	files     []mirrorFile // oldest first
	file      *os.File     // the last of them, unless a new one is due
	size      int
	encoder   block.Encoder
	through   uint64 // the last message written
	failed    time.Time
}

type mirrorFile struct {
	path string
	last uint64
}

// update writes what the tail has gained. It returns an error only when it begins to fail.
func (m *mirror) update(l *lane, epoch message.Epoch) error {
	if len(l.tail) == 0 || l.newest <= m.through || !m.failed.IsZero() && time.Since(m.failed) < mirrorRetry {
		return nil
	}
	var err error
	for err == nil {
		fresh := l.tail[l.after(m.through):]
		if len(fresh) == 0 {
			break
		}
		if m.file == nil || m.size > mirrorFileBytes {
			err = m.rotate(l.tail[0].message.Seq, fresh[0].message.Seq)
		}
		if err == nil {
			err = m.write(fresh, epoch, l.floor)
		}
	}
	if err == nil {
		m.failed = time.Time{}
		return nil
	}
	m.close()
	first := m.failed.IsZero()
	m.failed = time.Now()
	if !first {
		return nil
	}
	return err
}

// rotate deletes the files that end before oldest, and begins one for next. It
// leaves the last, which tells the next start how far the lane has come.
func (m *mirror) rotate(oldest, next uint64) (err error) {
	m.close()
	for len(m.files) > 1 && m.files[0].last < oldest {
		_ = os.Remove(m.files[0].path)
		m.files = m.files[1:]
	}
	if err := makePrivate(m.dir); err != nil {
		return err
	}
	path := filepath.Join(m.dir, fmt.Sprintf("%s-%016x", m.name, next))
	m.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if n := len(m.files); n == 0 || m.files[n-1].path != path {
		m.files = append(m.files, mirrorFile{path, next})
	}
	m.size = 0
	m.encoder.ForgetSchemas()
	return nil
}

// write writes one record, of as many entries as make a block.
func (m *mirror) write(entries []entry, epoch message.Epoch, floor uint64) error {
	e := &m.encoder
	last := m.through
	e.Data = append(e.Data[:0], 0, 0, 0, 0, format)
	e.Int(int64(epoch))
	e.Int(int64(floor))
	for bytes := 0; len(entries) > 0 && bytes < block.Bytes; entries = entries[1:] {
		e.Series([]*message.Message{entries[0].message})
		bytes += entries[0].size
		last = entries[0].message.Seq
	}
	binary.BigEndian.PutUint32(e.Data, uint32(len(e.Data)+crc32.Size))
	e.Data = block.AppendChecksum(e.Data)
	if _, err := m.file.Write(e.Data); err != nil {
		return err
	}
	m.size += len(e.Data)
	m.through = last
	m.files[len(m.files)-1].last = last
	return nil
}

func (m *mirror) close() {
	if m.file != nil {
		_ = m.file.Close()
		m.file = nil
	}
}

// restore gives the lane back the tail that an earlier process left. Records
// whose epoch is not ours belong to a state directory that has been replaced.
func (m *mirror) restore(l *lane, ours func(message.Epoch) bool) (foreign []string) {
	if checkPrivate(m.dir) != nil {
		return nil
	}
	files, _ := os.ReadDir(m.dir)
	for _, f := range files {
		if !strings.HasPrefix(f.Name(), m.name+"-") {
			continue
		}
		path := filepath.Join(m.dir, f.Name())
		if data, _ := os.ReadFile(path); restoreRecords(l, data, ours) {
			m.files = append(m.files, mirrorFile{path, l.newest})
		} else {
			foreign = append(foreign, path)
		}
	}
	m.through = l.newest
	return foreign
}

// restoreRecords stops at the first record that is not whole, and reports whether there was one before it.
func restoreRecords(l *lane, data []byte, ours func(message.Epoch) bool) (found bool) {
	var d block.Decoder
	for len(data) > 4 && int64(binary.BigEndian.Uint32(data)) <= int64(len(data)) {
		length := binary.BigEndian.Uint32(data)
		record, ok := block.Checked(data[:length])
		if !ok || len(record) < 5 || record[4] != format {
			break
		}
		d.Data = record[5:]
		data = data[length:]
		epoch := message.Epoch(d.Int())
		floor := uint64(d.Int())
		messages, err := d.Messages()
		if err != nil || !ours(epoch) {
			break
		}
		for _, m := range messages {
			if m.Seq > l.newest {
				l.append(m, time.Time{})
			}
		}
		l.floor = max(l.floor, floor)
		found = true
		l.trim(l.floor)
	}
	return found
}
