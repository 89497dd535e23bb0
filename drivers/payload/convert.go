package payload

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tidegate/drivers/register"
	"tidegate/internal/message"
)

const padding = " \t\r\n\x00"

// convert gives v the point's type, and then its meaning.
func (s *Selector) convert(v message.Value) (message.Value, error) {
	if s.As == "hex" {
		return message.TextValue(hex.EncodeToString([]byte(v.String()))), nil
	}
	if v.Kind() == message.Text {
		v = message.TextValue(strings.ToValidUTF8(strings.Trim(v.Text(), padding), "\uFFFD"))
	}
	if slices.ContainsFunc(s.NoValue, v.Equal) {
		return register.NoValue, nil
	}
	switch s.As {
	case "":
		return v, nil
	case "text":
		return message.TextValue(v.String()), nil
	case "json":
		document, err := ParseJSON([]byte(v.String()))
		return Path{}.Value(document), err
	case "bool":
		return s.truth(v)
	}
	if !v.IsNumber() || s.As == "base16" {
		var err error
		v, err = s.number(v.String())
		if err != nil || !v.Good() {
			return v, err
		}
	}
	return s.meaning.Decode(v), nil
}

func (s *Selector) truth(v message.Value) (message.Value, error) {
	if s.Equals != "" {
		return message.BoolValue(v.String() == s.Equals), nil
	}
	switch strings.ToLower(v.String()) {
	case "1", "true", "on", "yes":
		return message.BoolValue(true), nil
	case "0", "false", "off", "no":
		return message.BoolValue(false), nil
	}
	return v, fmt.Errorf("%.40q is neither true nor false", v.String())
}

// number allows for padding after the sign, and for the point's own unit but no other.
func (s *Selector) number(text string) (message.Value, error) {
	digits := strings.TrimRight(strings.TrimSuffix(text, s.unit), padding)
	if digits == "" {
		return register.NoValue, nil
	}
	if s.As == "base16" {
		n, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(digits), "0x"), 16, 64)
		if err != nil {
			return unreadable(digits, fmt.Errorf("%.40q is not a number in hex digits", text))
		}
		return message.UintValue(n), nil
	}
	if len(digits) > 1 && (digits[0] == '-' || digits[0] == '+') && digits[1] == ' ' {
		digits = digits[:1] + strings.TrimLeft(digits[1:], " ")
	}
	if s.dialect.DecimalComma {
		if strings.Contains(digits, ".") {
			return message.Value{}, fmt.Errorf("%.40q has a point, and numbers were to have a decimal comma", text)
		}
		digits = strings.Replace(digits, ",", ".", 1)
	}
	v, err := message.ParseNumber(digits)
	if err != nil {
		return unreadable(digits, fmt.Errorf("%.40q is not a number", text))
	}
	return v, nil
}

// unreadable returns err, unless the digits are a device's way to say that it has no number.
func unreadable(digits string, err error) (message.Value, error) {
	if IsNotANumber(digits) {
		return register.NoValue, nil
	}
	return message.Value{}, err
}
