package provision

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"tidegate/internal/state"
	"tidegate/internal/version"
)

// ResultFile is left beside a dropped config, for someone with no screen on the gateway.
const ResultFile = "tidegate-result.txt"

// String is the text of the result file.
func (o Outcome) String() string {
	var b strings.Builder
	if o.Config == nil {
		fmt.Fprintf(&b, "NOT INSTALLED: Tidegate %s keeps the config that it had.\n\n%v\n\n", version.Version, o.Err)
		b.WriteString("Your files are still on this partition, with any secrets in them. Mend them and boot again.\n")
		return b.String()
	}
	fmt.Fprintf(&b, "INSTALLED: Tidegate %s has taken the config.\n\n", version.Version)
	fmt.Fprintf(&b, "Gateway name: %s\nDevices: %d\nUplinks: %d\n", o.Config.Name, len(o.Config.Devices), len(o.Config.Uplinks))
	if len(o.Erased) > 0 {
		fmt.Fprintf(&b, "Erased from this partition: %s\n", strings.Join(o.Erased, ", "))
	}
	if o.Err != nil {
		fmt.Fprintf(&b, "\nWARNING: files with secrets are still on this partition: %v\n", o.Err)
	}
	for _, w := range o.Config.Warnings {
		fmt.Fprintln(&b, w)
	}
	return b.String()
}

// WriteResult replaces the result file in dir. It spares the boot partition a write that changes nothing.
func WriteResult(dir, text string) error {
	path := filepath.Join(dir, ResultFile)
	text = strings.ReplaceAll(text, "\n", "\r\n")
	if old, _ := os.ReadFile(path); string(old) == text {
		return nil
	}
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Sync(), f.Close(), state.SyncDir(dir))
}
