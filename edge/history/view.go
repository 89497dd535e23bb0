package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"tidegate/internal/block"
	"tidegate/internal/clock"
	"tidegate/internal/message"
)

// View is a Reader of a history's files.
type View struct {
	dir       string
	now       func() clock.Stamp
	unwritten func(device string) []unwritten
}

// Inspect returns a view that writes nothing, and so works beside the daemon, without it, and on another board's card.
func Inspect(dir string) (*View, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, err
	}
	journals := func(device string) []unwritten { return snapshot(linkedJournals(dir), device) }
	return &View{dir: dir, now: clock.Now, unwritten: journals}, nil
}

// unwritten is the messages that a pending batch had at one moment.
type unwritten struct {
	id      uint64
	devices [][]byte
}

// snapshot takes the messages of one device, or with none of all.
func snapshot(list []*pending, device string) (taken []unwritten) {
	for _, p := range list {
		u := unwritten{id: p.id}
		for _, name := range slices.Sorted(maps.Keys(p.devices)) {
			if device == "" || name == device {
				u.devices = append(u.devices, p.devices[name].Data)
			}
		}
		taken = append(taken, u)
	}
	return taken
}

// Readings implements Reader.
func (v *View) Readings(ctx context.Context, q Query, visit func(*message.Message) error) (damaged int, _ error) {
	s := search{Query: q, visit: visit}
	err := s.run(ctx, v)
	return s.damaged, err
}

// Events is Readings for alarms, audits, and devices going offline and online.
func (v *View) Events(ctx context.Context, q Query, visit func(*message.Message) error) (damaged int, _ error) {
	s := search{Query: q, events: true, visit: visit}
	err := s.run(ctx, v)
	return s.damaged, err
}

// search is a query being carried out. visit may narrow its range.
type search struct {
	Query
	events    bool
	backwards bool // the newest batches come first
	visit     func(*message.Message) error

	keys    []uint16 // a block is of interest if it has one of these; nil stands for all
	dates   origins
	recent  []unwritten
	joiner  joiner
	damaged int
}

func (s *search) run(ctx context.Context, v *View) error {
	if s.From >= s.To {
		return errors.New("the range is empty: its start must be before its end")
	}
	s.chooseKeys()
	s.dates = readOrigins(v.dir, v.now())
	// These come first, so that a batch that moves to the card meanwhile is seen once.
	s.recent = v.unwritten(s.Device)
	files, err := listFiles(v.dir)
	if err != nil {
		return err
	}
	if s.backwards {
		slices.Reverse(files)
		if err := s.readRecent(ctx); err != nil {
			return err
		}
	}
	for _, f := range files {
		if err := s.readFile(ctx, v.dir, f); err != nil {
			return err
		}
	}
	if s.backwards {
		return nil
	}
	return s.readRecent(ctx)
}

func (s *search) chooseKeys() {
	if !s.events {
		s.joiner.points = s.Points
	}
	switch {
	case s.Device != "" && !s.events && len(s.Points) > 0:
		for _, point := range s.Points {
			s.keys = append(s.keys, key(s.Device, point))
		}
	case s.Device != "":
		s.keys = []uint16{key(s.Device, "")}
	case s.events:
		for _, eventType := range s.Types {
			s.keys = append(s.keys, key("", eventType))
		}
	}
}

func (s *search) overlaps(from, to int64) bool { return from < s.To && to >= s.From }

func (s *search) readFile(ctx context.Context, dir string, f file) error {
	if f.sealed && f.undated == 0 && !s.overlaps(f.from, f.to) {
		return nil
	}
	handle, err := openNumbered(dir, f)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil // a limit has deleted it
	case errors.Is(err, fs.ErrPermission):
		return err
	case err != nil:
		s.damaged++
		return nil
	}
	defer handle.Close()
	size, err := handle.Seek(0, io.SeekEnd)
	if err != nil {
		return fmt.Errorf("read the history: %w", err)
	}
	return s.readBatches(ctx, handle, size, f.sealed)
}

// openNumbered finds a file even if it has been sealed since it was listed.
func openNumbered(dir string, f file) (*os.File, error) {
	handle, err := os.Open(filepath.Join(dir, f.name()))
	if f.sealed || !errors.Is(err, fs.ErrNotExist) {
		return handle, err
	}
	files, _ := listFiles(dir)
	if i := slices.IndexFunc(files, func(other file) bool { return other.number == f.number }); i >= 0 {
		return os.Open(filepath.Join(dir, files[i].name()))
	}
	return nil, err
}

func (s *search) readBatches(ctx context.Context, r io.ReaderAt, size int64, sealed bool) error {
	found := scan(r, size)
	s.damaged += found.damaged
	if sealed && (found.end < size || size == 0) {
		s.damaged++
	}
	if s.backwards {
		slices.Reverse(found.batches)
	}
	for _, b := range found.batches {
		_, redated := s.dates[b.Boot]
		beingWritten := !sealed && b.end() > size
		inJournal := slices.ContainsFunc(s.recent, func(u unwritten) bool { return u.id == b.ID })
		if beingWritten || inJournal || !redated && !s.overlaps(b.From, b.To) {
			continue
		}
		if err := s.readBatch(ctx, r, &b); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *search) readBatch(ctx context.Context, r io.ReaderAt, b *batch) error {
	var group []*message.Message
	for e := range b.entries {
		if e.flags&flagStartsGroup != 0 {
			if err := s.deliver(ctx, group); err != nil {
				return err
			}
			group = nil
		}
		holdsEvents := e.flags&flagEvents != 0
		if holdsEvents != s.events || s.keys != nil && !e.hasAny(s.keys) {
			continue
		}
		messages, err := readBlock(r, e)
		if err != nil {
			s.damaged++
			continue
		}
		group = s.appendWanted(group, messages)
	}
	return s.deliver(ctx, group)
}

func readBlock(r io.ReaderAt, e entry) ([]*message.Message, error) {
	return block.DecodeRead(func(spare []byte) []byte {
		size := int(min(e.size, maxPieceBytes))
		data := slices.Grow(spare, size)[:size]
		n, _ := r.ReadAt(data, e.at) // a short block fails its checksum
		return data[:n]
	})
}

func (s *search) readRecent(ctx context.Context) (err error) {
	for _, u := range s.recent {
		for _, data := range u.devices {
			intact := eachChunk(data, func(chunk []*message.Message) bool {
				for i, m := range chunk {
					m.Seq = uint64(i)
				}
				err = s.deliver(ctx, s.appendWanted(nil, chunk))
				return err == nil
			})
			if err != nil {
				return err
			}
			if !intact {
				s.damaged++
			}
		}
	}
	return nil
}

func (s *search) appendWanted(wanted, messages []*message.Message) []*message.Message {
	for _, m := range messages {
		s.dates.apply(m)
		switch {
		case isEvent(m) != s.events:
		case s.Device != "" && m.Device != s.Device:
		case !s.overlaps(m.Stamp.Unix, m.Stamp.Unix):
		case s.Uplink != "" && !m.GoesTo(s.Uplink):
		case s.events && len(s.Types) > 0 && !slices.Contains(s.Types, m.Schema.Type):
		default:
			wanted = append(wanted, m)
		}
	}
	return wanted
}

// deliver visits the messages that the parts of one group make up.
func (s *search) deliver(ctx context.Context, parts []*message.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.joiner.each(parts, s.visit)
}
