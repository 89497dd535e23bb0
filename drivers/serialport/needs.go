package serialport

import "tidegate/drivers"

// File describes the port at path, used with these settings, for a driver's Needs.
func (l Line) File(path string) drivers.File {
	l = l.Filled()
	return drivers.File{
		Path:   path,
		Serial: &drivers.SerialPort{Line: l.String(), FullUART: l.Parity != "none" || l.DataBits < 7},
	}
}
