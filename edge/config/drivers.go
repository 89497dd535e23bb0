package config

import (
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/bacnet"
	"tidegate/drivers/board"
	"tidegate/drivers/can"
	"tidegate/drivers/gpio"
	"tidegate/drivers/httpdevice"
	"tidegate/drivers/i2c"
	"tidegate/drivers/mbus"
	"tidegate/drivers/modbus"
	"tidegate/drivers/mqtt"
	"tidegate/drivers/onewire"
	"tidegate/drivers/opcua"
	"tidegate/drivers/serial"
	"tidegate/drivers/snmp"
	"tidegate/drivers/variables"
)

// Drivers lists every driver.
func Drivers() []drivers.Driver { return slices.Clone(driverTable) }

var driverTable = []drivers.Driver{
	modbus.Driver,
	serial.Driver,
	gpio.Driver,
	i2c.Driver,
	onewire.Driver,
	board.Driver,
	mqtt.Driver,
	snmp.Driver,
	httpdevice.Driver,
	opcua.Driver,
	mbus.Driver,
	can.Driver,
	bacnet.Driver,
	variables.Driver,
}
