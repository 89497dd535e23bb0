package modbus

import (
	"context"
	"errors"
	"io"
	"time"

	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/serialport"
)

// Scan looks for units on a bus. It only reads.
type Scan struct {
	Link                      // its Unit is not used, nor its Line on a local port
	Lines   []serialport.Line // to try on a local port, the likeliest first
	Units   []uint8
	Table   Table // with Address, what each unit is asked for
	Address uint16
	// Thorough goes on to other line settings once some have been answered.
	Thorough bool

	Trace io.Writer
	// Progress is called before each try, which done includes. total changes as answers rule other tries out.
	Progress func(line serialport.Line, unit uint8, done, total int)
	Report   func(Finding)
}

// Finding is an answer to a scan.
type Finding struct {
	Unit uint8
	Line serialport.Line
	// Err is nil, the exception with which the unit refused the read, or why the answer was not valid.
	Err     error
	Valid   bool
	Delay   time.Duration
	Quirks  Quirks // that the unit needs
	SunSpec []Model
}

// likelyUnit picks the ids that devices are shipped with, or first given.
func likelyUnit(unit uint8) bool { return unit <= 10 || unit >= 247 }

type scanner struct {
	*Scan
	bus   *bus
	found map[uint8]bool
	good  map[serialport.Line]bool
	// unsupported are the line settings that the port cannot do.
	unsupported map[serialport.Line]bool
}

// try is one unit at one line setting.
type try struct {
	line serialport.Line
	unit uint8
}

// Run tries the likely units with every line setting, and then the others. It
// fails if the link does, and returns how many units it found.
func (s *Scan) Run(ctx context.Context) (found int, _ error) {
	return s.run(ctx, &bus{trace: s.Trace, dial: dial})
}

func (s *Scan) run(ctx context.Context, b *bus) (found int, _ error) {
	defer b.Close()
	sc := scanner{
		Scan:        s,
		bus:         b,
		found:       map[uint8]bool{},
		good:        map[serialport.Line]bool{},
		unsupported: map[serialport.Line]bool{},
	}
	tries := s.tries()
	done := 0
	for i, t := range tries {
		if !sc.needs(t) {
			continue
		}
		done++
		s.Progress(t.line, t.unit, done, done+sc.countNeeded(tries[i+1:]))
		if err := sc.probe(ctx, t.line, t.unit); err != nil {
			return len(sc.found), err
		}
	}
	return len(sc.found), nil
}

// tries lists all that a scan of a silent bus would try, in order.
func (s *Scan) tries() (tries []try) {
	lines := s.Lines
	if !s.URL.Serial() {
		lines = []serialport.Line{s.Line}
	}
	for _, likely := range []bool{true, false} {
		for _, line := range lines {
			for _, unit := range s.Units {
				if likelyUnit(unit) == likely {
					tries = append(tries, try{line, unit})
				}
			}
		}
	}
	return tries
}

// needs reports whether the answers so far leave a try worth making.
func (s *scanner) needs(t try) bool {
	if s.found[t.unit] || s.unsupported[t.line] {
		return false
	}
	otherLineWorks := len(s.good) > 0 && !s.good[t.line]
	return !otherLineWorks || likelyUnit(t.unit) || s.Thorough
}

func (s *scanner) countNeeded(tries []try) (count int) {
	for _, t := range tries {
		if s.needs(t) {
			count++
		}
	}
	return count
}

func (s *scanner) probe(ctx context.Context, line serialport.Line, unit uint8) error {
	l := s.Link
	l.Line = line
	l.Unit = unit
	l.Retries = new(0)
	c := newCall(s.bus, &l, newTicket(command, nil), nil)
	if err := c.begin(ctx); err != nil {
		return err
	}
	f := s.ask(c)
	if f.Valid {
		s.found[unit] = true
		s.good[line] = true
		f.SunSpec = s.sunSpecModels(c)
	}
	c.end()
	_, converter := errors.AsType[wire.Exception](f.Err)
	switch {
	case f.Valid, errors.Is(f.Err, errGarbled):
		s.Report(f)
	case errors.Is(f.Err, serialport.ErrUnsupported):
		s.unsupported[line] = true
		s.Report(f)
	case !converter && !errors.Is(f.Err, errSilent) && (!errors.Is(f.Err, errLost) || l.URL.Serial()):
		return f.Err
	}
	s.reportLate(line)
	return ctx.Err()
}

// ask reads the scan's address. After a bad reply it tries again, with the settings that would take that reply.
func (s *scanner) ask(c *call) Finding {
	c.anyReply = true
	c.probing = true
	f := Finding{Unit: c.Unit, Line: c.Line}
	for range 2 {
		began := time.Now()
		_, f.Err = c.read(s.asked(c))
		f.Delay = time.Since(began)
		f.Quirks = c.Quirks
		if !errors.Is(f.Err, errGarbled) {
			break
		}
		// A unit that answers for every id would be found under each.
		if odd, ok := errors.AsType[*oddReply](f.Err); ok && odd.quirks.ReplyUnit == nil {
			c.Quirks = odd.quirks
		}
	}
	_, refused := refusal(f.Err)
	f.Valid = f.Err == nil || refused
	return f
}

func (s *scanner) asked(c *call) span {
	return span{table: s.Table.withWidth(c.RegisterBytes), start: int(s.Address), count: 1}
}

func (s *scanner) sunSpecModels(c *call) []Model {
	if c.RegisterBytes == wideRegister {
		return nil
	}
	c.anyReply = false
	c.markers = []span{s.asked(c)}
	models, _ := FindSunSpec(func(address, count int) ([]uint16, error) {
		data, err := c.read(span{table: Holding, start: address, count: count})
		return wire.Words(data), err
	})
	return models
}

// reportLate reports the units whose replies came while another was being asked.
func (s *scanner) reportLate(line serialport.Line) {
	for _, unit := range s.Units {
		if delay, heard := s.bus.delay[unit]; heard && !s.found[unit] {
			s.found[unit] = true
			s.good[line] = true
			s.Report(Finding{Unit: unit, Line: line, Valid: true, Delay: delay})
		}
	}
}
