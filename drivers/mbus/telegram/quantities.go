package telegram

import "strings"

// form is what sort of value a quantity has.
type form int

const (
	measured form = iota // each code of its range is ten times the one before
	duration             // its four codes are seconds, minutes, hours and days
	unsigned             // flags, and numbers that only identify
	date
	private // a password, which is not passed on
)

// The tables of codes, after the primary one.
const (
	tableFD    = 0x100
	tableFB    = 0x200
	fixedTable = 0x300
)

var quantities = [...]struct {
	first, last int
	name, unit  string
	exponent    int // of the first code
	form        form
}{
	{0x000, 0x007, "energy", "wh", -3, measured},
	{0x008, 0x00F, "energy", "j", 0, measured},
	{0x010, 0x017, "volume", "m3", -6, measured},
	{0x018, 0x01F, "mass", "kg", -3, measured},
	{0x020, 0x023, "on_time", "s", 0, duration},
	{0x024, 0x027, "operating_time", "s", 0, duration},
	{0x028, 0x02F, "power", "w", -3, measured},
	{0x030, 0x037, "power", "jh", 0, measured},
	{0x038, 0x03F, "volume_flow", "m3h", -6, measured},
	{0x040, 0x047, "volume_flow", "m3min", -7, measured},
	{0x048, 0x04F, "volume_flow", "m3s", -9, measured},
	{0x050, 0x057, "mass_flow", "kgh", -3, measured},
	{0x058, 0x05B, "flow_temperature", "c", -3, measured},
	{0x05C, 0x05F, "return_temperature", "c", -3, measured},
	{0x060, 0x063, "temperature_difference", "k", -3, measured},
	{0x064, 0x067, "external_temperature", "c", -3, measured},
	{0x068, 0x06B, "pressure", "bar", -3, measured},
	{0x06C, 0x06C, "date", "", 0, date},
	{0x06D, 0x06D, "time", "", 0, date},
	{0x06E, 0x06E, "heat_cost_units", "", 0, measured},
	{0x070, 0x073, "averaging_duration", "s", 0, duration},
	{0x074, 0x077, "actuality_duration", "s", 0, duration},
	{0x078, 0x078, "fabrication_number", "", 0, unsigned},
	{0x079, 0x079, "identification", "", 0, unsigned},
	{0x07A, 0x07A, "bus_address", "", 0, unsigned},

	{0x100, 0x103, "credit", "", -3, measured},
	{0x104, 0x107, "debit", "", -3, measured},
	{0x108, 0x108, "access_number", "", 0, unsigned},
	{0x109, 0x109, "medium", "", 0, unsigned},
	{0x10A, 0x10A, "manufacturer", "", 0, unsigned},
	{0x10B, 0x10B, "parameter_set", "", 0, unsigned},
	{0x10C, 0x10C, "model", "", 0, unsigned},
	{0x10D, 0x10D, "hardware_version", "", 0, unsigned},
	{0x10E, 0x10E, "firmware_version", "", 0, unsigned},
	{0x10F, 0x10F, "software_version", "", 0, unsigned},
	{0x110, 0x110, "customer_location", "", 0, unsigned},
	{0x111, 0x111, "customer", "", 0, unsigned},
	{0x112, 0x116, "access_code", "", 0, private},
	{0x117, 0x117, "error_flags", "", 0, unsigned},
	{0x118, 0x118, "error_mask", "", 0, unsigned},
	{0x11A, 0x11A, "digital_output", "", 0, unsigned},
	{0x11B, 0x11B, "digital_input", "", 0, unsigned},
	{0x11C, 0x11C, "baud_rate", "", 0, unsigned},
	{0x124, 0x127, "storage_interval", "s", 0, duration},
	{0x12C, 0x12F, "since_readout", "s", 0, duration},
	{0x13A, 0x13A, "dimensionless", "", 0, measured},
	{0x140, 0x14F, "voltage", "v", -9, measured},
	{0x150, 0x15F, "current", "a", -12, measured},
	{0x160, 0x160, "reset_counter", "", 0, unsigned},
	{0x161, 0x161, "cumulation_counter", "", 0, unsigned},
	{0x16C, 0x16C, "battery_operating_time", "h", 0, measured},
	{0x16D, 0x16D, "battery_operating_time", "d", 0, measured},
	{0x170, 0x170, "battery_change", "", 0, date},

	{0x200, 0x201, "energy", "wh", 5, measured},
	{0x208, 0x209, "energy", "j", 8, measured},
	{0x210, 0x211, "volume", "m3", 2, measured},
	{0x218, 0x219, "mass", "kg", 5, measured},
	{0x221, 0x221, "volume", "ft3", -1, measured},
	{0x228, 0x229, "power", "w", 5, measured},
	{0x230, 0x231, "power", "jh", 8, measured},
	{0x258, 0x25B, "flow_temperature", "f", -3, measured},
	{0x25C, 0x25F, "return_temperature", "f", -3, measured},
	{0x260, 0x263, "temperature_difference", "f", -3, measured},
	{0x264, 0x267, "external_temperature", "f", -3, measured},

	{0x302, 0x30A, "energy", "wh", 0, measured},
	{0x30B, 0x313, "energy", "j", 3, measured},
	{0x314, 0x31C, "power", "w", 0, measured},
	{0x31D, 0x325, "power", "jh", 3, measured},
	{0x326, 0x32E, "volume", "m3", -6, measured},
	{0x32F, 0x337, "volume_flow", "m3h", -6, measured},
	{0x339, 0x339, "heat_cost_units", "", 0, measured},
}

func lookUp(code int) (_ meaning, known bool) {
	for _, q := range &quantities {
		if code < q.first || code > q.last {
			continue
		}
		m := meaning{quantity: q.name, unit: q.unit, form: q.form, times: 1, exponent: q.exponent}
		if q.form == duration {
			m.times = secondsIn(code - q.first)
		} else {
			m.exponent += code - q.first
		}
		return m, true
	}
	return meaning{}, false
}

func secondsIn(unit int) int64 { return [...]int64{1, 60, 3600, 86400}[unit] }

var symbols = [...]struct{ unit, symbol string }{
	{"wh", "Wh"}, {"j", "J"}, {"w", "W"}, {"jh", "J/h"}, {"v", "V"}, {"a", "A"},
	{"m3", "m³"}, {"ft3", "ft³"}, {"m3h", "m³/h"}, {"m3min", "m³/min"}, {"m3s", "m³/s"},
	{"kg", "kg"}, {"kgh", "kg/h"}, {"c", "°C"}, {"f", "°F"}, {"k", "K"}, {"bar", "bar"},
	{"s", "s"}, {"h", "h"}, {"d", "d"},
}

// Unit is the symbol of the unit in a record's name, or empty.
func Unit(name string) string {
	if strings.HasPrefix(name, "custom_") || strings.HasPrefix(name, "raw_") {
		return ""
	}
	for _, s := range &symbols {
		if strings.Contains(name+"_", "_"+s.unit+"_") {
			return s.symbol
		}
	}
	return ""
}
