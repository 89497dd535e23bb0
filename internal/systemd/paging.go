package systemd

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ReadProgramByPage tells the kernel to read only the page of the program that is missing, and none around it.
// Where the program does not fit in memory, pages that are read ahead push out those that are in use.
func ReadProgramByPage() {
	maps, _ := os.ReadFile("/proc/self/maps")
	program, _ := os.Readlink("/proc/self/exe")
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		_, err := fmt.Sscanf(line, "%x-%x", &start, &end)
		if err == nil && strings.HasSuffix(line, " "+program+"\n") {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_RANDOM) // it is only advice
		}
	}
}
