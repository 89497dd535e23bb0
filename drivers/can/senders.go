//go:build !slim

package can

import (
	"cmp"
	"fmt"
	"slices"

	"tidegate/drivers"
	"tidegate/drivers/can/j1939"
	"tidegate/internal/message"
)

// senders keeps the J1939 messages that have no `source` to one machine.
//
// A machine may have several nodes, so each message may have a sender of its own. But two nodes that send the same
// message are two machines, and then nothing tells which of them any other message is about.
type senders struct {
	bus     string
	sources drivers.Sources

	byStream []sender
	engines  []byte        // the nodes that have sent EEC1
	clash    message.Value // bad once two machines have been heard
	guessed  bool          // a value has been used from another node than the DBC file's
}

// sender is the node that a stream's values come from.
type sender struct {
	known   bool
	used    bool // a value of its has been given out, in this run or an earlier one
	address byte
	clash   message.Value // bad once a second node has sent a message that any node may send
}

func newSenders(s *spec, sources drivers.Sources) senders {
	all := senders{bus: s.Interface, sources: sources, byStream: make([]sender, len(s.streams))}
	for _, st := range s.streams {
		if !st.lacksSource() {
			continue
		}
		if address := sources.Recall(all.recordName(st)); address.IsNumber() {
			all.byStream[st.index] = sender{known: true, used: true, address: byte(address.Int())}
			all.guessed = all.guessed || int(address.Int()) != st.preferred
		}
	}
	return all
}

func (s *senders) recordName(st *stream) string {
	return fmt.Sprintf("%s PGN %d to %d", s.bus, st.pgn, st.destination)
}

func clashBetween(a, b byte, pgn j1939.PGN) message.Value {
	return message.BadValue(fmt.Sprintf("sources %d and %d have both sent PGN %d; set `source` to the one that is meant, "+
		"on the device or on each point", min(a, b), max(a, b), pgn))
}

// admit reports whether a node's message is to be kept, and whether that node replaces the stream's sender.
// One from a second node is kept if the stream then has no value, so that the reason is reported.
func (s *senders) admit(st *stream, source byte) (keep, replaces bool) {
	from := &s.byStream[st.index]
	switch {
	case !st.lacksSource(), from.known && from.address == source:
		return true, false
	case !from.known:
		*from = sender{known: true, address: source}
		s.checkEngines()
		return true, false
	}
	clash := &s.clash
	if st.pgn.IsSentByAnyNode() {
		clash = &from.clash
	}
	if clash.Kind() == message.Absent {
		*clash = clashBetween(from.address, source, st.pgn)
	}
	if int(source) == st.preferred && !from.used {
		*from = sender{known: true, address: source}
		return true, true
	}
	return int(from.address) != st.preferred, false
}

// noteEngine takes a sender of EEC1. That shows a second engine at once, however seldom the wanted messages come.
func (s *senders) noteEngine(source byte) {
	if !slices.Contains(s.engines, source) {
		s.engines = append(s.engines, source)
		s.checkEngines()
	}
}

func (s *senders) checkEngines() {
	isEngine := func(from sender) bool { return from.known && slices.Contains(s.engines, from.address) }
	if len(s.engines) > 1 && slices.ContainsFunc(s.byStream, isEngine) {
		s.clash = cmp.Or(s.clash, clashBetween(s.engines[0], s.engines[1], j1939.EEC1))
	}
}

// use is called before a stream's value is given out. It returns a bad value to give instead, or else an Absent one.
func (s *senders) use(st *stream) message.Value {
	if !st.lacksSource() {
		return message.Value{}
	}
	from := &s.byStream[st.index]
	isPreferred := int(from.address) == st.preferred
	if clash := cmp.Or(from.clash, s.clash); clash.Kind() == message.Bad && (!isPreferred || s.guessed) {
		return clash
	}
	if !from.used {
		from.used = true
		s.guessed = s.guessed || !isPreferred
		s.sources.Record(s.recordName(st), message.IntValue(int64(from.address)))
	}
	return message.Value{}
}
