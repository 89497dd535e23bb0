// Package telegram is the codec of wired M-Bus: the frames of EN 13757-2, and the records of EN 13757-3.
// It does no I/O, and takes any bytes without panicking.
package telegram

// Ack is a meter's whole answer to a reset or a selection.
const Ack = 0xE5

// Selected is the address of whichever meter has been selected by its secondary address.
const Selected = 253

// LongestFrame is in bytes.
const LongestFrame = 261

const (
	shortStart = 0x10
	longStart  = 0x68
	stop       = 0x16

	sndNKE   = 0x40
	sndUD    = 0x53
	reqUD2   = 0x5B
	rspUD    = 0x08
	countBit = 0x20 // FCB
	flowBits = 0x30 // ACD and DFC, in a reply

	ciSelect = 0x52
)

// Reset is SND_NKE, after which a meter starts again at its first telegram.
func Reset(address byte) []byte { return short(sndNKE, address) }

// Request is the REQ_UD2 for a telegram, counted from 0 since the reset. The same request again gets the same telegram.
func Request(address byte, index int) []byte {
	if index%2 == 0 {
		return short(reqUD2|countBit, address)
	}
	return short(reqUD2, address)
}

// Select makes the meters that match answer at Selected, and all others stop doing so.
func Select(pattern Identity) []byte {
	return Long(append([]byte{sndUD, Selected, ciSelect}, pattern[:]...))
}

func short(control, address byte) []byte {
	return []byte{shortStart, control, address, control + address, stop}
}

// Long frames a body: the control, address and CI bytes, and then the data.
func Long(body []byte) []byte {
	frame := []byte{longStart, byte(len(body)), byte(len(body)), longStart}
	frame = append(frame, body...)
	return append(frame, sum(body), stop)
}

func sum(data []byte) (total byte) {
	for _, b := range data {
		total += b
	}
	return total
}

// Kind is what some bytes begin with.
type Kind int

// The kinds.
const (
	Incomplete   Kind = iota // more bytes are needed to tell
	Noise                    // a byte that starts no valid frame
	Acknowledged             // an Ack
	Echo                     // a frame that is no meter's reply, such as our own request
	Reply                    // a long frame with a meter's data
)

// Next tells what data begins with, and how many bytes that takes.
func Next(data []byte) (_ Kind, size int) {
	if len(data) == 0 {
		return Incomplete, 0
	}
	switch data[0] {
	case Ack:
		return Acknowledged, 1
	case shortStart:
		return checkEnd(data, 1, 2, Echo)
	case longStart:
		if len(data) < 5 {
			return Incomplete, 0
		}
		if data[1] != data[2] || data[1] < 3 || data[3] != longStart {
			return Noise, 1
		}
		if data[4]&^flowBits != rspUD {
			return checkEnd(data, 4, int(data[1]), Echo)
		}
		return checkEnd(data, 4, int(data[1]), Reply)
	}
	return Noise, 1
}

// checkEnd returns kind if the checksum and the stop byte follow the body.
func checkEnd(data []byte, head, body int, kind Kind) (_ Kind, size int) {
	end := head + body
	if len(data) < end+2 {
		return Incomplete, 0
	}
	if data[end] != sum(data[head:end]) || data[end+1] != stop {
		return Noise, 1
	}
	return kind, end + 2
}
