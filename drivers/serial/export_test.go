package serial

import "fmt"

// EachSensor gives a device entry for each kind of parser, whose port is PORT, and the frames that it reads.
func EachSensor(f func(name, entry string, frame func(n int) string)) {
	for _, k := range sensors {
		f(k.name, fmt.Sprintf("{serial: {port: PORT, baud: 115200, report: each, %s}, points: {%s}}", k.settings, k.points),
			k.frame)
	}
}
