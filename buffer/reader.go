package buffer

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"sort"
	"syscall"

	"tidegate/internal/block"
	"tidegate/internal/message"
)

// reader reads segments block by block. It holds no file open between calls.
type reader struct {
	segment *segment // that blocks describes
	blocks  [][]piece
	latest  int64 // the timestamp of the last message read from it
}

// extract is the next part of a segment.
type extract struct {
	messages []*message.Message
	through  uint64       // where reading goes on from
	lost     message.Loss // to damage, just before messages
}

// next reads what follows seq in s, whose summary is total.
func (r *reader) next(s *segment, total summary, seq uint64) (extract, error) {
	messages, err := block.Decode(s.openBlockAfter(seq))
	if err == nil && (seq >= total.first || messages[0].Seq == total.first) {
		return past(seq, messages), nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.removed {
		return extract{through: total.last}, nil
	}
	if s.found != nil {
		return r.nextIn(bytes.NewReader(s.found), s.size, s, total, seq), nil
	}
	file, err := os.Open(s.path)
	if errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, syscall.EIO) ||
		errors.Is(err, syscall.EUCLEAN) ||
		errors.Is(err, syscall.EBADMSG) {
		return extract{through: total.last, lost: total.after(seq)}, nil
	} else if err != nil {
		return extract{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return extract{}, err
	}
	return r.nextIn(file, info.Size(), s, total, seq), nil
}

// nextIn finds the next intact block in file, which holds s.
func (r *reader) nextIn(file io.ReaderAt, size int64, s *segment, total summary, seq uint64) extract {
	if r.segment != s {
		*r = reader{blocks: scan(file, size, total.first).blocks, latest: total.From}
		if s.db == nil {
			r.segment = s
		}
	}
	i := sort.Search(len(r.blocks), func(i int) bool { return r.blocks[i][0].last > seq })
	var before int64
	if i > 0 {
		before = int64(r.blocks[i-1][0].count)
	}
	for ; i < len(r.blocks) && r.blocks[i][0].last <= total.last; i++ {
		messages, err := decodePieces(file, r.blocks[i])
		if err != nil || messages[len(messages)-1].Seq != r.blocks[i][0].last {
			continue
		}
		e := past(seq, messages)
		if missing := int64(r.blocks[i][0].count) - int64(len(messages)) - before; missing > 0 && messages[0].Seq > seq+1 {
			e.lost = message.Loss{
				Count: missing,
				From:  min(r.latest, messages[0].Stamp.Unix),
				To:    max(r.latest, messages[0].Stamp.Unix),
			}
		}
		r.latest = messages[len(messages)-1].Stamp.Unix
		return e
	}
	return extract{
		through: total.last,
		lost:    message.Loss{Count: max(1, total.Count-before), From: min(r.latest, total.To), To: total.To},
	}
}

func past(seq uint64, messages []*message.Message) extract {
	first := sort.Search(len(messages), func(i int) bool { return messages[i].Seq > seq })
	return extract{messages: messages[first:], through: messages[len(messages)-1].Seq}
}

// recoverSummary works out the summary of a segment that a crash left
// unsealed, from its first and last intact blocks.
func (s *segment) recoverSummary() (contents, error) {
	handle, err := os.Open(s.path)
	if errors.Is(err, fs.ErrPermission) {
		return contents{}, err
	} else if err != nil {
		return contents{truncated: !errors.Is(err, fs.ErrNotExist)}, nil
	}
	defer handle.Close()
	var file io.ReaderAt = handle
	if s.size <= maxAheadBytes {
		data := make([]byte, s.size)
		if _, err := handle.ReadAt(data, 0); err == nil {
			s.found = data
			file = bytes.NewReader(data)
		}
	}
	first := s.first
	c := scan(file, s.size, first)
	for i, pieces := range c.blocks {
		if s.Count > 0 && i < len(c.blocks)-1 {
			continue
		}
		messages, _ := decodePieces(file, pieces)
		for _, m := range messages {
			s.add(m)
		}
		s.first = first
		s.last = pieces[0].last
		s.Count = int64(pieces[0].count)
	}
	return c, nil
}

// decodePieces decodes a block that lies in a file.
func decodePieces(file io.ReaderAt, pieces []piece) ([]*message.Message, error) {
	return block.DecodeRead(func(spare []byte) []byte { return appendPieces(spare, file, pieces) })
}
