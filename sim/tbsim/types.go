package tbsim

import (
	"encoding/json"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

var (
	numericText = regexp.MustCompile(`^"-?\d*\.?\d+"$`)
	numberParts = regexp.MustCompile(`^-?\d*(?:\.(\d+))?(?:[eE]([-+]?\d+))?$`)
)

// Typed is what the server stores for a JSON value of telemetry. The transport
// parses it, prints it for the rule engine, and the save node parses it again.
func Typed(raw json.RawMessage) any {
	v := parse(raw)
	if f, ok := v.(float64); ok {
		return parse(json.RawMessage(javaDouble(f)))
	}
	return v
}

// javaDouble is Java's Double.toString.
func javaDouble(f float64) string {
	format := byte('f')
	if size := math.Abs(f); size != 0 && (size < 1e-3 || size >= 1e7) {
		format = 'E'
	}
	text := strconv.FormatFloat(f, format, -1, 64)
	digits, _, _ := strings.Cut(text, "E")
	if strings.Contains(digits, ".") {
		return text
	}
	return digits + ".0" + text[len(digits):]
}

func parse(raw json.RawMessage) any {
	text := string(raw)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil { // the usual case, at a pace that keeps up with a benchmark
		return n
	}
	if numericText.MatchString(text) {
		text = text[1 : len(text)-1]
	}
	parts := numberParts.FindStringSubmatch(text)
	if parts == nil {
		var v any
		_ = json.Unmarshal(raw, &v)
		if raw[0] == '{' || raw[0] == '[' {
			return raw
		}
		return v
	}
	number, _ := new(big.Rat).SetString(text)
	exponent, _ := strconv.Atoi(parts[2])
	switch plainFraction := parts[1] != "" && parts[2] == ""; {
	case number.IsInt() && !plainFraction && number.Num().IsInt64():
		return number.Num().Int64()
	case number.IsInt() && !plainFraction:
		return number.Num().String()
	case len(parts[1])-exponent > 16:
		return number.FloatString(len(parts[1]) - exponent)
	}
	f, _ := number.Float64()
	return f
}
