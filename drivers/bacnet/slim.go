//go:build slim

package bacnet

import "tidegate/drivers"

// Driver refuses BACnet devices, since the slim build has no room for them.
var Driver = drivers.LeftOut("bacnet", "bacnet")
