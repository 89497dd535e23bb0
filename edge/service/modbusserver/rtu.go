package modbusserver

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"tidegate/drivers/modbus/wire"
	"tidegate/drivers/serialport"
)

// port is the part of a serial port that the server uses.
type port interface {
	io.ReadWriter
	SetReadDeadline(time.Time) error
	SetWriteDeadline(time.Time) error
}

// sendWait is how long a port may refuse a reply before it is taken to have hung.
const sendWait = 5 * time.Second

func (s *server) runSerial(ctx context.Context) {
	settings := s.settings.Serial
	use := func(p *serialport.Port) error {
		s.record.setPort(nil)
		s.env.Log.Info("serving Modbus RTU", "port", settings.Port, "line", settings.Line)
		return s.serveLine(ctx, p)
	}
	failed := func(err error) {
		beganToFail := s.record.setPort(err)
		if beganToFail {
			s.env.Log.Error("the Modbus server cannot use its port", "port", settings.Port, "error", err)
		}
	}
	serialport.Keep(ctx, settings.Port, settings.Line, use, failed)
}

// line is the server's end of a serial line, which other units may share.
type line struct {
	*server
	port     port
	splitter splitter
	exchange exchange
	charTime time.Duration
	lastByte time.Time
}

// serveLine answers requests until the port fails.
func (s *server) serveLine(ctx context.Context, p port) error {
	settings := s.settings.Serial
	l := &line{
		server:   s,
		port:     p,
		splitter: newSplitter(func(id uint8) bool { return s.units[id] != nil }, settings.Echo),
		exchange: exchange{ctx: ctx, client: settings.Port},
		charTime: settings.CharTime(),
	}
	for {
		var deadline time.Time
		if l.splitter.midFrame() {
			deadline = time.Now().Add(longestPause + wire.FrameGap(l.charTime))
		}
		arrived, err := l.receive(deadline)
		if err != nil {
			return err
		}
		for body := l.splitter.next(!arrived); body != nil; body = l.splitter.next(false) {
			if err := l.carryOut(body); err != nil {
				return err
			}
		}
		s.record.garbled.Add(l.splitter.takeGarbled())
	}
}

// receive hands the splitter what arrives by a deadline, if anything does.
func (l *line) receive(deadline time.Time) (arrived bool, _ error) {
	if err := l.port.SetReadDeadline(deadline); err != nil {
		return false, err
	}
	var space [wire.MaxBody + wire.CRCSize]byte
	n, err := l.port.Read(space[:])
	if n > 0 {
		l.lastByte = time.Now()
		l.splitter.add(space[:n], l.lastByte)
		return true, nil
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return false, nil
	}
	return false, err
}

// carryOut answers a request, unless it is a broadcast or the master has gone on to something else.
func (l *line) carryOut(body []byte) error {
	x := &l.exchange
	x.deadline = l.lastByte.Add(l.settings.Timeout)
	if body[0] == wire.BroadcastUnit {
		l.broadcast(body)
		return nil
	}
	if l.splitter.masterMovedOn() {
		return nil
	}
	frame := wire.AppendRTU(nil, l.answer(x, l.units[body[0]], body, nil))

	// The line must be quiet before a reply. One that comes too late would collide with another frame, or pass for its answer.
	for {
		arrived, err := l.receive(time.Now().Add(wire.FrameGap(l.charTime)))
		if err != nil || l.splitter.masterMovedOn() {
			return err
		}
		if !arrived {
			break
		}
	}
	if err := l.port.SetWriteDeadline(time.Now().Add(sendWait)); err != nil {
		return err
	}
	l.splitter.sent(frame, time.Now().Add(time.Duration(len(frame))*l.charTime))
	_, err := l.port.Write(frame)
	return err
}

// broadcast carries out a write in each unit that clients may write.
func (l *line) broadcast(body []byte) {
	request, invalid := wire.ParseRequest(body)
	if invalid != 0 || !request.Writes() {
		return
	}
	for _, u := range l.ordered {
		if u.config().writable {
			l.answer(&l.exchange, u, body, nil)
		}
	}
}
