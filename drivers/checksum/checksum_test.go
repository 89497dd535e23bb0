package checksum

import (
	"encoding/hex"
	"testing"
)

// The CRCs' values are the published check values for "123456789", in wire order.
func TestCheckValues(t *testing.T) {
	want := map[string]string{
		"xor8":           "31",
		"sum8":           "dd",
		"lrc8":           "23",
		"not8":           "22",
		"linky":          "3d",
		"sum16":          "01dd",
		"crc8":           "f4",
		"crc8-maxim":     "a1",
		"crc8-sensirion": "f7",
		"crc16-modbus":   "374b",
		"crc16-arc":      "3dbb",
		"crc16-ccitt":    "29b1",
		"crc16-xmodem":   "31c3",
		"crc16-kermit":   "8921",
		"crc16-x25":      "6e90",
		"crc32":          "2639f4cb",
	}
	for name, a := range algorithms() {
		if got := hex.EncodeToString(a.Append(nil, []byte("123456789"))); got != want[name] {
			t.Errorf("%s gave %s, want %s", name, got, want[name])
		}
	}
}
