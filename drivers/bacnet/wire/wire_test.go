package wire

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"tidegate/internal/message"
)

func fromHex(t testing.TB, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// Bodies of services, and a routed reply as a whole datagram.
const (
	readAck      = "0C 00000005 19 55 3E 44 4290999A 3F"
	multipleAck  = "0C 00000021 1E 29 55 4E 44 42293333 4F 1F 0C 00000032 1E 29 55 5E 91 01 91 1F 5F 1F"
	notification = "09 12 1C 02000004 2C 0000000A 39 3C 4E 09 55 2E 44 42820000 2F 09 6F 2E 82 04 00 2F 4F"
	iAm          = "C4 02000003 22 0400 91 03 21 63"
	routedAck    = "81 0A 001B 01 08 0007 01 05 30 01 0C " + readAck
)

var values = map[string]string{
	"00": "!", "10": "false", "11": "true", "21 48": "72", "25 08 FFFFFFFFFFFFFFFF": "18446744073709551615",
	"31 B8": "-72", "32 0080": "128", "44 42900000": "72", "44 7FC00000": "!", "55 08 4052000000000000": "72",
	"63 1234FF": `"1234ff"`, "73 00 C3A9": `"é"`, "72 05 E9": `"é"`, "73 04 00E9": `"é"`, "72 02 41": "!", "71 00": `""`,
	"82 03 A8": "[true,false,true,false,true]", "91 00": "0", "A4 5B011804": `"1991-01-24"`, "A4 FF011804": "!",
	"B4 11232D11": `"17:35:45"`, "B4 1123FFFF": `"17:35:00"`, "C4 00C0000F": `"binary-input:15"`,
	"00 21 01": "[null,1]", "": "!", "20": "!", "43 429000": "!", "44 4290": "!", "12": "!", "09 01": "!", "0E 21 01 0F": "!",
	"21 01 21": "!", "75 FF FFFFFFFF": "!",
}

func TestValuesDecode(t *testing.T) {
	for encoded, want := range values {
		v := Decode(fromHex(t, encoded), false)
		got := string(v.AppendJSON(nil))
		if v.Kind() == message.Bad {
			got = "!"
		}
		if got != want {
			t.Errorf("%s gives %s, want %s", encoded, got, want)
		}
	}
}

func TestRequestsEncode(t *testing.T) {
	value := Ref{Object: NewObject(AnalogInput, 16), Property: PresentValue}
	flags := Ref{Object: value.Object, Property: StatusFlags}
	list := Ref{Object: NewObject(Device, 1), Property: ObjectList}
	for want, got := range map[string][]byte{
		"0C 00000010 19 55":                ReadRequest(value),
		"0C 02000001 19 4C 2A 0100":        ReadRequest(list.At(256)),
		"0C 00000010 19 55 3E 00 3F 49 08": WriteRequest(value, []byte{0}, 8),
		"09 12 1C 00000010 29 00 3A 012C":  SubscribeRequest(18, value.Object, 300),
		"09 12 1C 00000010":                SubscribeRequest(18, value.Object, 0),
		"09 03 1B 3FFFFE":                  WhoIsRequest(3, AnyInstance-1),

		"0C 00000010 1E 09 55 09 6F 1F 0C 02000001 1E 09 4C 19 00 1F": ReadMultipleRequest([]Ref{value, flags, list.At(0)}),
	} {
		if !bytes.Equal(got, fromHex(t, want)) {
			t.Errorf("got % X, want %s", got, want)
		}
	}
}

func TestRepliesDecodeWholeOrNotAtAll(t *testing.T) {
	show := func(results ...Result) (text string) {
		for _, r := range results {
			if r.Err != nil {
				text += fmt.Sprintf("%v: %v; ", r.Ref, r.Err)
			} else {
				text += fmt.Sprintf("%v: %v; ", r.Ref, Decode(r.Value, false))
			}
		}
		return text
	}
	for _, c := range []struct {
		data, want string
		parse      func([]byte) (string, error)
	}{
		{readAck, "analog-input:5 present-value: 72.3; ", func(b []byte) (string, error) {
			r, err := ParseReadAck(b)
			return show(r), err
		}},
		{multipleAck, "analog-input:33 present-value: 42.3; analog-input:50 present-value: error unknown-object; ",
			func(b []byte) (string, error) {
				results, err := ParseReadMultipleAck(nil, b)
				if len(results) < 2 { // the caller counts them
					err = ErrMalformed
				}
				return show(results...), err
			}},
		{notification, "18 device:4 60 analog-input:10 present-value: 65; " +
			"analog-input:10 status-flags: [false,false,false,false]; ",
			func(b []byte) (string, error) {
				c, err := ParseChange(b)
				return fmt.Sprintf("%d %v %d %s", c.Process, c.Device, c.Remaining, show(c.Values...)), err
			}},
		{iAm, "3", func(b []byte) (string, error) {
			instance, err := ParseIAm(b)
			return fmt.Sprint(instance), err
		}},
		{routedAck, "7 05 id 1, ack", func(b []byte) (string, error) {
			f, err := ParseFrame(b)
			return fmt.Sprintf("%d %X %s", f.From.Network, f.From.MAC, Describe(b)), err
		}},
	} {
		data := fromHex(t, c.data)
		if got, err := c.parse(data); got != c.want || err != nil {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
		for length := range data {
			if _, err := c.parse(data[:length]); err == nil {
				t.Errorf("% X is taken for whole", data[:length])
			}
		}
		if _, err := c.parse(append(data, 0)); err == nil {
			t.Errorf("%s is taken with a byte to spare", c.data)
		}
	}
}

func FuzzDatagram(f *testing.F) {
	f.Add(fromHex(f, routedAck))
	f.Add(fromHex(f, "81 04 001E C0000201 BAC0 01 20 FFFF 00 FF 10 00 "+iAm))
	f.Add(fromHex(f, "81 0A 000A 01 80 03 01 0007"))
	f.Add(fromHex(f, "81 0A 000C 01 00 3C 01 00 04 0E 0C"))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		Describe(datagram)
		frame, err := ParseFrame(datagram)
		if err != nil {
			return
		}
		again, err := ParseFrame(frame.Bytes())
		if err != nil || fmt.Sprint(again) != fmt.Sprint(frame) {
			t.Errorf("%v comes back as %v, %v", frame, again, err)
		}
	})
}

func FuzzServices(f *testing.F) {
	for _, body := range []string{readAck, multipleAck, notification, iAm} {
		f.Add(fromHex(f, body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = ParseIAm(body)
		var results []Result
		if r, err := ParseReadAck(body); err == nil {
			results = append(results, r)
		}
		if c, err := ParseChange(body); err == nil {
			results = append(results, c.Values...)
		}
		if several, err := ParseReadMultipleAck(nil, body); err == nil {
			results = append(results, several...)
		}
		for _, r := range results {
			if !bytes.Contains(body, r.Value) || r.Err != nil && r.Value != nil {
				t.Errorf("%v has the value % X and the error %v", r.Ref, r.Value, r.Err)
			}
		}
	})
}

func FuzzValue(f *testing.F) {
	for encoded := range values {
		f.Add(fromHex(f, encoded), false)
	}
	f.Fuzz(func(t *testing.T, encoded []byte, isList bool) {
		_, _ = ParseFlags(encoded)
		v := Decode(encoded, isList)
		if v.Kind() == message.Absent || !json.Valid(v.AppendJSON(nil)) {
			t.Errorf("% X gives %#v", encoded, v)
		}
	})
}
