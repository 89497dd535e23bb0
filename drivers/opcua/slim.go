//go:build slim

// Package opcua is left out of the slim build.
package opcua

import "tidegate/drivers"

// Driver refuses OPC UA devices.
var Driver = drivers.LeftOut("opcua", "opc.tcp")
