// Package mbussim simulates meters on a wired M-Bus. It shares no code with the driver.
package mbussim

import (
	"bufio"
	"encoding/hex"
	"io"
	"slices"
	"sync"
)

// Meter is one meter. Its id is 8 digits.
type Meter struct {
	Address byte
	ID      string
	// Telegrams returns the records of each telegram. All but the last must end in 1F.
	Telegrams func() [][]byte

	selected bool
	next     int
	countBit byte
	last     []byte
}

// Bus is meters on one pair of wires.
type Bus struct {
	Meters []*Meter

	mu    sync.Mutex
	reads int
}

// Reads counts the requests for data.
func (b *Bus) Reads() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reads
}

// Serve answers requests, and echoes them as many converters do, until the line fails.
func (b *Bus) Serve(line io.ReadWriter) {
	input := bufio.NewReader(line)
	for {
		head, err := input.Peek(2)
		if err != nil {
			return
		}
		request := make([]byte, 5)
		if head[0] == 0x68 {
			request = make([]byte, int(head[1])+6)
		}
		if _, err := io.ReadFull(input, request); err != nil {
			return
		}
		if _, err := line.Write(append(request, b.Answer(request)...)); err != nil {
			return
		}
	}
}

// Answer returns what the wires carry after a request. Where meters talk at once, a 0 bit wins.
func (b *Bus) Answer(request []byte) (carried []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if request[0] == 0x10 && request[1]&0x0F == 0x0B {
		b.reads++
	}
	for _, m := range b.Meters {
		for i, octet := range m.answer(request) {
			if i == len(carried) {
				carried = append(carried, 0xFF)
			}
			carried[i] &= octet
		}
	}
	return carried
}

func (m *Meter) identity() []byte {
	id, _ := hex.DecodeString(m.ID)
	slices.Reverse(id)
	return append(id, 0x2D, 0x2C, 1, 4)
}

func (m *Meter) answer(request []byte) []byte {
	ack := []byte{0xE5}
	if request[0] == 0x68 {
		own := hex.EncodeToString(m.identity())
		m.selected = true
		for i, digit := range []byte(hex.EncodeToString(request[7:15])) {
			m.selected = m.selected && (digit == 'f' || digit == own[i])
		}
		if m.selected {
			return ack
		}
		return nil
	}
	control := request[1]
	address := request[2]
	if address != m.Address && (address != 253 || !m.selected) {
		return nil
	}
	if control == 0x40 {
		m.selected = m.selected && address != 253
		m.next = 0
		m.last = nil
		return ack
	}
	if m.last == nil || control&0x20 != m.countBit {
		telegrams := m.Telegrams()
		m.last = m.frame(telegrams[m.next%len(telegrams)])
		m.countBit = control & 0x20
		m.next++
	}
	return m.last
}

func (m *Meter) frame(records []byte) []byte {
	body := slices.Concat([]byte{0x08, m.Address, 0x72}, m.identity(), []byte{byte(m.next), 0, 0, 0}, records)
	var sum byte
	for _, octet := range body {
		sum += octet
	}
	return slices.Concat([]byte{0x68, byte(len(body)), byte(len(body)), 0x68}, body, []byte{sum, 0x16})
}

// Fixed is for a meter whose telegrams, given in hex, never change.
func Fixed(telegrams ...string) func() [][]byte {
	var all [][]byte
	for _, text := range telegrams {
		records, err := hex.DecodeString(text)
		if err != nil {
			panic(err)
		}
		all = append(all, records)
	}
	return func() [][]byte { return all }
}
