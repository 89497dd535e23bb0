package modbus

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"tidegate/drivers/modbus/wire"
	"tidegate/internal/hint"
)

// shownBytes is how much of a bad reply an error quotes.
const shownBytes = 20

// oddReply is a reply that would have been taken with other settings.
type oddReply struct {
	got    string   // its first bytes, in hex
	seen   []string // what is odd about it
	quirks Quirks   // that would take it
	added  []string // the settings among them that are new
}

func (e *oddReply) Unwrap() error { return errGarbled }

func (e *oddReply) Error() string { return fmt.Sprintf("%v (%s): %s", errGarbled, e.got, e.advice()) }

func (e *oddReply) advice() string { return strings.Join(e.seen, ", and ") + "; " + e.Hint() }

// Hint implements hint.Hinter.
func (e *oddReply) Hint() string {
	return fmt.Sprintf("if all its replies are so, set `%s`", strings.Join(e.added, "` and `"))
}

// remedy is a change to one setting, and the oddity that it is for.
type remedy struct {
	seen  string
	apply func(*Quirks)
}

// remedies lists what might take got as the reply to r, the least lenient first.
func remedies(f framing, r *request, got []byte, transaction uint16) (all []remedy) {
	add := func(seen string, apply func(*Quirks)) { all = append(all, remedy{seen: seen, apply: apply}) }
	if !r.writes() && !Table(r.function).Bits() {
		other := usualRegister + wideRegister - r.width()
		add(fmt.Sprintf("it has %d bytes for each register", other), func(q *Quirks) { q.RegisterBytes = other })
	}
	add("it has a spare byte after its data", func(q *Quirks) { q.SpareBytes = 1 })
	for n := 2; n <= maxSpareBytes; n++ {
		add(fmt.Sprintf("it has %d spare bytes after its data", n), func(q *Quirks) { q.SpareBytes = n })
	}
	if f != mbap {
		return all
	}
	add("stray bytes come before it", func(q *Quirks) { q.SkipStrayBytes = true })
	add("its byte count is wrong", func(q *Quirks) { q.IgnoreByteCount = true })
	header := []byte{byte(transaction >> 8), byte(transaction), 0, 0}
	if at := bytes.Index(got, header); at >= 0 && at+wire.MBAPHeader < len(got) {
		unit := got[at+wire.MBAPHeader]
		add(fmt.Sprintf("it is from unit %d, not %d, so check `unit`", unit, r.unit), func(q *Quirks) { q.ReplyUnit = &unit })
	}
	add(fmt.Sprintf("it lacks the request's transaction id, %04X", transaction), func(q *Quirks) { q.IgnoreTransaction = true })
	return all
}

// findRemedy returns the one or two settings with which got would be the reply to r, or nil.
func findRemedy(l *Link, r *request, got []byte, transaction uint16) *oddReply {
	present := l.Quirks
	if r.width() == wideRegister || present.RegisterBytes != 0 {
		present.RegisterBytes = r.width() // the point may have its own
	}
	try := func(changes ...remedy) *oddReply {
		quirks := present
		for _, change := range changes {
			change.apply(&quirks)
		}
		if quirks.validate(l.URL.framing) != nil || !quirks.takes(l.URL.framing, *r, got, transaction) {
			return nil
		}
		odd := &oddReply{got: quote(got), quirks: quirks}
		for _, change := range changes {
			odd.seen = append(odd.seen, change.seen)
		}
		odd.added = slices.DeleteFunc(quirks.Settings(), func(s string) bool { return slices.Contains(present.Settings(), s) })
		return odd
	}
	if try() != nil {
		return nil // it was hidden behind something else
	}
	for _, changes := range combinations(remedies(l.URL.framing, r, got, transaction)) {
		if odd := try(changes...); odd != nil {
			return odd
		}
	}
	return nil
}

// combinations lists each remedy, and then each pair. Ignoring the length comes last, since it covers up others.
func combinations(remedies []remedy) [][]remedy {
	length := remedy{seen: "its header gives a wrong length", apply: func(q *Quirks) { q.IgnoreLength = true }}
	var singles, pairs [][]remedy
	last := [][]remedy{{length}}
	for i, first := range remedies {
		singles = append(singles, []remedy{first})
		last = append(last, []remedy{length, first})
		for _, second := range remedies[i+1:] {
			pairs = append(pairs, []remedy{first, second})
		}
	}
	return slices.Concat(singles, pairs, last)
}

