package wire

import "fmt"

// Exception is a refusal by a device, or by a converter in front of it.
type Exception uint8

// The standard exceptions.
const (
	IllegalFunction Exception = 1
	IllegalAddress  Exception = 2
	IllegalValue    Exception = 3
	DeviceFailure   Exception = 4
	Acknowledged    Exception = 5
	DeviceBusy      Exception = 6
	NoPath          Exception = 10
	NoTarget        Exception = 11
)

func (e Exception) Error() string {
	meaning := "not a standard code"
	switch e {
	case IllegalFunction:
		meaning = "illegal function"
	case IllegalAddress:
		meaning = "illegal data address"
	case IllegalValue:
		meaning = "illegal data value"
	case DeviceFailure:
		meaning = "device failure"
	case Acknowledged:
		meaning = "accepted, still at work"
	case DeviceBusy:
		meaning = "device busy"
	case NoPath:
		meaning = "the converter has no path to this unit"
	case NoTarget:
		meaning = "the converter got no reply from this unit"
	}
	if advice := e.Hint(); advice != "" {
		meaning += "; " + advice
	}
	return fmt.Sprintf("exception %d (%s)", uint8(e), meaning)
}

// Hint implements hint.Hinter.
func (e Exception) Hint() string {
	switch e {
	case IllegalFunction, IllegalAddress, IllegalValue, DeviceFailure, Acknowledged, DeviceBusy:
		return ""
	case NoPath:
		return "check `unit` and the converter's routing"
	case NoTarget:
		return "check `unit`, its power and the converter's line settings"
	}
	return "see the device's manual"
}
