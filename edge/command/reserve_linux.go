package command

import (
	"os"

	"golang.org/x/sys/unix"
)

// reserve allocates room past the end of the file, if the filesystem can and has it.
func reserve(file *os.File) {
	if info, err := file.Stat(); err == nil {
		_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, info.Size(), reservedBytes)
	}
}
