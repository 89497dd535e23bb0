package drivers

import "path/filepath"

// portKey is a serial port, with its links followed if it is plugged in.
type portKey string

type portClaim struct{ device, driver, name string }

func keyOfPort(name string) portKey {
	if port, err := filepath.EvalSymlinks(name); err == nil {
		return portKey(port)
	}
	return portKey(name)
}

// SamePort reports whether two names are of one serial port.
func SamePort(a, b string) bool { return keyOfPort(filepath.Clean(a)) == keyOfPort(filepath.Clean(b)) }

// ClaimPort notes that the device uses a serial port. A port is locked by
// whoever opens it, so it is a problem if another device has it under another
// name, or for another driver.
func (d *Declaration) ClaimPort(driver, name string) {
	key := keyOfPort(name)
	switch first, taken := d.Memos[key].(portClaim); {
	case !taken:
		d.Memos[key] = portClaim{d.Name, driver, name}
	case first.driver != driver:
		d.Settings.Errorf("`%s` uses %s too, for `%s`; a port has one driver", first.device, first.name, first.driver)
	case first.name != name:
		d.Settings.Errorf("%s is the port that `%s` calls %s; give both the same name", name, first.device, first.name)
	}
}