// takes reports whether, with these quirks, got holds the reply to r.
func (q *Quirks) takes(f framing, r request, got []byte, transaction uint16) bool {
	r.quirks = q
	r.wide = q.RegisterBytes == wideRegister
	expected := func(id uint16) bool { return id == transaction || q.IgnoreTransaction }
	for ; len(got) > 0; got = got[1:] {
		var body []byte
		switch {
		case f == ascii:
			body, _ = wire.CutASCII(got)
		case f == rtu && r.mayBegin(got):
			body, _ = r.cutRTU(got)
		case f == mbap && len(got) > wire.MBAPHeader && expected(wire.Transaction(got)):
			body, _ = q.cutMBAP(got, expected)
		}
		if body != nil && r.answeredBy(r.mend(body)) {
			return true
		}
		if f == mbap && !q.skipsStrayBytes() {
			break
		}
	}
	return false
}

func quote(got []byte) string {
	if len(got) > shownBytes {
		return fmt.Sprintf("% X and %d more", got[:shownBytes], len(got)-shownBytes)
	}
	return fmt.Sprintf("% X", got)
}

// diagnose says what is wrong with bytes that came in place of a reply to r.
func diagnose(l *Link, r *request, got []byte, transaction uint16) error {
	if odd := findRemedy(l, r, got, transaction); odd != nil {
		return odd
	}
	why, advice := explainReply(l, r, got)
	return hint.With(fmt.Errorf("%w (%s): %s", errGarbled, quote(got), why), advice)
}

func explainReply(l *Link, r *request, got []byte) (why, advice string) {
	found, body := identify(got, l.URL.framing)
	switch {
	case body != nil && found == mbap && l.URL.Serial():
		return "it is Modbus TCP, which a serial port cannot carry", ""
	case body != nil && found != l.URL.framing:
		return "it is in another framing", fmt.Sprintf("try %v", URL{place: l.URL.place, framing: found})
	case body != nil:
		return mismatch(r, body)
	case l.URL.framing == mbap:
		return "it is not a whole Modbus TCP frame",
			fmt.Sprintf("a converter that passes bytes through needs rtu+%s://", l.URL.network)
	case l.URL.framing == rtu && r.mayBegin(got) && len(got) < rtu.size(r.replySize()):
		return "it was cut short", "check the wiring, or raise `timeout`"
	case l.URL.framing == rtu:
		return "bad CRC", "check `baud`, `parity` and termination, and that no two devices share a unit id"
	}
	return "bad LRC", "check `baud`, `parity` and `data_bits`"
}

// mismatch says how the body of a valid frame differs from a reply to r.
func mismatch(r *request, body []byte) (why, advice string) {
	const otherMaster = "the bus may have another master"
	held := len(body) - 3
	wanted := r.replySize() - 3
	switch {
	case body[0] != r.unit:
		return fmt.Sprintf("it is from unit %d, not %d", body[0], r.unit), "check `unit`, and that the bus has no other master"
	case body[1]&^wire.ExceptionFlag != r.function:
		return fmt.Sprintf("it answers function %d, not %d", body[1]&^wire.ExceptionFlag, r.function), otherMaster
	case body[1] != r.function, r.answeredBy(body):
		return "it does not answer the request", otherMaster
	case r.writes():
		return "it confirms another address, count or value than was written",
			"the device may have limited the value, or " + otherMaster
	}
	sizes := fmt.Sprintf("it has %d bytes of data, not %d", held, wanted)
	switch {
	case held < wanted && held > 0 && Table(r.function).Bits():
		return sizes, fmt.Sprintf("if the device gives no more at a time, set `max_bits: %d`", 8*held)
	case held < wanted && held >= r.width():
		return sizes, fmt.Sprintf("if the device gives no more at a time, set `max_registers: %d`", held/r.width())
	}
	return sizes, otherMaster
}

// identify finds a valid frame of any framing in b, trying the expected one first.
func identify(b []byte, expected framing) (framing, []byte) {
	for _, f := range []framing{expected, rtu, ascii, mbap} {
		var body []byte
		at := bytes.IndexByte(b, ':')
		switch {
		case f == rtu:
			body, _ = wire.CutRTUReply(b)
		case f == mbap:
			body, _ = cutMBAP(b)
		case at >= 0:
			body, _ = wire.CutASCII(b[at:])
		}
		if body != nil {
			return f, body
		}
	}
	return expected, nil
}
