package wire

// The numbers and names are those of clause 21. The lists hold what a gateway usually meets; the rest go by their numbers.

var objectTypeNames = [...]string{
	0: "analog-input", 1: "analog-output", 2: "analog-value", 3: "binary-input", 4: "binary-output", 5: "binary-value",
	6: "calendar", 7: "command", 8: "device", 9: "event-enrollment", 10: "file", 11: "group", 12: "loop",
	13: "multi-state-input", 14: "multi-state-output", 15: "notification-class", 16: "program", 17: "schedule",
	18: "averaging", 19: "multi-state-value", 20: "trend-log", 21: "life-safety-point", 22: "life-safety-zone",
	23: "accumulator", 24: "pulse-converter", 25: "event-log", 26: "global-group", 27: "trend-log-multiple",
	28: "load-control", 29: "structured-view", 30: "access-door", 31: "timer", 32: "access-credential", 33: "access-point",
	34: "access-rights", 35: "access-user", 36: "access-zone", 37: "credential-data-input", 38: "network-security",
	39: "bitstring-value", 40: "characterstring-value", 41: "date-pattern-value", 42: "date-value",
	43: "datetime-pattern-value", 44: "datetime-value", 45: "integer-value", 46: "large-analog-value",
	47: "octetstring-value", 48: "positive-integer-value", 49: "time-pattern-value", 50: "time-value",
	51: "notification-forwarder", 52: "alert-enrollment", 53: "channel", 54: "lighting-output",
	55: "binary-lighting-output", 56: "network-port", 57: "elevator-group", 58: "escalator", 59: "lift", 60: "staging",
	61: "audit-log", 62: "audit-reporter", 63: "color", 64: "color-temperature",
}

var propertyNames = [...]string{
	4: "active-text", 12: "application-software-version", 14: "bias", 15: "change-of-state-count",
	21: "controlled-variable-value", 22: "cov-increment", 25: "deadband", 26: "derivative-constant", 28: "description",
	31: "device-type", 33: "elapsed-active-time", 36: "event-state", 40: "feedback-value", 44: "firmware-revision",
	45: "high-limit", 46: "inactive-text", 49: "integral-constant", 56: "local-date", 57: "local-time", 58: "location",
	59: "low-limit", 62: "max-apdu-length-accepted", 65: "max-pres-value", 66: "minimum-off-time", 67: "minimum-on-time",
	69: "min-pres-value", 70: "model-name", 74: "number-of-states", 75: "object-identifier", 76: "object-list",
	77: "object-name", 79: "object-type", 81: "out-of-service", 84: "polarity", 85: "present-value", 87: "priority-array",
	93: "proportional-constant", 103: "reliability", 104: "relinquish-default", 106: "resolution",
	107: "segmentation-supported", 108: "setpoint", 110: "state-text", 111: "status-flags", 112: "system-status",
	113: "time-delay", 117: "units", 118: "update-interval", 120: "vendor-identifier", 121: "vendor-name",
	139: "protocol-revision", 155: "database-revision", 164: "tracking-value", 174: "schedule-default", 177: "count",
	186: "pulse-rate", 188: "scale-factor", 431: "current-command-priority",
}

var errorNames = [...]string{
	0: "other", 2: "configuration-in-progress", 3: "device-busy", 7: "inconsistent-parameters", 9: "invalid-data-type",
	13: "invalid-parameter-data-type", 16: "missing-required-parameter", 18: "no-space-for-object",
	19: "no-space-to-add-list-element", 20: "no-space-to-write-property", 25: "operational-problem",
	26: "password-failure", 27: "read-access-denied", 29: "service-request-denied", 30: "timeout", 31: "unknown-object",
	32: "unknown-property", 36: "unsupported-object-type", 37: "value-out-of-range", 40: "write-access-denied",
	41: "character-set-not-supported", 42: "invalid-array-index", 43: "cov-subscription-failed", 44: "not-cov-property",
	45: "optional-functionality-not-supported", 47: "datatype-not-supported", 50: "property-is-not-an-array",
	72: "value-not-initialized", 80: "parameter-out-of-range", 82: "busy", 83: "communication-disabled",
	131: "internal-error", 134: "value-too-long",
}

