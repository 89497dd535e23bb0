//go:build slim

package mbus

import "tidegate/drivers"

// Driver refuses every device.
var Driver = drivers.LeftOut("mbus", "mbus", "mbus+tcp")
