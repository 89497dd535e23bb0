package homeassistant

// classify returns a unit as Home Assistant spells it, and the device class that the unit alone shows, if any.
// Home Assistant refuses a class with a unit that is not on that class's list.
func classify(unit string) (spelt, class string) {
	switch unit {
	case "degC", "℃":
		unit = "°C"
	case "degF", "℉":
		unit = "°F"
	case "m3":
		unit = "m³"
	case "m3/h":
		unit = "m³/h"
	case "l":
		unit = "L"
	case "l/min":
		unit = "L/min"
	case "%RH", "%rH":
		return "%", "humidity"
	}
	switch unit {
	case "°C", "°F", "K":
		class = "temperature"
	case "mV", "V":
		class = "voltage"
	case "mA", "A":
		class = "current"
	case "W", "kW":
		class = "power"
	case "VA":
		class = "apparent_power"
	case "Wh", "kWh", "MWh", "MJ", "GJ":
		class = "energy"
	case "Hz", "kHz":
		class = "frequency"
	case "Pa", "hPa", "kPa", "mbar", "bar", "psi":
		class = "pressure"
	case "m³/h", "L/min", "gal/min":
		class = "volume_flow_rate"
	case "L", "m³", "gal":
		class = "volume"
	case "g", "kg", "lb":
		class = "weight"
	case "ms", "s", "min", "h", "d":
		class = "duration"
	}
	return unit, class
}

// stateClass says how Home Assistant keeps statistics. It allows only totals for energy and volume.
// It would take each fall of a `total_increasing` for a reset, and a point may well be a tank's content.
func stateClass(class string) string {
	if class == "energy" || class == "volume" {
		return "total"
	}
	return "measurement"
}
