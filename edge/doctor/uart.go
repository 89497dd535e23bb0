package doctor

import (
	"os"
	"path/filepath"
	"strings"

	"tidegate/drivers"
	"tidegate/drivers/serialport"
	"tidegate/edge/status"
)

// debugUART is the three-pin connector of a Raspberry Pi 5.
const debugUART = "ttyAMA10"

const pi5HeaderAdvice = "For pins 8 and 10 of a Raspberry Pi 5, put dtparam=uart0=on in config.txt, reboot, and use /dev/ttyAMA0."

// uart finds the ways in which a Raspberry Pi's own ports are not what they seem.
func (r *Report) uart(path, node string, port *drivers.SerialPort, m machine) {
	subject := "port " + path
	name := filepath.Base(node)
	if filepath.Base(path) == "serial0" && name == debugUART {
		r.add(status.Warning, subject, pi5HeaderAdvice+" For the connector, write /dev/"+debugUART+".",
			"it is the three-pin debug connector, and not the GPIO header")
	}
	if port.FullUART && m.isMiniUART(name) {
		r.add(status.Fault, subject, "To get the full UART, "+serialport.MiniUARTAdvice+".",
			"it is the mini UART, which cannot do %s", port.Line)
	}
}

// isMiniUART looks upwards for the port's hardware, since kernels differ in how many levels they put between the two.
func (m machine) isMiniUART(name string) bool {
	dir, err := filepath.EvalSymlinks(filepath.Join(m.root, "sys/class/tty", name))
	for ; err == nil && strings.Contains(dir, "/sys/devices/"); dir = filepath.Dir(dir) {
		compatible, _ := os.ReadFile(filepath.Join(dir, "of_node/compatible"))
		if strings.Contains(string(compatible), "brcm,bcm2835-aux-uart") {
			return true
		}
	}
	return false
}