var rejectNames = [...]string{
	"other", "buffer-overflow", "inconsistent-parameters", "invalid-parameter-data-type", "invalid-tag",
	"missing-required-parameter", "parameter-out-of-range", "too-many-arguments", "undefined-enumeration", "unrecognized-service",
}

var abortNames = [...]string{
	"other", "buffer-overflow", "invalid-apdu-in-this-state", "preempted-by-higher-priority-task", "segmentation-not-supported",
	"security-error", "insufficient-security", "window-size-out-of-range", "application-exceeded-reply-time", "out-of-resources",
	"tsm-timeout", "apdu-too-long",
}

var unitSymbols = [...]string{
	0: "m²", 1: "ft²", 2: "mA", 3: "A", 4: "Ω", 5: "V", 6: "kV", 7: "MV", 8: "VA", 9: "kVA", 10: "MVA", 11: "var",
	12: "kvar", 13: "Mvar", 14: "°", 16: "J", 17: "kJ", 18: "Wh", 19: "kWh", 20: "BTU", 21: "thm", 22: "ton·h", 23: "J/kg",
	24: "BTU/lb", 25: "1/h", 26: "1/min", 27: "Hz", 28: "g/kg", 29: "%RH", 30: "mm", 31: "m", 32: "in", 33: "ft",
	34: "W/ft²", 35: "W/m²", 36: "lm", 37: "lx", 38: "fc", 39: "kg", 40: "lb", 41: "ton", 42: "kg/s", 43: "kg/min",
	44: "kg/h", 45: "lb/min", 46: "lb/h", 47: "W", 48: "kW", 49: "MW", 50: "BTU/h", 51: "hp", 52: "TR", 53: "Pa",
	54: "kPa", 55: "bar", 56: "psi", 57: "cmH₂O", 58: "inH₂O", 59: "mmHg", 60: "cmHg", 61: "inHg", 62: "°C", 63: "K",
	64: "°F", 65: "°C·d", 66: "°F·d", 67: "years", 68: "months", 69: "weeks", 70: "d", 71: "h", 72: "min", 73: "s",
	74: "m/s", 75: "km/h", 76: "ft/s", 77: "ft/min", 78: "mph", 79: "ft³", 80: "m³", 81: "imp gal", 82: "l", 83: "gal",
	84: "ft³/min", 85: "m³/s", 86: "imp gal/min", 87: "l/s", 88: "l/min", 89: "gal/min", 90: "°", 91: "°C/h", 92: "°C/min",
	93: "°F/h", 94: "°F/min", 96: "ppm", 97: "ppb", 98: "%", 99: "%/s", 100: "1/min", 101: "1/s", 103: "rad", 104: "rpm",
	117: "BTU/lb", 118: "cm", 120: "Δ°F", 121: "K", 122: "kΩ", 123: "MΩ", 124: "mV", 125: "kJ/kg", 126: "MJ", 129: "kHz",
	130: "MHz", 131: "1/h", 132: "mW", 133: "hPa", 134: "mbar", 135: "m³/h", 136: "l/h", 137: "kWh/m²", 142: "ft³/s",
	145: "mΩ", 146: "MWh", 147: "kBTU", 148: "MMBTU", 149: "kJ/kg", 157: "kBTU/h", 159: "ms", 160: "N·m", 165: "m³/min",
	186: "kg/m³", 191: "ft³/h", 192: "gal/h", 193: "km", 195: "g", 197: "ml", 199: "dB", 203: "varh", 204: "kvarh",
	205: "Mvarh", 206: "mmH₂O", 215: "mg/l", 218: "mg/m³", 219: "µg/m³", 232: "dBA", 233: "NTU", 234: "pH", 239: "VAh",
	240: "kVAh", 241: "MVAh",
}
