package systemd

import (
	"os"
	"regexp"
	"testing"
)

func TestOnlyTheProgramIsReadByPage(t *testing.T) {
	if testing.Short() {
		t.Skip("the short tests also run under an emulator, which ignores the advice")
	}
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ReadProgramByPage()
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	// Each mapping begins with its addresses and file, and ends with its flags, where rr stands for random reads.
	mappings := regexp.MustCompile(`(?ms)^[0-9a-f]+-[0-9a-f]+ (?:\S+ +){4}([^\n]*)\n.*?^VmFlags:([^\n]*)`).FindAllSubmatch(smaps, -1)
	found := false
	for _, mapping := range mappings {
		isProgram := string(mapping[1]) == program
		found = found || isProgram
		if byPage := regexp.MustCompile(`\brr\b`).Match(mapping[2]); byPage != isProgram {
			t.Errorf("%q has the flags%s", mapping[1], mapping[2])
		}
	}
	if !found {
		t.Errorf("%s is not among the mappings", program)
	}
}
