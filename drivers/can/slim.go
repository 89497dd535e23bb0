//go:build slim

package can

import "tidegate/drivers"

// Driver refuses every device.
var Driver = drivers.LeftOut("can")
