//go:build slim

package snmp

import "tidegate/drivers"

// Driver refuses SNMP devices, since the slim build lacks the library.
var Driver = drivers.LeftOut("snmp", "snmp")
